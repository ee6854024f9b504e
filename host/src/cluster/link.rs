//! The connection to NATS.

use std::path::PathBuf;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::{self, ErrorCode, response::Response};
use async_nats::{Client, ConnectOptions, Event, Request, RequestErrorKind, ServerAddr};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::Nats;
use crate::model::{Error, Result};
use crate::protocol::cryptography;

/// A request that a leader's end has swallowed is never answered.
pub(super) const ANSWER_TIME: Duration = Duration::from_secs(3);
/// Finds a server that has gone without a word.
const PING_EVERY: Duration = Duration::from_secs(3);

/// Why JetStream has not done something.
#[derive(Debug)]
pub(super) enum Miss {
    NoStream,
    NoMessage,
    /// Nothing has taken the request, so it can be made again.
    Unheard,
    /// It may be done all the same.
    Unanswered,
    Refused(jetstream::Error),
}

impl From<Miss> for Error {
    fn from(miss: Miss) -> Self {
        Self::Storage(match miss {
            Miss::NoStream | Miss::NoMessage => {
                "JetStream lacks something that it should have".into()
            }
            Miss::Unheard => {
                "JetStream cannot be reached or has no quorum, so nothing was written".into()
            }
            Miss::Unanswered => {
                "JetStream has not answered in time, and may have no quorum. A write may yet be \
                                 made; an append whose events have ids can safely be tried again"
                    .into()
            }
            Miss::Refused(error) => format!("JetStream refuses: {error}"),
        })
    }
}

impl Miss {
    /// Whether an election or a reconnection would cure it.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Refused(error) => error.error_code() == ErrorCode::CLUSTER_NOT_AVAILABLE,
            _ => matches!(self, Self::Unheard | Self::Unanswered),
        }
    }
}

pub(crate) struct Link {
    pub client: Client,
    pub(super) replicas: usize,
    pub(super) runtime: Handle,
    /// For files without names.
    pub(super) scratch: PathBuf,
    /// Cancelled once the node must not go on, for the reason in `verdict`.
    pub halted: CancellationToken,
    verdict: std::sync::OnceLock<String>,
}

async fn options(nats: &Nats, addresses: &[ServerAddr]) -> Result<ConnectOptions> {
    let mut options = ConnectOptions::new().name("foldhost").no_echo().ping_interval(PING_EVERY);
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    options = match addresses.iter().find_map(|it| Some((decoded(it.username()?), it.password()))) {
        Some((user, Some(password))) => options.user_and_password(user, decoded(password)),
        Some((token, None)) => options.token(token),
        None => options,
    };
    if let Some(file) = &nats.credentials {
        options =
            options.credentials_file(file).await.map_err(|it| Error::input(it).about(file))?;
    }
    if let Some(roots) = &nats.roots {
        options = options.add_root_certificates(roots.clone()).require_tls(true);
    }
    if let Some((chain, key)) = &nats.identity {
        options = options.add_client_certificate(chain.clone(), key.clone()).require_tls(true);
    }
    Ok(options.event_callback(async |event| match event {
        Event::Connected => tracing::info!("connected to NATS"),
        Event::ClientError(_) => tracing::debug!(%event, "NATS"),
        _ => tracing::warn!(%event, "NATS"),
    }))
}

impl Link {
    /// With `is_patient`, it goes on trying in the background if no server can be reached.
    pub async fn connect(nats: &Nats, scratch: PathBuf, is_patient: bool) -> Result<Self> {
        // async-nats takes the process's own.
        _ = cryptography().as_ref().clone().install_default();
        let addresses = nats.urls.iter().map(|url| url.trim().parse());
        let addresses: Vec<ServerAddr> = addresses.collect::<Result<_, _>>().map_err(|_| {
            Error::input("--nats takes URLs such as nats://host:4222 or tls://user:password@host, with commas between them")
        })?;
        let client = match options(nats, &addresses).await?.connect(&addresses).await {
            Err(error) if is_patient => {
                tracing::warn!(%error, "cannot connect to NATS; until then, only stale reads are answered");
                options(nats, &addresses)
                    .await?
                    .retry_on_initial_connect()
                    .connect(&addresses)
                    .await
            }
            client => client,
        };
        Ok(Self {
            client: client
                .map_err(|error| Error::Storage(format!("cannot connect to NATS: {error}")))?,
            replicas: nats.replicas,
            runtime: Handle::current(),
            scratch,
            halted: CancellationToken::new(),
            verdict: Default::default(),
        })
    }

    pub(super) fn halt(&self, why: String) {
        _ = self.verdict.set(why);
        self.halted.cancel();
    }

    /// An error once it has halted.
    pub fn verdict(&self) -> Result<()> {
        self.verdict.get().map_or(Ok(()), |why| Err(Error::Storage(why.clone())))
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    async fn request<T: DeserializeOwned>(
        &self,
        subject: String,
        payload: Bytes,
    ) -> Result<T, Miss> {
        // The client would keep it, and send it whenever it is connected again.
        if !self.is_connected() {
            return Err(Miss::Unheard);
        }
        let request = Request::new().payload(payload).timeout(Some(ANSWER_TIME));
        let answer =
            self.client.send_request(subject, request).await.map_err(|error| {
                match error.kind() {
                    RequestErrorKind::TimedOut | RequestErrorKind::Other => Miss::Unanswered,
                    _ => Miss::Unheard,
                }
            })?;
        match serde_json::from_slice(&answer.payload).map_err(|_| Miss::Unanswered)? {
            Response::Ok(answer) => Ok(answer),
            Response::Err { error } => Err(match error.error_code() {
                ErrorCode::STREAM_NOT_FOUND => Miss::NoStream,
                ErrorCode::NO_MESSAGE_FOUND => Miss::NoMessage,
                _ => Miss::Refused(error),
            }),
        }
    }

    /// Calls JetStream's API.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        what: String,
        body: Value,
    ) -> Result<T, Miss> {
        let payload = if body.is_null() { Bytes::new() } else { body.to_string().into() };
        self.request(format!("$JS.API.{what}"), payload).await
    }

    /// Returns the message's sequence, once a quorum has it.
    ///
    /// It has no id and no condition, since replicas of 2.9 can come to differ over a message that they refuse.
    pub(super) async fn publish(&self, subject: String, payload: Bytes) -> Result<u64, Miss> {
        #[derive(Deserialize)]
        struct Acknowledged {
            seq: u64,
        }
        self.request(subject, payload).await.map(|Acknowledged { seq }| seq)
    }
}
