//! The routes, and the OpenAPI document that is made of them.

mod admin;
mod console;
mod events;
mod files;
mod projections;
mod results;
mod sessions;

use std::sync::Arc;

use axum::http::{HeaderValue, StatusCode, header};
use axum::routing::get;
use axum::{Extension, Json, Router, middleware};
use serde_json::{Value, json};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;

use super::gate::{self, Gate};
use super::shared::Shared;
use crate::model::{Error, Result};
use crate::protocol::{AS_OF_HEADER, Problem};

#[derive(OpenApi)]
#[openapi(
    info(
        title = "foldhost",
        description = "Event streams in SQLite, folded by sandboxed Wasm projections"
    ),
    components(schemas(Problem))
)]
struct Root;

pub(super) fn router(shared: &Arc<Shared>, cors: &[String]) -> Result<Router> {
    let of_tenant = events::routes()
        .merge(projections::routes())
        .merge(results::routes())
        .merge(admin::tenant_routes())
        .merge(files::tenant_routes());
    let all = OpenApiRouter::with_openapi(Root::openapi()).nest("/v1/tenants/{tenant}", of_tenant);
    let all = all.merge(admin::routes()).merge(files::routes()).merge(sessions::routes());
    let ((guarded, document), (open, more)) =
        (all.split_for_parts(), sessions::open_routes().split_for_parts());
    let document = completed(json!(document.merge_from(more)));
    let gate = Arc::new(Gate::new(shared.clone(), &document));
    let document = document.to_string();
    let router = guarded
        .route_layer(middleware::from_fn_with_state(gate, gate::guard))
        .merge(open.layer(Extension(shared.clone())))
        .merge(console::routes())
        .route("/healthz", get(async || Json(json!({"status": "ok"}))))
        .route("/openapi.json", get(async move || ([(header::CONTENT_TYPE, "application/json")], document)))
        .method_not_allowed_fallback(async || gate::wrong_method())
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "there is no such path; names and keys are percent-encoded, and /openapi.json lists the paths")
        })
        // Otherwise each request would wrap its handler in the layers anew.
        .with_state(());
    if cors.is_empty() {
        return Ok(router);
    }
    let origin = |text: &String| {
        let is_origin = text.split_once("://").is_some_and(|(_, host)| !host.contains('/'));
        HeaderValue::from_str(text).ok().filter(|_| is_origin).ok_or_else(|| {
            Error::Input(format!(
                "--cors {text:?} is no origin: write one such as https://example.com, or *"
            ))
        })
    };
    let origins = match cors.iter().any(|origin| origin == "*") {
        true => AllowOrigin::any(),
        false => AllowOrigin::list(cors.iter().map(origin).collect::<Result<Vec<_>>>()?),
    };
    let cors = CorsLayer::new()
        .allow_origin(origins)
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::HeaderName::from_static(AS_OF_HEADER)]);
    Ok(router.layer(cors))
}

/// Adds what is the same for every operation: the parts of its path, its token and its errors.
fn completed(mut document: Value) -> Value {
    document["components"]["securitySchemes"]["token"] =
        json!({"type": "http", "scheme": "bearer"});
    for (path, item) in document["paths"].as_object_mut().into_iter().flatten() {
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let part = |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string", "minLength": 1}});
        let parts: Vec<_> = names.map(part).collect();
        for operation in item.as_object_mut().into_iter().flat_map(|item| item.values_mut()) {
            let own = operation["parameters"].as_array().cloned().unwrap_or_default();
            operation["parameters"] = json!([parts.clone(), own].concat());
            operation["responses"]["default"] = json!({
                "description": "A problem document that names the cause",
                "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
            });
        }
    }
    widen_unsigned(&mut document);
    document
}

/// utoipa calls a `u64` an `int64`, which rules out half of its values.
fn widen_unsigned(schema: &mut Value) {
    if schema["format"] == "int64" && schema["minimum"].is_number() {
        (schema["format"], schema["maximum"]) = (json!("uint64"), json!(u64::MAX));
    }
    match schema {
        Value::Array(items) => items.iter_mut().for_each(widen_unsigned),
        Value::Object(members) => members.values_mut().for_each(widen_unsigned),
        _ => {}
    }
}
