//! How a data folder comes into a cluster, and leaves it.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;

use super::machines::OfRegistry;
use super::{Node, REGISTRY, new_id};
use crate::cluster::Machine;
use crate::database::Place;
use crate::model::{Conflict, Error, Result};
use crate::protocol;
use crate::server::shared::Shared;
use crate::store::Store;
use crate::tenants::Tenants;

/// How long a node that has joined before waits for the registry, before it answers with what it has.
const AT_RESTART: Duration = Duration::from_secs(5);
const TENANTS_AT_ONCE: usize = 8;

pub(super) fn has_joined(tenants: &Tenants) -> bool {
    tenants.joined_marker().exists() && tenants.file().place().is_ok_and(|place| place.is_some())
}

/// Moves the folder's own tenants into the cluster. A new node also catches up. This blocks.
pub(in crate::server) fn join(shared: &Arc<Shared>, node: &Node) -> Result<()> {
    let (tenants, runtime, is_new) =
        (&shared.tenants, Handle::current(), !has_joined(&shared.tenants));
    if tenants.file().place()?.is_none() {
        _ = fs::remove_file(tenants.joined_marker());
        runtime.block_on(node.registry.order.begin())?;
        tenants.begin_to_join(REGISTRY)?;
    }
    let registry = Arc::new(OfRegistry { shared: shared.clone(), keeps_tenants: false.into() });
    node.registry.start(registry.clone());
    match is_new {
        true => runtime.block_on(node.registry.barrier())?,
        false => runtime.block_on(node.registry.try_barrier(AT_RESTART)),
    }
    node.link.verdict()?;
    sort_folders(shared, node)?;
    if is_new {
        tenants.finish_joining()?;
        if tenants.members()?.is_empty() {
            match node.create_tenant(tenants, "default") {
                Err(Error::Conflict(Conflict::Tenant(_))) => {}
                created => created?,
            }
        }
    }
    registry.keeps_tenants.store(true, SeqCst);
    registry.finish()?;
    if is_new {
        let replicas = stream::iter(shared.known().into_iter().filter_map(|it| it.replica.clone()));
        runtime.block_on(
            replicas
                .map(Ok)
                .try_for_each_concurrent(TENANTS_AT_ONCE, async |it| it.barrier().await),
        )?;
        fs::write(tenants.joined_marker(), "")
            .map_err(|error| Error::file(&tenants.joined_marker(), error))?;
    }
    Ok(())
}

enum Fate {
    Stays,
    /// It holds nothing, or the cluster has removed it.
    Goes,
    /// Other nodes serve it.
    IsLeft(String),
    MovesIn(String),
}

/// Nothing is moved or removed unless every folder has a fate.
fn sort_folders(shared: &Arc<Shared>, node: &Node) -> Result<()> {
    let tenants = &shared.tenants;
    let (members, removed) = (tenants.members()?, tenants.removed()?);
    let fate = |name: &String| {
        let opened = Store::open_tenant(&shared.data, name);
        let (place, store) = match opened.and_then(|store| Ok((store.log_file().place()?, store))) {
            // The cluster has it, so its damage fails only that tenant.
            Err(_) if members.contains_key(name) && has_joined(tenants) => return Ok(Fate::Stays),
            opened => opened?,
        };
        Ok(match (place, members.get(name)) {
            (Some(Place { id, .. }), Some(member)) if id == *member => {
                if node.serves(name) {
                    Fate::Stays
                } else {
                    Fate::IsLeft(id)
                }
            }
            (Some(Place { id, generation: 1.., .. }), _) if removed.contains_key(&id) => Fate::Goes,
            (Some(Place { generation: 1.., .. }), _) => {
                return Err(Error::Input(format!(
                    "the tenant {name:?} is from another cluster; `foldhost leave` lets the folder move into this one"
                )));
            }
            (_, Some(_)) if store.is_empty()? => Fate::Goes,
            (_, Some(_)) => return Err(taken(name)),
            (Some(Place { id, .. }), None) if removed.contains_key(&id) && store.is_empty()? => {
                Fate::Goes
            }
            (place, None) => {
                let begun = place.map(|it| it.id).filter(|id| !removed.contains_key(id));
                Fate::MovesIn(begun.unwrap_or_else(|| new_id(name)))
            }
        })
    };
    let names = tenants.folders()?;
    let fates = names.iter().map(fate).collect::<Result<Vec<_>>>()?;
    for (name, fate) in names.iter().zip(fates) {
        match fate {
            Fate::Stays => {}
            Fate::Goes => tenants.remove_files(name)?,
            Fate::IsLeft(id) => leave_tenant(shared, node, name, id)?,
            Fate::MovesIn(id) => {
                move_in(shared, node, name, id.clone())?;
                if !node.serves(name) {
                    leave_tenant(shared, node, name, id)?;
                }
            }
        }
    }
    Ok(())
}

/// Removes its files only once it has caught up, which shows that JetStream has all that they hold.
fn leave_tenant(shared: &Arc<Shared>, node: &Node, name: &str, id: String) -> Result<()> {
    let replica = node.start_tenant(shared, name, id);
    let is_safe = node.link.is_connected() && Handle::current().block_on(replica.barrier()).is_ok();
    shared.drop_tenant(name, if is_safe { Tenants::remove_files } else { |_, _| Ok(()) })?;
    node.link.verdict()
}

fn taken(name: &str) -> Error {
    Error::Input(format!(
        "this folder has a tenant {name:?} with data, and so has the cluster; remove one of them with \
         `foldhost tenant remove`, after `foldhost leave` if it is this folder's, or start with an empty folder"
    ))
}

fn move_in(shared: &Shared, node: &Node, name: &str, id: String) -> Result<()> {
    tracing::info!(tenant = name, "moving into the cluster");
    let (store, order) = (Store::open_tenant(&shared.data, name)?, node.order(&id));
    if store.log_file().place()?.is_none() {
        store.note_how_far_folded()?;
    }
    store.log_file().set_place(Some(&Place { id, ..Place::default() }))?;
    order.begin_with(store.log_file().copy()?)?;
    shared.tenants.add_member(name, &order.id)?.then_some(()).ok_or_else(|| taken(name))
}

/// Makes a stopped node's data folder one machine's, with all that the node had. Returns its tenants.
///
/// The cluster goes on without it, and the folder cannot join that again.
pub fn leave(data: impl AsRef<Path>) -> Result<Vec<String>> {
    let tenants = Tenants::open(data.as_ref())?;
    let names = tenants.leave(&protocol::keep_servers_out(data.as_ref())?)?;
    _ = fs::remove_file(tenants.joined_marker());
    Ok(names)
}
