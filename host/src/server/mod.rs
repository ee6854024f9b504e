//! The HTTP server. It parses, calls the library and answers, and holds no rule of the product.
//!
//! `listen` takes connections, `gate` checks tokens, and `routes` hand work to a `tenant`, whose store is
//! one of the few that are `open`. The `keeper` folds in the background.

mod appends;
mod body;
mod extract;
mod following;
mod gate;
mod keeper;
mod listen;
mod metrics;
mod node;
mod open;
mod problem;
mod routes;
mod sessions;
mod shared;
mod tenant;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::node::Node;
pub use self::node::leave;
use self::sessions::Sessions;
use self::shared::Shared;
use crate::child::WORKER_STACK_BYTES;
use crate::cluster::Nats;
use crate::database;
use crate::files::{self, Lock};
use crate::model::{Error, Result, names};
use crate::protocol::{self, ADMIN_TOKEN, Code, SERVER_LOCK, SERVER_URL};
use crate::tenants::{Tenants, hash};

const LEAST_FILES: u64 = 256;
/// More would only keep more idle tenants in memory.
const MOST_FILES: u64 = 16_384;
const HOUSEKEEPING: Duration = Duration::from_secs(2);

/// How to serve a data folder.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Server {
    /// The data folder.
    pub data: PathBuf,
    /// The `foldhost` binary of the same release, which compiles uploads and runs SQL in child processes.
    pub helper: PathBuf,
    /// Any address but a loopback one needs `tls` or `behind_proxy`. Port 0 picks one.
    pub listen: SocketAddr,
    /// PEM files with the certificate chain and its private key.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Something in front of the server does TLS.
    pub behind_proxy: bool,
    /// The origins whose pages may call the API.
    pub cors: Vec<String>,
    /// By default, a quarter of the limit on open files.
    pub max_connections: Option<usize>,
    /// How long a client may keep the server waiting: for a request, or to take an answer.
    pub patience: Duration,
    /// Makes it a node of a cluster.
    pub nats: Option<Nats>,
    sessions: Arc<Sessions>,
}

impl Server {
    /// A server on `127.0.0.1:7878`.
    pub fn new(data: impl Into<PathBuf>, helper: impl Into<PathBuf>) -> Self {
        Self {
            data: data.into(),
            helper: helper.into(),
            listen: ([127, 0, 0, 1], 7878).into(),
            tls: None,
            behind_proxy: false,
            cors: Vec::new(),
            max_connections: None,
            patience: Duration::from_secs(30),
            nats: None,
            sessions: Arc::default(),
        }
    }

    /// Once it is ready at `url`: a link that signs one browser in to the console as the admin, within an hour.
    pub fn console_link(&self, url: &str, tenant: &str) -> Result<String> {
        let code = self.sessions.new_code(hash(protocol::admin_token(&self.data)?.trim()))?;
        names::check_tenant(tenant).map(|()| Code { code }.link(url, tenant))
    }

    /// Serves until the process gets SIGINT or SIGTERM. `ready` is told the URL, and the file with the admin's token.
    pub fn run(&self, ready: impl FnOnce(&str, &Path)) -> Result<()> {
        if !(self.listen.ip().is_loopback() || self.tls.is_some() || self.behind_proxy) {
            return Err(Error::Input(format!(
                "on {}, tokens would cross the network in the clear; give --tls-cert and --tls-key, or \
                 --behind-proxy if something in front does TLS",
                self.listen
            )));
        }
        let is_unnamed = self.nats.as_ref().is_some_and(|it| it.advertised.is_none());
        if is_unnamed && self.listen.ip().is_unspecified() {
            return Err(Error::Input(format!(
                "other nodes cannot reach this one at {}; give --advertise with its URL",
                self.listen
            )));
        }
        let tls = self.tls.as_ref().map(|(chain, key)| listen::acceptor(chain, key)).transpose()?;
        let (files, mut tenants) = (raise_file_limit()?, Tenants::open(&self.data)?);
        let _serving = self.lock()?;
        let (url_file, token_file) = (self.data.join(SERVER_URL), self.data.join(ADMIN_TOKEN));
        _ = std::fs::remove_file(&url_file);
        tenants.clear_leftovers();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .thread_stack_size(WORKER_STACK_BYTES)
            .build()
            .map_err(|error| Error::Storage(format!("cannot start the server: {error}")))?;
        let node = self.nats.as_ref().map(|it| runtime.block_on(Node::connect(it, &mut tenants)));
        let shared = Arc::new(Shared::new(self, tenants, node.transpose()?, files as usize)?);
        let router = routes::router(&shared, &self.cors)?;
        let served = runtime.block_on(async {
            let starting = shared.clone();
            shared::blocking(move || start(&starting)).await?;
            let listening = listen::bind(self.listen, tls).await?;
            files::write_private(&url_file, &listening.local_url)?;
            ready(&listening.url, &token_file);
            tokio::spawn(keeper::resume_all(shared.clone()));
            tokio::spawn(keep_house(shared.clone()));
            if let Some(nats) = &self.nats {
                let url = nats.advertised.as_ref().unwrap_or(&listening.url).trim_end_matches('/');
                tokio::spawn(node::answer_peers(shared.clone(), url.into()));
                tokio::spawn(node::keep_sweeping(shared.clone()));
            }
            listening.serve(&shared, router).await;
            Ok(())
        });
        _ = std::fs::remove_file(&url_file);
        shared.node.iter().for_each(|node| node.link.halted.cancel());
        // What is still being folded is as safe as after a crash, and is carried on at the next start.
        runtime.shutdown_timeout(Duration::from_secs(1));
        shared.open.close_all();
        let verdict = shared.node.as_ref().map_or(Ok(()), |node| node.link.verdict());
        verdict.and(served).and(shared.record_usage())
    }

    fn lock(&self) -> Result<Lock> {
        // A command that looks for a server holds the lock for a moment.
        for _ in 0..10 {
            match Lock::if_free(&self.data.join(SERVER_LOCK))? {
                Some(lock) => return Ok(lock),
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        }
        Err(Error::Input(format!("another server is running on {}", self.data.display())))
    }
}

/// Sees to it that there is a tenant, and an admin's token.
fn start(shared: &Arc<Shared>) -> Result<()> {
    let tenants = &shared.tenants;
    match &shared.node {
        Some(node) => node::join(shared, node)?,
        None if tenants.file().place()?.is_some() => return Err(database::not_alone()),
        None if tenants.existing("default").is_err() => tenants.create("default")?,
        None => {}
    }
    shared.ensure_admin_token().map(drop)
}

/// Returns how many files to reckon with.
fn raise_file_limit() -> Result<u64> {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.map_or(MOST_FILES, |hard| hard.min(MOST_FILES));
    if current.is_some_and(|soft| soft < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
    match getrlimit(Resource::Nofile).current.map_or(MOST_FILES, |soft| soft.min(MOST_FILES)) {
        ..LEAST_FILES => Err(Error::Storage(format!(
            "a server needs {LEAST_FILES} open files; raise `ulimit -n`"
        ))),
        files => Ok(files),
    }
}

async fn keep_house(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(HOUSEKEEPING).await;
        let open = shared.open.clone();
        for name in shared::blocking(move || Ok(open.close_idle())).await.unwrap_or_default() {
            shared.tenant(&name).await.iter().for_each(keeper::notice_change);
        }
        let shared = shared.clone();
        let kept = shared::blocking(move || {
            shared.reload_grants()?;
            shared.record_usage()
        });
        if let Err(error) = kept.await {
            tracing::error!(%error, "cannot read tokens or record usage");
        }
    }
}
