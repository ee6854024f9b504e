//! Deploying projections, and controlling them.

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::model::{Limit, Result};
use crate::protocol::{DeployParams, Logs, Named, Statuses};
use crate::server::body::{self, Most};
use crate::server::extract::Call;
use crate::server::problem::Answer;
use crate::server::tenant::Lane;
use crate::store::{Deploy, Deployed, Flow, ScriptText, Status, Store, Verified};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_projections))
        .routes(routes!(deploy, status, remove))
        .routes(routes!(flow))
        .routes(routes!(logs))
        .routes(routes!(script))
        .routes(routes!(rebuild))
        .routes(routes!(rollback))
        .routes(routes!(pause))
        .routes(routes!(resume))
        .routes(routes!(skip))
        .routes(routes!(verify))
}

fn with_failure(call: &Call, mut status: Status) -> Status {
    status.failed_deploy = call.tenant().failed_deploys.lock().get(&status.name).cloned();
    status
}

async fn act<T: Send + 'static>(
    call: &Call,
    lane: Lane,
    action: fn(&Store, &str) -> Result<T>,
) -> Answer<Json<T>> {
    let name = call.part("name");
    Ok(Json(call.change(lane, move |store| action(store, &name)).await?))
}

/// List projections with their status
#[utoipa::path(get, path = "/projections", security(("token" = ["read"])),
    responses((status = 200, description = "All of them, in name order", body = Statuses)))]
async fn list_projections(call: Call) -> Answer<Json<Statuses>> {
    let all = call.tenant().run(Lane::Quick, Store::statuses).await?;
    Ok(Json(Statuses { projections: all.into_iter().map(|it| with_failure(&call, it)).collect() }))
}

/// Show a projection's status
#[utoipa::path(get, path = "/projections/{name}", security(("token" = ["read"])),
    responses((status = 200, description = "How far it has got", body = Status)))]
async fn status(call: Call) -> Answer<Json<Status>> {
    let name = call.part("name");
    Ok(Json(with_failure(
        &call,
        call.tenant().run(Lane::Quick, move |store| store.status(&name)).await?,
    )))
}

/// Show what each projection reads and writes
#[utoipa::path(get, path = "/flow", security(("token" = ["read"])),
    responses((status = 200, description = "The live versions", body = Flow)))]
async fn flow(call: Call) -> Answer<Json<Flow>> {
    Ok(Json(call.tenant().run(Lane::Quick, Store::flow).await?))
}

/// Show the script that a projection runs
#[utoipa::path(get, path = "/projections/{name}/script", security(("token" = ["deploy"])),
    responses((status = 200, description = "That of the live version", body = ScriptText)))]
async fn script(call: Call) -> Answer<Json<ScriptText>> {
    let name = call.part("name");
    Ok(Json(call.tenant().run(Lane::Quick, move |store| store.script(&name)).await?))
}

/// Show the end of what a projection has printed
#[utoipa::path(get, path = "/projections/{name}/logs", security(("token" = ["read"])),
    responses((status = 200, description = "Up to 256 KiB", body = Logs)))]
async fn logs(call: Call) -> Answer<Json<Logs>> {
    let name = call.part("name");
    Ok(Json(Logs { text: call.tenant().run(Lane::Quick, move |store| store.logs(&name)).await? }))
}

fn extension(call: &Call) -> &'static str {
    let given = call.header("content-type");
    let media_type = given.unwrap_or_default().split(';').next().unwrap_or_default();
    match media_type.trim().to_ascii_lowercase().as_str() {
        "text/javascript" | "application/javascript" => "js",
        "text/typescript" | "application/typescript" => "ts",
        _ => "wasm",
    }
}

/// Deploy a projection
#[utoipa::path(put, path = "/projections/{name}", security(("token" = ["deploy"])), params(DeployParams),
    request_body(description = "A component, a core module or a script",
        content((String = "application/wasm"), (String = "text/javascript"), (String = "text/typescript"))),
    responses((status = 200, description = "It is live and has caught up, or this was a dry run", body = Deployed),
        (status = 202, description = "It is stored, and is being built", body = Deployed)))]
async fn deploy(call: Call, body: Body) -> Answer<(StatusCode, Json<Deployed>)> {
    let (name, options) = (call.part("name"), Deploy::from(call.query::<DeployParams>()?));
    let file_name = format!("{name}.{}", extension(&call));
    let limits = call.tenant().limits().await?;
    let most = Most(limits[Limit::ModuleBytes], limits.exceeded(Limit::ModuleBytes, "the module"));
    // In a file, since a deploy can wait long for its turn, and must not keep appends from memory meanwhile.
    let (mut file, turn) = body::file(&call, body, most).await?;
    if !options.dry_run {
        call.tenant().failed_deploys.lock().remove(&name);
    }
    let status =
        if options.no_wait && !options.dry_run { StatusCode::ACCEPTED } else { StatusCode::OK };
    let deployed = call.change(Lane::Long, move |store| {
        let _turn = turn;
        store.deploy_file(&name, &file_name, &body::whole(&mut file)?, &options)
    });
    Ok((status, Json(deployed.await?)))
}

/// Remove a projection with its results and links
#[utoipa::path(delete, path = "/projections/{name}", security(("token" = ["deploy"])),
    responses((status = 200, description = "It is gone", body = Named)))]
async fn remove(call: Call) -> Answer<Json<Named>> {
    let removed = act(&call, Lane::Control, |store, name| {
        store.remove(name).map(|()| Named { name: name.into() })
    })
    .await?;
    call.tenant().failed_deploys.lock().remove(&removed.name);
    call.tenant().folded.send_replace(());
    Ok(removed)
}

/// Fold the whole log again
#[utoipa::path(post, path = "/projections/{name}/rebuild", security(("token" = ["deploy"])),
    responses((status = 200, description = "It is done", body = Status)))]
async fn rebuild(call: Call) -> Answer<Json<Status>> {
    act(&call, Lane::Long, Store::rebuild).await
}

/// Have the version that was live before take over again
#[utoipa::path(post, path = "/projections/{name}/rollback", security(("token" = ["deploy"])),
    responses((status = 200, description = "It is live and has caught up", body = Deployed)))]
async fn rollback(call: Call) -> Answer<Json<Deployed>> {
    act(&call, Lane::Long, Store::rollback).await
}

/// Stop folding
#[utoipa::path(post, path = "/projections/{name}/pause", security(("token" = ["deploy"])),
    responses((status = 200, description = "It has stopped", body = Status)))]
async fn pause(call: Call) -> Answer<Json<Status>> {
    act(&call, Lane::Control, Store::pause).await
}

/// Carry on after a pause
#[utoipa::path(post, path = "/projections/{name}/resume", security(("token" = ["deploy"])),
    responses((status = 200, description = "It is catching up", body = Status)))]
async fn resume(call: Call) -> Answer<Json<Status>> {
    act(&call, Lane::Control, Store::resume).await
}

/// Pass over the event at which a projection has faulted
#[utoipa::path(post, path = "/projections/{name}/skip", security(("token" = ["deploy"])),
    responses((status = 200, description = "It has caught up, or has met another fault", body = Status)))]
async fn skip(call: Call) -> Answer<Json<Status>> {
    act(&call, Lane::Long, Store::skip).await
}

/// Fold the whole log again on the side, and compare
#[utoipa::path(post, path = "/projections/{name}/verify", security(("token" = ["deploy"])),
    responses((status = 200, description = "What differs, if anything", body = Verified)))]
async fn verify(call: Call) -> Answer<Json<Verified>> {
    act(&call, Lane::Long, Store::verify).await
}
