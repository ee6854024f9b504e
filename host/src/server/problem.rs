//! Every error is answered with a problem document.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::model::{Error, ErrorKind};
use crate::protocol::Problem;

pub(super) type Answer<T = Response> = Result<T, Problem>;

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            uri: "about:blank".into(),
            title: status.canonical_reason().unwrap_or_default().into(),
            status: status.as_u16(),
            detail: detail.to_string(),
            kind: if status == StatusCode::NOT_FOUND {
                ErrorKind::NotFound
            } else {
                ErrorKind::Input
            },
            fault: None,
        }
    }

    /// For a request to change a projection, to which that one's fault is an answer and no outage.
    pub(super) fn of_change(error: Error) -> Self {
        let Self { detail, kind, fault, .. } = match Self::from(error) {
            problem if problem.kind == ErrorKind::Projection => problem,
            problem => return problem,
        };
        Self { kind, fault, ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail) }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let kind = error.kind();
        let status = match (&error, kind) {
            (Error::Busy(_), _) => StatusCode::TOO_MANY_REQUESTS,
            (Error::Full(_), _) => StatusCode::INSUFFICIENT_STORAGE,
            (_, ErrorKind::Input) => StatusCode::BAD_REQUEST,
            (_, ErrorKind::NotFound) => StatusCode::NOT_FOUND,
            (_, ErrorKind::Conflict) => StatusCode::CONFLICT,
            (_, ErrorKind::Projection | ErrorKind::Storage) => StatusCode::SERVICE_UNAVAILABLE,
        };
        if kind == ErrorKind::Storage {
            tracing::error!(%error, "a request failed");
        }
        let problem = Self { kind, ..Self::new(status, &error) };
        match error {
            Error::Faulted { fault, .. }
            | Error::NotTakenOver { fault, .. }
            | Error::RefoldFaulted { fault, .. } => Self { fault: Some(fault), ..problem },
            _ => problem,
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::BAD_REQUEST);
        let mut response = (status, axum::Json(self)).into_response();
        let mut set =
            |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/problem+json");
        match status {
            StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS => set(header::RETRY_AFTER, "1"),
            _ => None,
        };
        response
    }
}
