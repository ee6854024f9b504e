//! A server as one node of a cluster: which tenants it keeps, and how it gets them.

mod forward;
mod joining;
mod machines;

use std::sync::Arc;
use std::time::Duration;

use regex_lite::Regex;
use tokio::sync::Notify;

pub(super) use self::forward::{FOR_TOKEN, Peers, answer_peers};
pub(super) use self::joining::join;
pub use self::joining::leave;
use self::machines::OfTenant;
use super::shared::{Shared, blocking};
use crate::cluster::{Link, Nats, Order, Replica};
use crate::model::{Conflict, Error, Result, names};
use crate::tenants::Tenants;

/// The order of tenants and tokens. Every tenant's id has a `-`.
const REGISTRY: &str = "registry";
/// How long a request that can do without the latest waits for it.
pub(super) const BRIEFLY: Duration = Duration::from_secs(1);
const SWEEP_AGAIN: Duration = Duration::from_secs(5);

pub(super) struct Node {
    pub link: Arc<Link>,
    pub registry: Arc<Replica>,
    pub peers: Peers,
    served: Regex,
    /// Told when the registry has changed.
    changed: Notify,
}

fn pattern(globs: &[String]) -> Result<Regex> {
    let one = |glob: &String| {
        names::check_tenant(&glob.replace(['*', '?'], "x")).map_err(|_| {
            Error::Input(format!(
                "--tenants takes names, with * for any text and ? for one letter, and not {glob:?}"
            ))
        })?;
        Ok(glob.replace('*', ".*").replace('?', "."))
    };
    let all = globs.iter().map(one).collect::<Result<Vec<_>>>()?.join("|");
    Regex::new(&format!("^(?:{all})$")).map_err(Error::input)
}

fn new_id(name: &str) -> String {
    format!("{name}-{:012x}", fastrand::u64(..1 << 48))
}

impl Node {
    pub async fn connect(nats: &Nats, tenants: &mut Tenants) -> Result<Self> {
        let (served, peers) = (pattern(&nats.tenants)?, Peers::new());
        let link =
            Arc::new(Link::connect(nats, tenants.scratch(), joining::has_joined(tenants)).await?);
        let registry = Replica::new(Order { link: link.clone(), id: REGISTRY.into() });
        tenants.orderer = Some(registry.clone());
        Ok(Self { link, registry, peers, served, changed: Notify::new() })
    }

    pub fn serves(&self, tenant: &str) -> bool {
        self.served.is_match(tenant)
    }

    fn order(&self, id: &str) -> Order {
        Order { link: self.link.clone(), id: id.into() }
    }

    /// This blocks, as do the next two.
    pub fn create_tenant(&self, tenants: &Tenants, name: &str) -> Result<()> {
        names::check_tenant(name)?;
        let (order, runtime) = (self.order(&new_id(name)), tokio::runtime::Handle::current());
        runtime.block_on(self.registry.barrier())?;
        let is_new = !tenants.is_member(name)? && {
            runtime.block_on(order.begin())?;
            tenants.add_member(name, &order.id)?
        };
        is_new.then_some(()).ok_or_else(|| Conflict::Tenant(name.into()).into())
    }

    fn start_tenant(&self, shared: &Shared, name: &str, id: String) -> Arc<Replica> {
        // A store finds its files by their paths, so it would take its successor's for its own.
        shared.wait_for_dropped(name);
        let replica = Replica::new(self.order(&id));
        let tenant = shared.add_tenant(name, Some(replica.clone()));
        replica.start(Arc::new(OfTenant { tenant, id }));
        replica
    }

    /// Has the server keep just those of the registry's tenants that it serves.
    fn keep_tenants(&self, shared: &Arc<Shared>) -> Result<()> {
        let (mut members, removed) = (shared.tenants.members()?, shared.tenants.removed()?);
        members.retain(|name, _| self.serves(name));
        for tenant in shared.known() {
            let id = tenant.replica.as_ref().map(|replica| &replica.order.id);
            match members.get(&tenant.name) == id {
                true => _ = members.remove(&tenant.name),
                false => {
                    shared.drop_tenant(&tenant.name, Tenants::remove_files)?;
                    if let Some(id) = id.filter(|id| removed.contains_key(*id)) {
                        tokio::spawn(sweep_once_more(self.order(id)));
                    }
                }
            }
        }
        for (name, id) in members {
            self.start_tenant(shared, &name, id);
        }
        self.changed.notify_one();
        Ok(())
    }

    /// Deletes the streams of tenants that have been removed.
    pub fn sweep(&self, tenants: &Tenants) -> Result<()> {
        for (id, _) in tenants.removed()?.into_iter().filter(|(_, is_swept)| !is_swept) {
            tokio::runtime::Handle::current().block_on(self.order(&id).delete_before(u64::MAX))?;
            tenants.note_swept(&id)?;
        }
        Ok(())
    }
}

/// An upload that was under way as its tenant was removed can have made a stream again.
async fn sweep_once_more(order: Order) {
    tokio::time::sleep(SWEEP_AGAIN).await;
    while order.delete_before(u64::MAX).await.is_err() {
        tokio::time::sleep(SWEEP_AGAIN).await;
    }
}

/// Finishes the removals whose own node has not.
pub(super) async fn keep_sweeping(shared: Arc<Shared>) {
    let Some(node) = &shared.node else { return };
    loop {
        node.changed.notified().await;
        tokio::time::sleep(SWEEP_AGAIN).await;
        let shared = shared.clone();
        if blocking(move || shared.node.as_ref().map_or(Ok(()), |it| it.sweep(&shared.tenants)))
            .await
            .is_err()
        {
            node.changed.notify_one();
        }
    }
}
