//! `serve`, `console` and `leave`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use foldhost::{Client, Nats, Server};
use serde_json::json;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::output::{Output, counted};

/// Serve the data folder over HTTP, and keep every projection up to date
#[derive(Args)]
#[command(
    after_help = "Example: foldhost serve --listen 0.0.0.0:443 --tls-cert chain.pem --tls-key key.pem"
)]
pub struct Serve {
    /// Any but a loopback address needs TLS or --behind-proxy; port 0 picks one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878", value_parser = address)]
    listen: SocketAddr,
    /// The certificate chain, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Something in front of this server does TLS
    #[arg(long)]
    behind_proxy: bool,
    /// An origin whose pages may call the API, or *; may be repeated
    #[arg(long, value_name = "ORIGIN")]
    cors: Vec<String>,
    /// More wait for their turn [default: a quarter of the limit on open files, at most 4096]
    #[arg(long, value_name = "N")]
    max_connections: Option<NonZeroUsize>,
    /// How many seconds a client may take to send a request, or leave its connection idle
    #[arg(long, value_name = "S", default_value = "30")]
    client_timeout: NonZeroU16,
    /// What to log on standard error: off, error, warn, info, or debug for every request
    #[arg(long, value_name = "LEVEL", env = "FOLDHOST_LOG", default_value = "info")]
    log: LevelFilter,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(Args)]
#[command(next_help_heading = "In a cluster")]
struct Cluster {
    /// Be a node of the cluster that these NATS servers keep in step
    #[arg(
        long,
        value_name = "URL",
        env = "FOLDHOST_NATS",
        value_delimiter = ',',
        hide_env_values = true
    )]
    nats: Vec<String>,
    /// How many of them keep each stream
    #[arg(long, value_name = "N", env = "FOLDHOST_NATS_REPLICAS", default_value = "3", value_parser = clap::value_parser!(u8).range(1..=5))]
    nats_replicas: u8,
    /// A .creds file to connect with
    #[arg(long, value_name = "FILE", env = "FOLDHOST_NATS_CREDS", requires = "nats")]
    nats_creds: Option<PathBuf>,
    /// The roots of the NATS servers' certificates, as PEM [default: the system's]
    #[arg(long, value_name = "FILE", env = "FOLDHOST_NATS_CA", requires = "nats")]
    nats_ca: Option<PathBuf>,
    /// A certificate chain to show them, as PEM
    #[arg(long, value_name = "FILE", env = "FOLDHOST_NATS_CERT", requires_all = ["nats", "nats_key"])]
    nats_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", env = "FOLDHOST_NATS_KEY", requires = "nats_cert")]
    nats_key: Option<PathBuf>,
    /// The tenants that this node keeps, with * for any text and ? for one letter [default: all]
    #[arg(
        long,
        value_name = "NAMES",
        env = "FOLDHOST_TENANTS",
        value_delimiter = ',',
        requires = "nats"
    )]
    tenants: Vec<String>,
    /// Where other nodes reach this one [default: where it listens]
    #[arg(long, value_name = "URL", env = "FOLDHOST_ADVERTISE", requires = "nats")]
    advertise: Option<String>,
}

impl Cluster {
    fn settings(self) -> Option<Nats> {
        let mut nats = Some(Nats::new(self.nats)).filter(|nats| !nats.urls.is_empty())?;
        (nats.replicas, nats.advertised) = (self.nats_replicas.into(), self.advertise);
        (nats.credentials, nats.roots) = (self.nats_creds, self.nats_ca);
        nats.identity = self.nats_cert.zip(self.nats_key);
        if !self.tenants.is_empty() {
            nats.tenants = self.tenants;
        }
        Some(nats)
    }
}

fn address(text: &str) -> Result<SocketAddr> {
    text.to_socket_addrs()?.next().context("that name has no address")
}

impl Serve {
    pub fn run(self, data: &Path, tenant: &str, helper: PathBuf, out: &mut Output) -> Result<()> {
        // Other crates' lines can hold what is sent, and passwords.
        let lines =
            tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
        tracing_subscriber::registry()
            .with(lines)
            .with(Targets::new().with_target("foldhost", self.log))
            .init();
        let mut server = Server::new(data, helper);
        (server.listen, server.tls) = (self.listen, self.tls_cert.zip(self.tls_key));
        (server.behind_proxy, server.cors) = (self.behind_proxy, self.cors);
        server.nats = self.cluster.settings();
        server.max_connections = self.max_connections.map(NonZeroUsize::get);
        server.patience = Duration::from_secs(self.client_timeout.get().into());
        Ok(server.run(|url, token_file| {
            let mut tell = || {
                let (link, file) = (server.console_link(url, tenant)?, token_file.display());
                out.report(
                    &json!({"url": url, "token_file": token_file, "console": link}),
                    format_args!(
                        "Serving {url}. The admin's token is in {file}.\n\
                         Console: {link}\n\
                         That link signs in once. `foldhost console` prints another."
                    ),
                )?;
                out.flush()
            };
            // Nobody has to be listening.
            _ = tell();
        })?)
    }
}

pub fn console(client: Option<Client>, out: &mut Output) -> Result<()> {
    let client = client
        .context("no server holds this data folder; start `foldhost serve`, or give --url")?;
    let link = client.console_link()?;
    out.report(&json!({"console": link}), &link)
}

pub fn leave(data: &Path, yes: bool, out: &mut Output) -> Result<()> {
    let question = format_args!("Take {} out of its cluster, for good?", data.display());
    ensure!(yes || out.confirm(question)?, "nothing was changed");
    let tenants = foldhost::leave(data)?;
    let count = counted(tenants.len() as u64, "tenant");
    out.report(
        &json!({"tenants": tenants}),
        format_args!("{} is one machine's, with {count}.", data.display()),
    )
}
