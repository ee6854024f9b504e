//! What a handler is given.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use serde::de::DeserializeOwned;

use super::gate::Pass;
use super::keeper;
use super::problem::Answer;
use super::tenant::{Lane, Tenant};
use crate::model::{Error, Freshness, Result};
use crate::protocol::{Problem, Waiting};
use crate::store::Store;

pub(super) fn parse_query<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    let query = uri.query().unwrap_or_default();
    let parser = serde_html_form::Deserializer::from_bytes(query.as_bytes());
    serde_path_to_error::deserialize(parser)
        .map_err(|error| Error::Input(format!("bad parameter {error}")))
}

/// A request that the gate has let through.
pub(super) struct Call {
    pub pass: Arc<Pass>,
    pub headers: HeaderMap,
    uri: Uri,
}

impl<S: Sync> FromRequestParts<S> for Call {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let pass = parts
            .extensions
            .remove()
            .ok_or_else(|| Problem::new(StatusCode::UNAUTHORIZED, "this needs a token"))?;
        Ok(Self { pass, headers: std::mem::take(&mut parts.headers), uri: parts.uri.clone() })
    }
}

impl Call {
    pub fn tenant(&self) -> &Arc<Tenant> {
        &self.pass.tenant.as_ref().expect("the route names a tenant").0
    }

    /// A part of the path, by its name in the route.
    pub fn part(&self, name: &str) -> String {
        self.pass.path[name].clone()
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T> {
        parse_query(&self.uri)
    }

    pub fn freshness(&self) -> Result<Freshness> {
        self.query::<Waiting>()?.freshness()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn accepts(&self, media_type: &str) -> bool {
        self.header(header::ACCEPT.as_str()).is_some_and(|accepted| accepted.contains(media_type))
    }

    /// Does what may change the log or a projection, and then wakes all that follows them.
    pub async fn change<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let tenant = self.tenant().clone();
        tenant.catch_up(Freshness::default()).await?;
        let changing = self.tenant().run(lane, move |store| {
            let outcome = work(store);
            keeper::notice_change(&tenant);
            outcome
        });
        changing.await.map_err(Problem::of_change)
    }
}
