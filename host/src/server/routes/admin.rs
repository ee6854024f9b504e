//! Tenants, their limits and usage, tokens and metrics.

use std::collections::BTreeMap;

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use indexmap::IndexMap;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::model::{Limits, Result};
use crate::protocol::{Named, Paging, TenantPage, TokenPage, TokenRequest};
use crate::server::body::{self, Most};
use crate::server::extract::Call;
use crate::server::problem::Answer;
use crate::server::shared::{Shared, blocking};
use crate::server::tenant::Lane;
use crate::store::{Info, Store};
use crate::tenants::{NewToken, Usage};

pub(super) fn tenant_routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(info))
        .routes(routes!(limits, set_limits))
        .routes(routes!(usage))
}

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_tenants, create_tenant))
        .routes(routes!(remove_tenant))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(metrics))
}

async fn on_server<T: Send + 'static>(
    call: &Call,
    work: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
) -> Result<T> {
    let shared = call.pass.shared.clone();
    blocking(move || work(&shared)).await
}

/// One page of a list, by keys that ascend, and the cursor of the next.
fn page<T>(
    all: Vec<T>,
    paging: &Paging,
    key: impl Fn(&T) -> &String,
) -> Result<(Vec<T>, Option<String>)> {
    let mut rest = all.into_iter().skip_while(|item| Some(key(item)) < paging.cursor.as_ref());
    Ok((rest.by_ref().take(paging.limit()?).collect(), rest.next().map(|next| key(&next).clone())))
}

/// Show the log's last position, and where the files are
#[utoipa::path(get, path = "/info", security(("token" = ["read"])),
    responses((status = 200, description = "For all but an admin, the paths start in the data folder", body = Info)))]
async fn info(call: Call) -> Answer<Json<Info>> {
    let mut info = call.tenant().run(Lane::Quick, Store::info).await?;
    for path in
        [&mut info.events_db, &mut info.results_db].into_iter().filter(|_| !call.pass.is_admin)
    {
        *path = path.strip_prefix(&call.pass.shared.data).unwrap_or(path).into();
    }
    Ok(Json(info))
}

fn by_name(limits: &Limits) -> Json<IndexMap<String, u64>> {
    Json(limits.iter().map(|(limit, value)| (limit.to_string(), value)).collect())
}

/// Show the tenant's limits
#[utoipa::path(get, path = "/limits", security(("token" = ["read"])),
    responses((status = 200, description = "Each by its name", body = BTreeMap<String, u64>)))]
async fn limits(call: Call) -> Answer<Json<IndexMap<String, u64>>> {
    Ok(by_name(&call.tenant().run(Lane::Quick, Store::limits).await?))
}

/// Set some of the tenant's limits
#[utoipa::path(patch, path = "/limits", security(("token" = ["admin"])), request_body = BTreeMap<String, u64>,
    responses((status = 200, description = "All of them, as they are now", body = BTreeMap<String, u64>)))]
async fn set_limits(call: Call, body: Body) -> Answer<Json<IndexMap<String, u64>>> {
    let (given, _held) = body::json::<BTreeMap<String, u64>>(&call, body, Most::small()).await?;
    let changes: Vec<_> =
        given.into_iter().map(|(name, value)| Ok((name.parse()?, value))).collect::<Result<_>>()?;
    let tenant = call.tenant().clone();
    let set = call.change(Lane::Control, move |store| {
        store.set_limits(&changes)?;
        let mut kept = tenant.limits.lock();
        Ok(by_name(kept.insert(store.limits()?)))
    });
    set.await
}

/// Show what the tenant has used
#[utoipa::path(get, path = "/usage", security(("token" = ["read"])),
    responses((status = 200, description = "Totals since it was created", body = Usage)))]
async fn usage(call: Call) -> Answer<Json<Usage>> {
    let (shared, tenant) = (call.pass.shared.clone(), call.tenant().clone());
    let usage = call
        .tenant()
        .run(Lane::Quick, move |store| shared.tenants.usage(&tenant.name, store, &tenant.meter));
    Ok(Json(usage.await?))
}

/// List tenants
#[utoipa::path(get, path = "/v1/tenants", security(("token" = ["admin"])), params(Paging),
    responses((status = 200, description = "A page, in name order", body = TenantPage)))]
async fn list_tenants(call: Call) -> Answer<Json<TenantPage>> {
    let (names, next) =
        page(on_server(&call, |it| it.tenants.names()).await?, &call.query()?, |name| name)?;
    Ok(Json(TenantPage { tenants: names.into_iter().map(|name| Named { name }).collect(), next }))
}

/// Create a tenant
#[utoipa::path(post, path = "/v1/tenants", security(("token" = ["admin"])), request_body = Named,
    responses((status = 201, description = "It exists", body = Named)))]
async fn create_tenant(call: Call, body: Body) -> Answer<(StatusCode, Json<Named>)> {
    let (named, _) = body::json::<Named>(&call, body, Most::small()).await?;
    let created = on_server(&call, move |shared| shared.create_tenant(&named.name).map(|()| named));
    Ok((StatusCode::CREATED, Json(created.await?)))
}

/// Remove a tenant with all of its data and tokens
#[utoipa::path(delete, path = "/v1/tenants/{tenant}", security(("token" = ["admin"])),
    responses((status = 200, description = "It is gone", body = Named)))]
async fn remove_tenant(call: Call) -> Answer<Json<Named>> {
    let name = call.part("tenant");
    Ok(Json(
        on_server(&call, move |shared| shared.remove_tenant(&name).map(|()| Named { name }))
            .await?,
    ))
}

/// List tokens
#[utoipa::path(get, path = "/v1/tokens", security(("token" = ["admin"])), params(Paging),
    responses((status = 200, description = "A page, in order of their ids", body = TokenPage)))]
async fn list_tokens(call: Call) -> Answer<Json<TokenPage>> {
    let (tokens, next) =
        page(on_server(&call, |it| it.tenants.tokens()).await?, &call.query()?, |token| &token.id)?;
    Ok(Json(TokenPage { tokens, next }))
}

/// Create a token
#[utoipa::path(post, path = "/v1/tokens", security(("token" = ["admin"])), request_body = TokenRequest,
    responses((status = 201, description = "Its secret, which cannot be shown again", body = NewToken)))]
async fn create_token(call: Call, body: Body) -> Answer<(StatusCode, Json<NewToken>)> {
    let (TokenRequest { tenant, scopes }, _) = body::json(&call, body, Most::small()).await?;
    let created = on_server(&call, move |shared| shared.create_token(tenant.as_deref(), &scopes));
    Ok((StatusCode::CREATED, Json(created.await?)))
}

/// Revoke a token
#[utoipa::path(delete, path = "/v1/tokens/{id}", security(("token" = ["admin"])),
    responses((status = 204, description = "It opens nothing any more, and its streams get nothing further")))]
async fn revoke_token(call: Call) -> Answer<StatusCode> {
    let id = call.part("id");
    on_server(&call, move |shared| {
        shared.tenants.revoke(&id).and_then(|()| shared.reload_grants())
    })
    .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", security(("token" = ["admin"])),
    responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")))]
async fn metrics(call: Call) -> Answer {
    let text =
        on_server(&call, |shared| Ok(shared.metrics.text(&shared.known(), &shared.open))).await?;
    Ok((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        text,
    )
        .into_response())
}
