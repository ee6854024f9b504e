//! Keeps projections up to date, and finishes deletes and the deploys that nobody waits for.

use std::sync::Arc;
use std::time::Duration;

use super::shared::{Shared, blocking};
use super::tenant::{Lane, Tenant};
use crate::model::{Error, ErrorKind, Freshness, Result};
use crate::store::Store;

/// Appends that come this soon after others are folded together, unless a read asks for them first.
const GATHER: Duration = Duration::from_millis(10);
/// Many projections gather for longer, and so leave most of the time to requests.
const GATHER_PER_PROJECTION: Duration = Duration::from_millis(2);
/// After a failure that time may cure, such as a full disk.
const RETRY: Duration = Duration::from_secs(5);

/// Wakes the tenant's followers, and has its projections catch up soon.
pub(super) fn notice_change(tenant: &Arc<Tenant>) {
    tenant.written.send_replace(());
    tenant.keep_doing("survey", |tenant| async move {
        survey(&tenant).await;
        let projections = tenant.lags.lock().len() as u32;
        tokio::time::sleep(GATHER.max(GATHER_PER_PROJECTION * projections)).await;
    });
}

/// Carries on what was left when the last server stopped, a tenant at a time.
pub(super) async fn resume_all(shared: Arc<Shared>) {
    let listing = shared.clone();
    for name in blocking(move || listing.tenants.folders()).await.unwrap_or_default() {
        if let Ok(tenant) = shared.tenant(&name).await {
            survey(&tenant).await;
        }
    }
}

async fn survey(tenant: &Arc<Tenant>) {
    // A log that is still being replayed would have long-gone versions folded.
    if let Some(replica) = &tenant.replica
        && replica.be_ready().await.is_err()
    {
        return retry_if(!tenant.is_closed(), tenant);
    }
    let list = |store: &Store| {
        let with_deploy = |name: String| Ok((store.detached(&name)?.is_some(), name));
        store.projections()?.into_iter().map(with_deploy).collect::<Result<Vec<_>>>()
    };
    let projections = match tenant.run(Lane::Quick, list).await {
        Ok(projections) => projections,
        Err(error) => return retry_if(complain(tenant, "", &error), tenant),
    };
    let gone = tenant
        .lags
        .lock()
        .extract_if(|name, _| projections.iter().all(|(_, live)| live != name))
        .count();
    if tenant.replica.is_some() {
        tenant.keep_doing("drop removed", |tenant| async move {
            _ = tenant.run(Lane::Background, Store::drop_removed).await;
        });
        if gone > 0 {
            tenant.folded.send_replace(());
        }
    }
    if projections.is_empty() {
        tenant.keep_doing("erase", |tenant| async move {
            _ = tenant
                .run(Lane::Background, |store| store.wait_for_outputs(Freshness::default()))
                .await;
        });
    }
    for (has_deploy, name) in projections {
        if has_deploy {
            let name = name.clone();
            tenant.keep_doing(&format!("deploy {name}"), move |tenant| {
                finish_deploy(tenant, name.clone())
            });
        }
        if tenant.replica.is_some() {
            let name = name.clone();
            tenant.keep_doing(&format!("prepare {name}"), move |tenant| {
                prepare(tenant, name.clone())
            });
        }
        tenant.keep_doing(&format!("follow {name}"), move |tenant| follow(tenant, name.clone()));
    }
}

async fn follow(tenant: Arc<Tenant>, name: String) {
    let projection = name.clone();
    let followed = tenant.run(Lane::Background, move |store| {
        let settled = store.settle(&projection);
        Ok((
            settled,
            store.lag(&projection)?,
            store.info()?.erasure_pending,
            store.may_write(&projection)?,
        ))
    });
    let followed = followed.await;
    tenant.tell_of_fold(&name);
    if !matches!(followed, Ok((.., false))) {
        tenant.folded.send_replace(());
    }
    let must_retry = match followed {
        Ok((settled, lag, is_erasing, _)) => {
            let had_faulted =
                tenant.lags.lock().insert(name.clone(), lag).is_some_and(|(_, it)| it);
            match settled {
                // The guest's message can quote events, which must not outlive their deletion in a log.
                Err(Error::Faulted { fault, .. }) if lag.1 && !had_faulted => {
                    tracing::warn!(
                        tenant = tenant.name,
                        projection = name,
                        position = fault.position.0,
                        "faulted"
                    );
                    is_erasing
                }
                Err(error) => complain(&tenant, &name, &error) || is_erasing,
                Ok(()) => is_erasing,
            }
        }
        Err(error) => complain(&tenant, &name, &error),
    };
    retry_if(must_retry, &tenant);
}

fn retry_if(must_retry: bool, tenant: &Arc<Tenant>) {
    if must_retry {
        tenant.keep_doing("retry", |tenant| async move {
            tokio::time::sleep(RETRY).await;
            notice_change(&tenant);
        });
    }
}

/// Logs a failure of the files or the machine, and returns whether it was one.
fn complain(tenant: &Tenant, projection: &str, error: &Error) -> bool {
    let is_failure = error.kind() == ErrorKind::Storage && !tenant.is_closed();
    if is_failure {
        tracing::error!(tenant = tenant.name, projection, %error, "cannot keep up");
    }
    is_failure
}

/// Whatever goes wrong is met again when the version takes over.
async fn prepare(tenant: Arc<Tenant>, name: String) {
    _ = tenant.run(Lane::Prepares, move |store| store.prepare(&name)).await;
}

async fn finish_deploy(tenant: Arc<Tenant>, name: String) {
    let projection = name.clone();
    match tenant.run(Lane::Long, move |store| store.finish_deploy(&projection)).await {
        Ok(None) => return,
        Ok(Some(deployed)) => {
            tenant.failed_deploys.lock().remove(&name);
            tracing::info!(
                tenant = tenant.name,
                projection = name,
                version = deployed.version,
                "took over"
            );
        }
        Err(error) => {
            tracing::warn!(
                tenant = tenant.name,
                projection = name,
                "a new version did not take over"
            );
            tenant.failed_deploys.lock().insert(name, error.to_string());
            return;
        }
    }
    notice_change(&tenant);
}
