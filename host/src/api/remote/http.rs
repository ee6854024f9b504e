//! Requests to a server, and its answers.

use std::io::{BufRead, BufReader};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use ureq::http::{Method, Request, Response, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, Body};

use crate::api::Each;
use crate::model::{Error, Result};
use crate::protocol::{EVENT_STREAM, Problem, cryptography};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a follower tries to get its stream back.
const RECONNECT_TIME: Duration = Duration::from_secs(10);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

pub(super) fn encoded(part: &str) -> impl std::fmt::Display {
    utf8_percent_encode(part, NON_ALPHANUMERIC)
}

/// A path with its query.
#[derive(Clone)]
pub(super) struct Target(pub String);

impl Target {
    #[must_use]
    pub fn with(self, params: &impl Serialize) -> Self {
        match serde_html_form::to_string(params).expect("parameters are flat") {
            query if query.is_empty() => self,
            query => {
                Self(format!("{}{}{query}", self.0, if self.0.contains('?') { '&' } else { '?' }))
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Http {
    agent: Agent,
    pub url: String,
    token: Option<String>,
}

impl Http {
    /// `is_local` keeps a proxy that the environment names from seeing the token.
    pub fn new(url: &str, token: Option<&str>, is_local: bool) -> Self {
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(cryptography());
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIME));
        let config = if is_local { config.proxy(None) } else { config };
        Self {
            agent: config.build().into(),
            url: url.trim_end_matches('/').into(),
            token: token.map(|it| it.trim().into()),
        }
    }

    pub fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::Storage(format!("the server at {}: {cause}", self.url))
    }

    /// An answer that is no success comes back as the error that it names.
    pub fn send(
        &self,
        method: Method,
        target: &Target,
        headers: &[(&str, &str)],
        body: impl AsSendBody,
    ) -> Result<Response<Body>> {
        let mut request =
            Request::builder().method(method).uri(format!("{}{}", self.url, target.0));
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let request = request.body(body).map_err(|error| self.failed(error))?;
        let response = self.agent.run(request).map_err(|error| self.failed(error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        match self.parse::<Problem>(response) {
            Ok(Problem { kind, detail, .. }) => Err(Error::Remote { kind, message: detail }),
            Err(_) => Err(self.failed(format_args!("it answered {status}"))),
        }
    }

    pub fn parse<T: DeserializeOwned>(&self, response: Response<Body>) -> Result<T> {
        let bytes = response
            .into_body()
            .into_with_config()
            .read_to_vec()
            .map_err(|error| self.failed(error))?;
        let text = simdutf8::basic::from_utf8(&bytes).map_err(|error| self.failed(error))?;
        serde_json::from_str(text).map_err(|error| self.failed(error))
    }

    pub fn call<T: DeserializeOwned>(&self, method: Method, target: &Target) -> Result<T> {
        self.parse(self.send(method, target, &[], ())?)
    }

    pub fn call_with<T: DeserializeOwned>(
        &self,
        method: Method,
        target: &Target,
        body: &impl Serialize,
    ) -> Result<T> {
        self.upload(
            method,
            target,
            "application/json",
            serde_json::to_vec(body).map_err(Error::input)?,
            false,
        )
    }

    /// With `is_large` it asks first, so that a refusal is heard and not cut off by the body.
    pub fn upload<T: DeserializeOwned>(
        &self,
        method: Method,
        target: &Target,
        media_type: &str,
        body: impl AsSendBody,
        is_large: bool,
    ) -> Result<T> {
        let headers = [("content-type", media_type), ("expect", "100-continue")];
        self.parse(self.send(method, target, &headers[..1 + usize::from(is_large)], body)?)
    }

    pub fn lines(
        &self,
        response: Response<Body>,
        mut each: impl FnMut(String) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        for line in BufReader::with_capacity(64 << 10, response.into_body().into_reader()).lines() {
            if each(line.map_err(|error| self.failed(error))?)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Follows server-sent events, and carries on after the last one if the stream is cut.
    pub fn follow<T>(
        &self,
        target: &Target,
        parse: fn(&str, &str) -> serde_json::Result<T>,
        each: Each<'_, Option<T>>,
    ) -> Result<()> {
        let (mut last_id, mut lost) = (String::new(), None::<Instant>);
        loop {
            let headers = [("accept", EVENT_STREAM), ("last-event-id", &last_id)];
            let response = match self.send(
                Method::GET,
                target,
                &headers[..1 + usize::from(!last_id.is_empty())],
                (),
            ) {
                Err(Error::Storage(_))
                    if lost.is_some_and(|since| since.elapsed() < RECONNECT_TIME) =>
                {
                    std::thread::sleep(RECONNECT_PAUSE);
                    continue;
                }
                response => response?,
            };
            let mut reader = BufReader::with_capacity(64 << 10, response.into_body().into_reader());
            let (mut event, mut id, mut line) = (String::new(), String::new(), String::new());
            while reader.read_line(&mut line).is_ok() && line.ends_with('\n') {
                let item = match line.trim_end_matches('\n').split_once(": ") {
                    Some(("data", data)) if event == "problem" => {
                        let Problem { kind, detail, .. } =
                            serde_json::from_str(data).map_err(|error| self.failed(error))?;
                        return Err(Error::Remote { kind, message: detail });
                    }
                    Some(("data", data)) => {
                        last_id.clone_from(&id);
                        Some(
                            parse(&std::mem::take(&mut event), data)
                                .map_err(|error| self.failed(error))?,
                        )
                    }
                    Some((field @ ("event" | "id"), value)) => {
                        value.clone_into(if field == "id" { &mut id } else { &mut event });
                        None
                    }
                    _ => None,
                };
                let pause = reader.buffer().is_empty().then_some(None);
                if item.map(Some).into_iter().chain(pause).try_for_each(&mut *each).is_break() {
                    return Ok(());
                }
                line.clear();
            }
            lost = Some(Instant::now());
            std::thread::sleep(RECONNECT_PAUSE);
        }
    }
}
