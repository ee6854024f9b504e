//! Passes a request on to a node that serves its tenant.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::Request as Question;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, Uri, header};
use axum::response::Response;
use foldhash::HashMap;
use futures_util::StreamExt;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;

use super::Node;
use crate::model::{Error, Result};
use crate::protocol::{EVENT_STREAM, cryptography};
use crate::server::gate::Pass;
use crate::server::shared::{Shared, blocking};

/// Beside an admin's token: the hash of the token that the request is really made with.
pub(in crate::server) const FOR_TOKEN: &str = "foldhost-for";
/// Every node hears this question, with a tenant's name, and those that serve it answer with their URL.
const WHO_SERVES: &str = "foldhost-who-serves";
const ANSWER_TIME: Duration = Duration::from_secs(2);
/// After this, a node is asked for again, if NATS can be reached.
const REMEMBERED_FOR: Duration = Duration::from_secs(2);
/// Less than a server keeps an idle connection by default.
const IDLE_FOR: Duration = Duration::from_secs(5);

pub(in crate::server) struct Peers {
    /// Made when first needed, since it reads the system's roots.
    client: Mutex<Option<Client<HttpsConnector<HttpConnector>, Body>>>,
    /// By tenant.
    found: Mutex<HashMap<String, (String, Instant)>>,
}

impl Peers {
    pub fn new() -> Self {
        Self { client: Mutex::default(), found: Mutex::default() }
    }

    fn client(&self) -> Result<Client<HttpsConnector<HttpConnector>, Body>> {
        let mut client = self.client.lock();
        if let Some(client) = &*client {
            return Ok(client.clone());
        }
        let mut plain = HttpConnector::new();
        plain.set_nodelay(true);
        plain.set_connect_timeout(Some(ANSWER_TIME));
        plain.set_keepalive(Some(IDLE_FOR));
        plain.enforce_http(false);
        let tls = HttpsConnectorBuilder::new().with_provider_and_platform_verifier(cryptography());
        let tls = tls.map_err(|error| {
            Error::Storage(format!("cannot check other nodes' certificates: {error}"))
        })?;
        let mut builder = Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_FOR);
        Ok(client
            .insert(builder.build(tls.https_or_http().enable_http1().wrap_connector(plain)))
            .clone())
    }
}

impl Node {
    async fn url_for(&self, tenant: &str) -> Result<String> {
        let before = self.peers.found.lock().get(tenant).cloned();
        if let Some((url, _)) = before
            .as_ref()
            .filter(|(_, at)| at.elapsed() < REMEMBERED_FOR || !self.link.is_connected())
        {
            return Ok(url.clone());
        }
        let question = Question::new().payload(tenant.to_owned().into()).timeout(Some(ANSWER_TIME));
        let answer = self.link.client.send_request(WHO_SERVES, question).await.ok();
        let url = answer
            .map(|it| String::from_utf8_lossy(&it.payload).into_owned())
            .or(before.map(|(url, _)| url));
        let url = url.ok_or_else(|| {
            Error::Storage(format!("no node that serves the tenant {tenant:?} can be reached"))
        })?;
        self.peers.found.lock().insert(tenant.into(), (url.clone(), Instant::now()));
        Ok(url)
    }

    /// Both bodies flow through as they come. A session is known only here, so its token's hash is sent.
    pub async fn forward(
        &self,
        tenant: &str,
        pass: Pass,
        mut request: Request,
    ) -> Result<Response> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::Storage(format!(
                "the node that serves the tenant {tenant:?} has not answered: {cause}"
            ))
        };
        let path = request.uri().path_and_query().map_or("", |it| it.as_str());
        *request.uri_mut() = format!("{}{path}", self.url_for(tenant).await?)
            .parse::<Uri>()
            .map_err(|it| failed(&it))?;
        let own = match (pass.shared.admin_token(), pass.shared.clone()) {
            (Some(token), _) => token,
            (None, shared) => blocking(move || shared.ensure_admin_token()).await?,
        };
        let own = format!("Bearer {own}");
        let token_hash =
            pass.shared.sessions.token_of(&pass.token_hash).unwrap_or(pass.token_hash.clone());
        let headers = request.headers_mut();
        for name in [header::HOST, header::CONNECTION, header::EXPECT, header::ORIGIN] {
            headers.remove(name);
        }
        for (name, value) in [(header::AUTHORIZATION.as_str(), own), (FOR_TOKEN, token_hash)] {
            headers.insert(name, HeaderValue::try_from(value).map_err(|it| failed(&it))?);
        }
        let response = self.peers.client()?.request(request).await.map_err(|error| {
            self.peers.found.lock().remove(tenant);
            failed(&anyhow::Error::from(error).root_cause())
        })?;
        if response.headers().get(header::CONTENT_TYPE).is_none_or(|it| it != EVENT_STREAM) {
            return Ok(response.map(Body::new));
        }
        // A stream ends with its session, and with this server.
        Ok(response.map(|body| {
            let stopping = pass.shared.stopping.clone().cancelled_owned();
            let chunks = Body::new(body).into_data_stream().take_until(stopping);
            Body::from_stream(chunks.map(move |chunk| match pass.check_again() {
                Ok(()) => chunk,
                Err(problem) => Err(axum::Error::new(problem.detail)),
            }))
        }))
    }
}

/// Tells other nodes that this one serves a tenant, at `url`.
pub(in crate::server) async fn answer_peers(shared: Arc<Shared>, url: String) {
    let Some(node) = &shared.node else { return };
    let Ok(questions) = node.link.client.subscribe(WHO_SERVES).await else { return };
    let mut questions = std::pin::pin!(questions.take_until(shared.stopping.cancelled()));
    while let Some(question) = questions.next().await {
        if let (true, Some(reply)) =
            (node.serves(&String::from_utf8_lossy(&question.payload)), question.reply)
        {
            _ = node.link.client.publish(reply, url.clone().into()).await;
        }
    }
}
