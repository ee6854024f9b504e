//! Lets a request through to its route, by what the OpenAPI document says of that route.
//!
//! So the scopes and parameters that the document promises are the very ones that are checked.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{MatchedPath, RawPathParams, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use foldhash::HashMap;
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::node::{BRIEFLY, FOR_TOKEN};
use super::problem::Answer;
use super::shared::Shared;
use super::tenant::Tenant;
use crate::model::{Error, clipped};
use crate::protocol::Problem;
use crate::tenants::{Scope, Token, hash};

pub(super) struct Gate {
    shared: Arc<Shared>,
    /// By path, and then by method in lower case.
    rules: HashMap<String, HashMap<String, Rule>>,
}

struct Rule {
    /// None if any token will do.
    scope: Option<Scope>,
    query: Vec<String>,
}

/// A request that has been let through.
pub(super) struct Pass {
    pub shared: Arc<Shared>,
    pub is_admin: bool,
    /// With a place among its requests, which an answer that goes on must hold on to.
    pub tenant: Option<(Arc<Tenant>, Arc<OwnedSemaphorePermit>)>,
    /// Another node serves its tenant.
    is_elsewhere: bool,
    pub path: HashMap<String, String>,
    pub token_hash: String,
}

impl Pass {
    pub fn token(&self) -> Answer<Token> {
        let revoked = || Problem::new(StatusCode::UNAUTHORIZED, "this token has been revoked");
        self.shared.grant(&self.token_hash).ok_or_else(revoked)
    }

    /// For a request that goes on long after it was let through.
    pub fn check_again(&self) -> Answer<()> {
        self.token().map(drop)
    }
}

impl Gate {
    /// An operation that says nothing of tokens is an admin's.
    pub fn new(shared: Arc<Shared>, document: &Value) -> Self {
        let members = |value: &Value| value.as_object().cloned().unwrap_or_default().into_iter();
        let rule = |operation: Value| {
            let scopes = serde_json::from_value(operation["security"][0]["token"].clone());
            let scope = scopes.unwrap_or(vec![Scope::Admin]).pop();
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let query =
                parameters.filter(|it| it["in"] == "query").filter_map(|it| it["name"].as_str());
            Rule { scope, query: query.map(String::from).collect() }
        };
        let methods = |item: Value| members(&item).map(|(method, it)| (method, rule(it))).collect();
        Self {
            shared,
            rules: members(&document["paths"]).map(|(path, item)| (path, methods(item))).collect(),
        }
    }

    async fn admit(
        &self,
        route: &str,
        path: Result<RawPathParams, RawPathParamsRejection>,
        request: &axum::http::request::Parts,
    ) -> Answer<Pass> {
        let unknown = |detail| Problem::new(StatusCode::UNAUTHORIZED, detail);
        let given =
            request.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let (_, secret) = (given.and_then(|value| value.split_once(' ')))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| {
                unknown("this needs a token: send `Authorization: Bearer TOKEN`, or give --token")
            })?;
        let grant = async |hash: &str| {
            if let (None, Some(node)) = (self.shared.grant(hash), &self.shared.node) {
                // It may just have been made through another node.
                node.registry.try_barrier(BRIEFLY).await;
            }
            self.shared
                .grant(hash)
                .ok_or_else(|| unknown("this token is unknown, or has been revoked"))
        };
        let mut token_hash = hash(secret.trim());
        let mut token = grant(&token_hash).await?;
        let forwarded = request.headers.get(FOR_TOKEN).filter(|_| token.tenant.is_none());
        if let Some(real) = forwarded.and_then(|value| value.to_str().ok()) {
            (token, token_hash) = (grant(real).await?, real.into());
        }

