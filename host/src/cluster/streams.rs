//! The streams of one order. Each generation has one for its entries, and one for its blobs once it has any.
//!
//! Purging a stream leaves its messages in JetStream's files for a while, so content goes with its whole stream.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::jetstream::ErrorCode;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Link;
use super::link::Miss;
use crate::model::Result;

/// Long enough for an election.
pub(super) const PATIENCE: Duration = Duration::from_secs(12);
pub(super) const PAUSE: Duration = Duration::from_millis(100);

/// Does what is harmless to repeat, until it has had an answer or patience is up.
pub(super) async fn insisting<T, F: Future<Output = Result<T, Miss>>>(
    ask: impl Fn() -> F,
) -> Result<T, Miss> {
    let started = Instant::now();
    loop {
        match ask().await {
            Err(miss) if miss.is_passing() && started.elapsed() < PATIENCE => {
                tokio::time::sleep(PAUSE).await
            }
            outcome => return outcome,
        }
    }
}

#[derive(Clone)]
pub(crate) struct Order {
    pub link: Arc<Link>,
    pub id: String,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Entries,
    Blobs,
}

#[derive(Clone)]
pub(super) struct Stream {
    pub link: Arc<Link>,
    name: String,
    /// Its subjects are this and one more word.
    prefix: String,
}

impl Order {
    pub(super) fn stream(&self, generation: u64, kind: Kind) -> Stream {
        let (id, kind) = (&self.id, ["entries", "blobs"][kind as usize]);
        Stream {
            link: self.link.clone(),
            name: format!("foldhost_{id}_{generation}_{kind}"),
            prefix: format!("foldhost.{id}.{generation}.{kind}"),
        }
    }

    /// Where nodes tell each other that there are new entries.
    pub(super) fn news(&self) -> String {
        format!("foldhost-news.{}", self.id)
    }

    /// Those that have a stream, newest first.
    pub(super) async fn generations(&self) -> Result<Vec<u64>, Miss> {
        #[derive(Deserialize)]
        struct Names {
            streams: Option<Vec<String>>,
        }
        let filter = json!({"subject": format!("foldhost.{}.>", self.id)});
        let Names { streams } = self.link.ask("STREAM.NAMES".into(), filter).await?;
        let generation = |name: &String| name.rsplit('_').nth(1)?.parse().ok();
        let mut all: Vec<u64> = streams.iter().flatten().filter_map(generation).collect();
        all.sort_unstable_by(|a, b| b.cmp(a));
        all.dedup();
        Ok(all)
    }

    /// Makes its first stream, unless it has one.
    pub async fn begin(&self) -> Result<()> {
        if insisting(|| self.generations()).await?.is_empty() {
            self.stream(1, Kind::Entries).create().await?;
        }
        Ok(())
    }

    /// Deletes the generations before `kept`.
    pub async fn delete_before(&self, kept: u64) -> Result<()> {
        let generations = insisting(|| self.generations()).await?;
        for generation in generations.into_iter().rev().filter(|&it| it < kept) {
            for kind in [Kind::Entries, Kind::Blobs] {
                let what = format!("STREAM.DELETE.{}", self.stream(generation, kind).name);
                match insisting(|| self.link.ask::<IgnoredAny>(what.clone(), Value::Null)).await {
                    Ok(_) | Err(Miss::NoStream) => {}
                    Err(miss) => return Err(miss.into()),
                }
            }
        }
        Ok(())
    }
}

impl Stream {
    pub fn subject(&self, word: &str) -> String {
        format!("{}.{word}", self.prefix)
    }

    /// It may exist already.
    pub async fn create(&self) -> Result<(), Miss> {
        let config = json!({
            "name": self.name,
            "subjects": [self.subject("*")],
            "storage": "file",
            "num_replicas": self.link.replicas,
            "discard": "new",
        });
        let what = format!("STREAM.CREATE.{}", self.name);
        match insisting(|| self.link.ask::<IgnoredAny>(what.clone(), config.clone())).await {
            Err(Miss::Refused(error)) if error.error_code() == ErrorCode::STREAM_NAME_EXIST => {
                Ok(())
            }
            created => created.map(drop),
        }
    }

    /// A message and its sequence, from the stream's leader.
    async fn get(&self, which: Value) -> Result<(u64, Vec<u8>), Miss> {
        #[derive(Deserialize)]
        struct Found {
            message: Message,
        }
        #[derive(Deserialize)]
        struct Message {
            seq: u64,
            #[serde(default)]
            data: String,
        }
        let Found { message } =
            self.link.ask(format!("STREAM.MSG.GET.{}", self.name), which).await?;
        Ok((message.seq, BASE64_STANDARD.decode(message.data).map_err(|_| Miss::Unanswered)?))
    }

    pub async fn at(&self, sequence: u64) -> Result<Vec<u8>, Miss> {
        Ok(self.get(json!({"seq": sequence})).await?.1)
    }

    pub async fn last_of(&self, word: &str) -> Result<Vec<u8>, Miss> {
        Ok(self.get(json!({"last_by_subj": self.subject(word)})).await?.1)
    }
}
