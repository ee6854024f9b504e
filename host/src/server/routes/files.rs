//! Checking a tenant's files, and backups.

use std::io::Seek;

use axum::Json;
use tokio::runtime::Handle;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::backup;
use crate::model::Freshness;
use crate::protocol::BackupParams;
use crate::server::body::{self, scratch_error};
use crate::server::extract::Call;
use crate::server::problem::Answer;
use crate::server::shared::blocking;
use crate::server::tenant::Lane;
use crate::store::{Checked, Store};

pub(super) fn tenant_routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(check))
}

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(back_up))
}

/// Read the tenant's files whole, for damage
#[utoipa::path(post, path = "/check", security(("token" = ["admin"])),
    responses((status = 200, description = "The log is sound, and can be written to", body = Checked)))]
async fn check(call: Call) -> Answer<Json<Checked>> {
    Ok(Json(call.change(Lane::Long, Store::check).await?))
}

/// Back up the tenants' logs and the tokens
#[utoipa::path(get, path = "/v1/backup", security(("token" = ["admin"])), params(BackupParams),
    responses((status = 200, description = "What `foldhost restore` takes", body = String, content_type = "application/gzip")))]
async fn back_up(call: Call) -> Answer {
    let (BackupParams { only }, shared) = (call.query()?, call.pass.shared.clone());
    let runtime = Handle::current();
    // Whole before it is sent, so that a failure is an error and not a short file.
    let file = blocking(move || {
        let mut file = tempfile::tempfile_in(shared.tenants.scratch()).map_err(scratch_error)?;
        let copy_log = |name: &str| {
            runtime.block_on(async {
                let tenant = shared.tenant(name).await?;
                tenant.catch_up(Freshness::default()).await?;
                tenant.run(Lane::Backups, Store::copy_log).await
            })
        };
        backup::write(&shared.tenants, &only, copy_log, &mut file)?;
        file.rewind().map(|()| file).map_err(scratch_error)
    });
    Ok(body::from_file(file.await?, "application/gzip", ()))
}