        let method = if request.method == Method::HEAD {
            "get".into()
        } else {
            request.method.as_str().to_ascii_lowercase()
        };
        let rule = self
            .rules
            .get(route)
            .and_then(|methods| methods.get(&method))
            .ok_or_else(wrong_method)?;
        let path = path.map_err(|_| Error::input("the path must be percent-encoded UTF-8"))?;
        let path: HashMap<String, String> =
            path.iter().map(|(name, value)| (name.into(), value.into())).collect();
        let name = path.get("tenant").map(String::as_str);
        if let Some(scope) = rule.scope.filter(|&scope| !token.allows(scope, name)) {
            let detail = match token.tenant.as_deref() == name || scope == Scope::Admin {
                true => format!("this needs a token with the scope `{scope}`"),
                false => "this token belongs to another tenant".into(),
            };
            return Err(Problem::new(StatusCode::FORBIDDEN, detail));
        }
        let query: Vec<(String, String)> = super::extract::parse_query(&request.uri)?;
        if let Some((stray, _)) = query.iter().find(|(name, _)| !rule.query.contains(name)) {
            let known = if rule.query.is_empty() { "none".into() } else { rule.query.join(", ") };
            return Err(Error::Input(format!(
                "there is no parameter {:?} here; there are: {known}",
                clipped(stray, 100)
            ))
            .into());
        }
        // Any node can remove a tenant.
        let tenant = match name.filter(|_| route != "/v1/tenants/{tenant}") {
            Some(name) if forwarded.is_some() => Some(self.shared.tenant(name).await?),
            Some(name) => self.shared.find_tenant(name).await?,
            None => None,
        };
        let is_elsewhere = name.is_some() && tenant.is_none() && route != "/v1/tenants/{tenant}";
        let replica = match (&tenant, &self.shared.node) {
            (Some(tenant), _) => tenant.replica.as_ref(),
            (None, node) => {
                node.as_ref().filter(|_| rule.scope == Some(Scope::Admin)).map(|it| &it.registry)
            }
        };
        if let Some(replica) = replica {
            replica.be_ready().await?;
            // Reads that can be told to be stale see to it themselves.
            if method == "get" && !rule.query.iter().any(|name| name == "stale") {
                replica.try_barrier(BRIEFLY).await;
            }
        }
        let tenant = match tenant {
            Some(tenant) => {
                let busy = |_| {
                    Error::Busy("this tenant has half of the server's connections in use; see --max-connections".into())
                };
                let place = tenant.requests.clone().try_acquire_owned().map_err(busy)?;
                Some((tenant, place.into()))
            }
            None => None,
        };
        Ok(Pass {
            shared: self.shared.clone(),
            is_admin: token.tenant.is_none(),
            tenant,
            is_elsewhere,
            path,
            token_hash,
        })
    }
}

pub(super) fn wrong_method() -> Problem {
    Problem::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "this path does not take that method; see /openapi.json",
    )
}

pub(super) async fn guard(
    State(gate): State<Arc<Gate>>,
    route: MatchedPath,
    path: Result<RawPathParams, RawPathParamsRejection>,
    request: Request,
    next: Next,
) -> Response {
    let (started, (mut parts, body)) = (Instant::now(), request.into_parts());
    let method = parts.method.clone();
    let response = match gate.admit(route.as_str(), path, &parts).await {
        Ok(pass)
            if pass.is_elsewhere
                && let Some(node) = &gate.shared.node =>
        {
            let (tenant, request) = (pass.path["tenant"].clone(), Request::from_parts(parts, body));
            node.forward(&tenant, pass, request).await.map_err(Problem::from).into_response()
        }
        Ok(pass) => {
            let pass = Arc::new(pass);
            parts.extensions.insert(pass.clone());
            let response = next.run(Request::from_parts(parts, body)).await;
            drop(pass);
            response
        }
        Err(problem) => problem.into_response(),
    };
    let (status, time) = (response.status(), started.elapsed());
    // The route and not the path, which has names and keys in it.
    tracing::debug!(%method, route = route.as_str(), status = status.as_u16(), ?time, "answered");
    if status != StatusCode::METHOD_NOT_ALLOWED && status != StatusCode::UNAUTHORIZED {
        gate.shared.metrics.count(method.as_str(), route.as_str(), status, time);
    } else {
        gate.shared.metrics.count("other", "other", status, time);
    }
    response
}
