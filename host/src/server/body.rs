//! Bodies, in both directions, that neither a large nor a slow one can tie the server up with.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncWriteExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use tokio_util::io::ReaderStream;

use super::extract::Call;
use super::problem::Answer;
use super::shared::blocking;
use super::tenant::{BODY_KIB, Held, Lane};
use crate::model::{Error, Result};
use crate::protocol::Problem;
use crate::store::Store;

/// For bodies that are no events, modules or files.
const SMALL_BYTES: u64 = 1 << 20;
/// A larger body is parsed off the threads that serve connections.
const PARSED_IN_PLACE: usize = 64 << 10;
/// A body must come at least this fast on average, beyond the server's patience.
const BYTES_A_SECOND: f64 = 16_384.0;

/// The most bytes that a body may have, and what to say of one with more.
pub(super) struct Most(pub u64, pub Error);

impl Most {
    pub fn small() -> Self {
        Self(SMALL_BYTES, Error::input("this body is over the limit of 1 MiB"))
    }
}

/// A request's body, as it comes.
struct Incoming {
    chunks: axum::body::BodyDataStream,
    most: Most,
    bytes: u64,
    started: Instant,
    patience: Duration,
}

impl Incoming {
    fn new(call: &Call, body: Body, most: Most) -> Answer<Self> {
        let patience = call.pass.shared.patience;
        let this = Self {
            chunks: body.into_data_stream(),
            most,
            bytes: 0,
            started: Instant::now(),
            patience,
        };
        this.check(declared_length(call).unwrap_or(0)).map(|()| this)
    }

    fn check(&self, bytes: u64) -> Answer<()> {
        if bytes > self.most.0 {
            Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, &self.most.1))
        } else {
            Ok(())
        }
    }

    async fn next(&mut self) -> Answer<Option<Bytes>> {
        let earned = self.started + Duration::from_secs_f64(self.bytes as f64 / BYTES_A_SECOND);
        let next =
            tokio::time::timeout_at(earned.min(Instant::now()) + self.patience, self.chunks.next())
                .await;
        let next = next
            .map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?;
        let chunk = next
            .transpose()
            .map_err(|error| Error::Input(format!("cannot read the body: {error}")))?;
        self.bytes += chunk.as_ref().map_or(0, Bytes::len) as u64;
        self.check(self.bytes).map(|()| chunk)
    }
}

fn declared_length(call: &Call) -> Option<u64> {
    call.header(header::CONTENT_LENGTH.as_str())?.parse().ok()
}

async fn bytes(call: &Call, body: Body, most: Most) -> Answer<(Vec<u8>, Held)> {
    let kib = declared_length(call).unwrap_or(most.0).div_ceil(1024).min(BODY_KIB.into());
    let mut incoming = Incoming::new(call, body, most)?;
    let held = match &call.pass.tenant {
        Some((tenant, _)) => tenant.body_kib.clone().acquire_many_owned(kib as u32).await.ok(),
        None => None,
    };
    incoming.started = Instant::now();
    let mut bytes = Vec::new();
    while let Some(chunk) = incoming.next().await? {
        bytes.extend_from_slice(&chunk);
    }
    call.pass.check_again().map(|()| (bytes, held))
}

pub(super) async fn json<T: DeserializeOwned + Send + 'static>(
    call: &Call,
    body: Body,
    most: Most,
) -> Answer<(T, Held)> {
    let (bytes, held) = bytes(call, body, most).await?;
    let is_small = bytes.len() <= PARSED_IN_PLACE;
    Ok((if is_small { parse(&bytes) } else { blocking(move || parse(&bytes)).await }?, held))
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    // serde would also read a struct from an array, field by field.
    if bytes.trim_ascii_start().first() != Some(&b'{') {
        return Err(Error::input("the body must be a JSON object"));
    }
    serde_json::from_slice(bytes).map_err(|error| Error::Input(format!("bad JSON body: {error}")))
}

pub(super) fn scratch_error(error: std::io::Error) -> Error {
    Error::Storage(format!("cannot use a temporary file: {error}"))
}

/// Takes the body into a file without a name, in the tenant's folder. The turn is for its user to hold.
pub(super) async fn file(
    call: &Call,
    body: Body,
    most: Most,
) -> Answer<(File, OwnedSemaphorePermit)> {
    let turn = call.tenant().enter(Lane::Uploads).await;
    let mut incoming = Incoming::new(call, body, most)?;
    let file = call
        .tenant()
        .run(Lane::Quick, |store| tempfile::tempfile_in(store.scratch()).map_err(scratch_error));
    let mut file =
        tokio::io::BufWriter::with_capacity(1 << 20, tokio::fs::File::from_std(file.await?));
    while let Some(chunk) = incoming.next().await? {
        file.write_all(&chunk).await.map_err(scratch_error)?;
    }
    file.flush().await.map_err(scratch_error)?;
    call.pass.check_again()?;
    Ok((file.into_inner().into_std().await, turn))
}

pub(super) fn whole(file: &mut File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map_err(scratch_error)?;
    Ok(bytes)
}

/// An answer that is written whole before it is sent, so that a slow client holds no transaction.
pub(super) struct Spool {
    file: BufWriter<File>,
    written: std::io::Result<()>,
}

impl Spool {
    pub fn new(store: &Store) -> Result<Self> {
        let file = tempfile::tempfile_in(store.scratch()).map_err(scratch_error)?;
        Ok(Self { file: BufWriter::with_capacity(64 << 10, file), written: Ok(()) })
    }

    /// Writes a value between two texts.
    pub fn put(&mut self, before: &str, value: &impl Serialize, after: &str) -> ControlFlow<()> {
        let mut write = || {
            self.file.write_all(before.as_bytes())?;
            serde_json::to_writer(&mut self.file, value)?;
            self.file.write_all(after.as_bytes())
        };
        let written = write();
        self.written = std::mem::replace(&mut self.written, Ok(())).and(written);
        if self.written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    pub fn finish(self) -> Result<File> {
        let finished = self.written.and_then(|()| {
            let mut file = self.file.into_inner()?;
            file.rewind().map(|()| file)
        });
        finished.map_err(scratch_error)
    }
}

/// Sends a spooled answer, and holds on to `turn` meanwhile.
pub(super) fn from_file(
    file: File,
    media_type: &'static str,
    turn: impl Send + 'static,
) -> Response {
    let chunks = ReaderStream::with_capacity(tokio::fs::File::from_std(file), 256 << 10);
    let chunks = chunks.map(move |chunk| {
        let _held = &turn;
        chunk
    });
    ([(header::CONTENT_TYPE, media_type)], Body::from_stream(chunks)).into_response()
}
