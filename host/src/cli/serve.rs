//! `serve` and `console`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use foldhost::{Client, Server};
use serde_json::json;
use tracing::level_filters::LevelFilter;

use super::output::Output;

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
}

fn address(text: &str) -> Result<SocketAddr> {
    text.to_socket_addrs()?.next().context("that name has no address")
}

impl Serve {
    pub fn run(self, data: &Path, tenant: &str, helper: PathBuf, out: &mut Output) -> Result<()> {
        tracing_subscriber::fmt()
            .with_max_level(self.log)
            .with_target(false)
            .with_writer(std::io::stderr)
            .init();
        let mut server = Server::new(data, helper);
        (server.listen, server.tls) = (self.listen, self.tls_cert.zip(self.tls_key));
        (server.behind_proxy, server.cors) = (self.behind_proxy, self.cors);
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
