//! Group commit: the appends that come during one commit share the next.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::oneshot;

use super::keeper;
use super::tenant::{Held, Lane, Tenant};
use crate::model::{Append, Error, Receipt, Result};

pub(super) async fn append(
    tenant: &Arc<Tenant>,
    parts: Vec<Append>,
    held: Held,
) -> Result<Vec<Receipt>> {
    let (sender, receipts) = oneshot::channel();
    tenant.appends.lock().push((parts, held, sender));
    tenant.keep_doing("appends", commit);
    receipts.await.unwrap_or_else(|_| Err(Error::Storage("the append was broken off".into())))
}

async fn commit(tenant: Arc<Tenant>) {
    if tenant.appends.lock().is_empty() {
        return;
    }
    let writer = tenant.clone();
    let opened = tenant.run(Lane::Appends, move |store| {
        let queued = std::mem::take(&mut *writer.appends.lock());
        let outcomes =
            store.append_each(&queued.iter().map(|(parts, ..)| &parts[..]).collect::<Vec<_>>());
        for ((parts, _held, sender), outcome) in queued.into_iter().zip(outcomes) {
            let events: usize = parts.iter().map(|part| part.events.len()).sum();
            writer.appended.fetch_add(if outcome.is_ok() { events as u64 } else { 0 }, Relaxed);
            _ = sender.send(outcome);
        }
        Ok(())
    });
    match opened.await {
        Ok(()) => keeper::notice_change(&tenant),
        Err(error) => {
            for (.., sender) in tenant.appends.lock().drain(..) {
                _ = sender
                    .send(Err(Error::Remote { kind: error.kind(), message: error.to_string() }));
            }
        }
    }
}
