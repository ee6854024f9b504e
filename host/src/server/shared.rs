//! What all requests share.

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tokio_util::sync::CancellationToken;

use super::Server;
use super::metrics::Metrics;
use super::node::Node;
use super::open::OpenStores;
use super::sessions::Sessions;
use super::tenant::Tenant;
use crate::cluster::Replica;
use crate::files;
use crate::model::{Error, Result};
use crate::protocol::ADMIN_TOKEN;
use crate::store::Store;
use crate::tenants::{NewToken, Scope, Tenants, Token, hash, no_such_tenant};

pub(super) struct Shared {
    pub data: PathBuf,
    pub tenants: Tenants,
    /// None on one machine.
    pub node: Option<Node>,
    admin_token: Mutex<Option<String>>,
    renewing: Mutex<()>,
    pub open: Arc<OpenStores>,
    pub metrics: Metrics,
    pub sessions: Arc<Sessions>,
    pub max_connections: usize,
    pub patience: Duration,
    pub stopping: CancellationToken,
    /// Held while tenants or tokens change, or usage is recorded. It lists the stores of removed tenants.
    pub managing: Mutex<Vec<(String, Weak<Store>)>>,
    /// By hash.
    grants: RwLock<HashMap<String, Token>>,
    reloading: Mutex<()>,
    /// Those that have been used. They are small, unlike their stores.
    known: Mutex<HashMap<String, Arc<Tenant>>>,
}

/// How many threads [`blocking`] and [`blocking_here`] have asked for.
static BLOCKED: AtomicUsize = AtomicUsize::new(0);
const FEW_BLOCKED: usize = 2;

/// A panic is an error like any other.
fn counted<T>(work: impl FnOnce() -> Result<T>) -> impl FnOnce() -> Result<T> {
    BLOCKED.fetch_add(1, Relaxed);
    || {
        let outcome = std::panic::catch_unwind(AssertUnwindSafe(work));
        BLOCKED.fetch_sub(1, Relaxed);
        outcome.unwrap_or_else(|_| Err(broken_off()))
    }
}

fn broken_off() -> Error {
    Error::Storage("the work was broken off".into())
}

/// Runs work that uses files or guests, off the threads that serve connections.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(counted(work)).await.unwrap_or_else(|_| Err(broken_off()))
}

/// As [`blocking`], for a client that waits. A quiet server keeps the work on this thread and moves its
/// other connections instead, so that the answer waits for no thread to wake.
pub(super) async fn blocking_here<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match BLOCKED.load(Relaxed) < FEW_BLOCKED {
        true => tokio::task::block_in_place(counted(work)),
        false => blocking(work).await,
    }
}

impl Shared {
    pub fn new(
        server: &Server,
        tenants: Tenants,
        node: Option<Node>,
        files: usize,
    ) -> Result<Self> {
        let data =
            std::path::absolute(&server.data).map_err(|error| Error::file(&server.data, error))?;
        Ok(Self {
            open: OpenStores::new(data.clone(), server.helper.clone(), files).into(),
            grants: tenants.grants()?.into(),
            data,
            tenants,
            node,
            admin_token: Mutex::default(),
            renewing: Mutex::default(),
            metrics: Metrics::new(),
            sessions: server.sessions.clone(),
            max_connections: server.max_connections.unwrap_or(files / 4),
            patience: server.patience,
            stopping: CancellationToken::new(),
            managing: Mutex::default(),
            reloading: Mutex::default(),
            known: Mutex::default(),
        })
    }

    pub fn grant(&self, hash: &str) -> Option<Token> {
        let grants = self.grants.read();
        grants.get(hash).or_else(|| grants.get(&self.sessions.token_of(hash)?)).cloned()
    }

    pub fn reload_grants(&self) -> Result<()> {
        // Or an older list could be put in after a newer one, and bring a revoked token back.
        let _alone = self.reloading.lock();
        let grants = self.tenants.grants()?;
        *self.grants.write() = grants;
        Ok(())
    }

    /// The tenant, if this server keeps it. In a cluster, None if another node does.
    pub async fn find_tenant(self: &Arc<Self>, name: &str) -> Result<Option<Arc<Tenant>>> {
        let known = || self.known.lock().get(name).cloned();
        if let Some(tenant) = known() {
            return Ok(Some(tenant));
        }
        let (shared, owned) = (self.clone(), name.to_owned());
        let Some(node) = &self.node else {
            let open = move || {
                let _managing = shared.managing.lock();
                shared.tenants.existing(&owned).map(|_| Some(shared.add_tenant(&owned, None)))
            };
            return blocking(open).await;
        };
        let is_member = move || shared.tenants.is_member(&owned);
        if !node.serves(name) && blocking(is_member.clone()).await? {
            return Ok(None);
        }
        // It may just have been created through another node.
        node.registry.barrier().await?;
        match known() {
            None if node.serves(name) || !blocking(is_member).await? => Err(no_such_tenant(name)),
            found => Ok(found),
        }
    }

