//! Signing in and out of the console.

use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use axum::{Extension, Json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::model::Error;
use crate::protocol::{Code, Problem, Session};
use crate::server::body;
use crate::server::extract::Call;
use crate::server::problem::Answer;
use crate::server::shared::Shared;
use crate::tenants::Token;

const CODE_BODY_BYTES: usize = 1024;

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(who_am_i))
        .routes(routes!(new_code))
        .routes(routes!(sign_out))
}

/// Those that need no token.
pub(super) fn open_routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(sign_in))
}

/// Show what the request's token allows
#[utoipa::path(get, path = "/v1/whoami", security(("token" = [])),
    responses((status = 200, description = "For a session, the token that it stands for", body = Token)))]
async fn who_am_i(call: Call) -> Answer<Json<Token>> {
    call.pass.token().map(Json)
}

/// Make a code that signs a browser in with this token's rights
#[utoipa::path(post, path = "/v1/codes", security(("token" = [])),
    responses((status = 201, description = "It works once, within an hour", body = Code)))]
async fn new_code(call: Call) -> Answer<(StatusCode, Json<Code>)> {
    let (sessions, hash) = (&call.pass.shared.sessions, &call.pass.token_hash);
    if sessions.token_of(hash).is_some() {
        return Err(Problem::new(StatusCode::FORBIDDEN, "a session cannot start another"));
    }
    Ok((StatusCode::CREATED, Json(Code { code: sessions.new_code(hash.clone())? })))
}

/// Trade a code for a session
#[utoipa::path(post, path = "/v1/sessions", request_body = Code,
    responses((status = 201, description = "The code is used up", body = Session)))]
async fn sign_in(
    Extension(shared): Extension<Arc<Shared>>,
    body: Body,
) -> Answer<(StatusCode, Json<Session>)> {
    let bytes = tokio::time::timeout(shared.patience, axum::body::to_bytes(body, CODE_BODY_BYTES));
    let bytes = bytes.await.ok().and_then(Result::ok);
    let Code { code } =
        body::parse(&bytes.ok_or_else(|| Error::input("the body is too long or too slow"))?)?;
    let spent = "this link has been used or has run out; `foldhost console` prints another";
    let token = shared
        .sessions
        .start(&code)?
        .ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, spent))?;
    Ok((StatusCode::CREATED, Json(Session { token })))
}

/// End the request's session
#[utoipa::path(delete, path = "/v1/sessions", security(("token" = [])),
    responses((status = 204, description = "It opens nothing any more. A token that is no session's stays as it is")))]
async fn sign_out(call: Call) -> StatusCode {
    call.pass.shared.sessions.end(&call.pass.token_hash);
    StatusCode::NO_CONTENT
}
