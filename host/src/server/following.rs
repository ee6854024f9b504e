//! Server-sent events. A page is made only when the client has taken the one before, so that is all that
//! a slow client costs.

use std::convert::Infallible;
use std::io::Write;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::sync::watch;
use tokio::time::Instant;

use super::extract::Call;
use super::tenant::Lane;
use crate::model::Result;
use crate::protocol::{EVENT_STREAM, Problem};
use crate::store::Store;

/// Keeps proxies from closing a quiet stream, and finds what other processes have written.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// A follower that was woken for nothing rests this long for each that its tenant has, unless they are few.
/// However many they are, looking then takes only a part of one core.
const REST_PER_FOLLOWER: Duration = Duration::from_micros(200);

/// Server-sent events, ready to be sent.
#[derive(Default)]
pub(super) struct Messages {
    text: Vec<u8>,
    pub has_more: bool,
}

impl Messages {
    pub fn add(&mut self, event: Option<&str>, id: impl std::fmt::Display, data: &impl Serialize) {
        if let Some(event) = event {
            _ = writeln!(self.text, "event: {event}");
        }
        _ = write!(self.text, "id: {id}\ndata: ");
        _ = serde_json::to_writer(&mut self.text, data);
        self.text.extend_from_slice(b"\n\n");
    }
}

struct Follower<S> {
    call: Call,
    changes: [watch::Receiver<()>; 2],
    state: S,
    next: fn(&Store, &mut S) -> Result<Messages>,
    has_more: bool,
    last_sent: Instant,
}

impl<S: Send + 'static> Follower<S> {
    /// What to send next, which may be nothing, and who goes on after that. None at a shutdown.
    async fn step(mut self) -> Option<(Bytes, Option<Self>)> {
        let ([one, other], beat) = (&mut self.changes, self.last_sent + HEARTBEAT);
        tokio::select! {
            biased;
            () = self.call.pass.shared.stopping.cancelled() => return None,
            () = std::future::ready(()), if self.has_more => {}
            _ = one.changed() => {}
            _ = other.changed() => {}
            () = tokio::time::sleep_until(beat) => {}
        };
        self.changes.iter_mut().for_each(watch::Receiver::mark_unchanged);
        let Self { next, mut state, .. } = self;
        let tenant = self.call.tenant();
        let page =
            tenant.run(Lane::Follows, move |store| Ok((next(store, &mut state)?, state))).await;
        let (Messages { mut text, has_more }, state) =
            match self.call.pass.check_again().and(page.map_err(Problem::from)) {
                Ok(page) => page,
                Err(problem) => {
                    let last = format!("event: problem\ndata: {}\n\n", serde_json::json!(problem));
                    return Some((last.into(), None));
                }
            };
        let rest = REST_PER_FOLLOWER * tenant.folded.receiver_count() as u32;
        if text.is_empty() && Instant::now() >= beat {
            text = b":\n\n".into();
        } else if text.is_empty() && !has_more && rest.as_millis() > 1 {
            tokio::time::sleep(rest).await;
        }
        let last_sent = if text.is_empty() { self.last_sent } else { Instant::now() };
        Some((text.into(), Some(Self { state, has_more, last_sent, ..self })))
    }
}

/// Sends `first`, and then what `next` finds whenever one of `changes` is told.
pub(super) fn event_stream<S: Send + 'static>(
    call: Call,
    changes: [watch::Receiver<()>; 2],
    (state, first): (S, Messages),
    next: fn(&Store, &mut S) -> Result<Messages>,
) -> Response {
    let start = Bytes::from([&first.text, &b": following\n\n"[..]].concat());
    let follower = Follower {
        call,
        changes,
        state,
        next,
        has_more: first.has_more,
        last_sent: Instant::now(),
    };
    let rest = stream::unfold(Some(follower), async |follower| follower?.step().await);
    let chunks =
        stream::iter([start]).chain(rest).filter(|chunk| std::future::ready(!chunk.is_empty()));
    let headers = [(header::CONTENT_TYPE, EVENT_STREAM), (header::CACHE_CONTROL, "no-store")];
    (headers, Body::from_stream(chunks.map(Ok::<_, Infallible>))).into_response()
}