    pub async fn tenant(self: &Arc<Self>, name: &str) -> Result<Arc<Tenant>> {
        let elsewhere = || Error::NotFound(format!("this node does not keep the tenant {name:?}"));
        self.find_tenant(name).await?.ok_or_else(elsewhere)
    }

    pub fn add_tenant(&self, name: &str, replica: Option<Arc<Replica>>) -> Arc<Tenant> {
        let requests = self.max_connections.div_ceil(2);
        let new = || Tenant::new(name, self.open.clone(), requests, replica).into();
        self.known.lock().entry(name.into()).or_insert_with(new).clone()
    }

    pub fn known(&self) -> Vec<Arc<Tenant>> {
        self.known.lock().values().cloned().collect()
    }

    pub fn create_tenant(&self, name: &str) -> Result<()> {
        if let Some(node) = &self.node {
            return node.create_tenant(&self.tenants, name);
        }
        let mut removed = self.managing.lock();
        removed.retain(|(_, store)| store.strong_count() > 0);
        // A store finds its files by their paths, so it would take its successor's for its own.
        if removed.iter().any(|(before, _)| before == name) {
            return Err(Error::Busy(format!(
                "the tenant {name:?} is still being removed; try again"
            )));
        }
        self.tenants.create(name)
    }

    pub fn create_token(&self, tenant: Option<&str>, scopes: &[Scope]) -> Result<NewToken> {
        // In a cluster the order keeps this apart from a removal, and applying it needs the lock.
        let _managing = self.node.is_none().then(|| self.managing.lock());
        let token = self.tenants.create_token(tenant, scopes)?;
        self.reload_grants().map(|()| token)
    }

    pub fn remove_tenant(&self, name: &str) -> Result<()> {
        match &self.node {
            Some(node) => self.tenants.remove_member(name).map(|()| _ = node.sweep(&self.tenants)),
            None => {
                self.tenants.existing(name)?;
                self.drop_tenant(name, Tenants::remove).map(|()| self.wait_for_dropped(name))
            }
        }
    }

    /// Closes the tenant, and has `remove` see to its files.
    pub fn drop_tenant(&self, name: &str, remove: fn(&Tenants, &str) -> Result<()>) -> Result<()> {
        let mut removed = self.managing.lock();
        let tenant = self.known.lock().remove(name);
        removed.retain(|(_, store)| store.strong_count() > 0);
        removed.extend(
            tenant.and_then(|it| it.close()).map(|store| (name.into(), Arc::downgrade(&store))),
        );
        remove(&self.tenants, name).and(self.reload_grants())
    }

    /// Returns once nothing is at work in a tenant of that name that has been dropped.
    pub fn wait_for_dropped(&self, name: &str) {
        let is_at_work =
            |(dropped, store): &(String, Weak<Store>)| dropped == name && store.strong_count() > 0;
        // A fold ends at its next commit, when it finds its lock files gone.
        while self.managing.lock().iter().any(is_at_work) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// The token that `admin.token` holds, unless that has been revoked.
    pub fn admin_token(&self) -> Option<String> {
        self.admin_token.lock().clone().filter(|token| self.grant(&hash(token)).is_some())
    }

    /// As [`Self::admin_token`], and if there is none it makes one.
    pub fn ensure_admin_token(&self) -> Result<String> {
        let (_alone, file) = (self.renewing.lock(), self.data.join(ADMIN_TOKEN));
        let mut token = std::fs::read_to_string(&file).unwrap_or_default().trim().to_owned();
        self.reload_grants()?;
        if self.grant(&hash(&token)).is_none() {
            token = self.create_token(None, &[Scope::Admin])?.token;
            files::write_private(&file, &token)?;
        }
        Ok(self.admin_token.lock().insert(token).clone())
    }

    pub fn record_usage(&self) -> Result<()> {
        let (_managing, known) = (self.managing.lock(), self.known());
        self.tenants
            .record(&known.iter().map(|it| (it.name.as_str(), &*it.meter)).collect::<Vec<_>>())
    }
}
