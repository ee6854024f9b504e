//! The console's files, which are part of the binary. They hold no data, and so need no token.

use axum::Router;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use include_dir::{Dir, include_dir};

use crate::protocol::Problem;
use crate::server::problem::Answer;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/console");

/// With no trusted types, no text can become markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

pub(super) fn routes() -> Router {
    let named = async |path: Result<Path<String>, PathRejection>| {
        file(&path.map_or(String::new(), |it| it.0))
    };
    Router::new().route("/", get(async || file("index.html"))).route("/console/{*path}", get(named))
}

fn file(path: &str) -> Answer {
    let media_type = match path.rsplit('.').next() {
        Some("html") => Some("text/html; charset=utf-8"),
        Some("js") => Some("text/javascript; charset=utf-8"),
        Some("css") => Some("text/css; charset=utf-8"),
        Some("svg") => Some("image/svg+xml"),
        _ => None,
    };
    let (media_type, file) = (media_type.zip(FILES.get_file(path)))
        .ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, "the console has no such file"))?;
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, file.contents()).into_response())
}
