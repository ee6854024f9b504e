//! `append`, `read`, `export` and `streams`.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use foldhost::{ErrorKind, Event, Expect, Json, NewEvent, Store, parse_time};

use super::output::Output;

const FOLLOW_POLL: Duration = Duration::from_millis(50);

/// Append one event
#[derive(Args)]
#[command(
    after_help = r#"Example: foldhost append cart-1 Remove '{"product_id":"tea"}' --expect 3"#
)]
pub struct Append {
    /// The stream's name; its category is the part before the first `-`
    stream: String,
    /// The event's type
    #[arg(value_name = "TYPE")]
    kind: String,
    /// Any JSON value
    #[arg(id = "DATA", allow_negative_numbers = true)]
    data: String,
    /// any, none, exists, or the stream's last revision
    #[arg(long, value_name = "E", default_value = "any")]
    expect: Expect,
    /// Makes the append safe to repeat
    #[arg(long)]
    id: Option<String>,
    /// When it happened, in UTC unless it gives an offset [default: now]
    #[arg(long, value_name = "T")]
    time: Option<String>,
    /// Any JSON value
    #[arg(long, value_name = "JSON")]
    metadata: Option<String>,
}

impl Append {
    pub fn run(self, store: &Store, out: &mut Output) -> Result<()> {
        let data: Json = self.data.parse().context("DATA is not JSON")?;
        let mut event = NewEvent::new(self.kind, data);
        event.id = self.id;
        event.time = self.time.as_deref().map(parse_time).transpose()?;
        event.metadata =
            self.metadata.map(|json| json.parse()).transpose().context("--metadata is not JSON")?;
        let receipt = store.append(&self.stream, self.expect, &[event])?;
        let (stream, position, revision) = (self.stream, receipt.position, receipt.revision);
        out.report(
            &receipt,
            format_args!("Revision {revision} of {stream}, at position {position}."),
        )
    }
}

/// Read a stream, or the whole log
#[derive(Args)]
#[command(after_help = "Example: foldhost read --category cart --backwards --limit 10")]
pub struct Read {
    /// The stream [default: the whole log]
    stream: Option<String>,
    /// Only streams of this category
    #[arg(long, value_name = "C")]
    category: Option<String>,
    /// Only events of this type
    #[arg(long = "type", value_name = "T")]
    kind: Option<String>,
    /// Start at this revision of the stream, or this position of the log
    #[arg(long, value_name = "N")]
    from: Option<u64>,
    /// Newest first
    #[arg(long)]
    backwards: bool,
    /// Stop after this many events
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Keep printing events as they are appended
    #[arg(long, conflicts_with = "backwards")]
    follow: bool,
}

impl Read {
    pub fn run(self, store: &Store, out: &mut Output) -> Result<()> {
        let Self { stream, category, kind, from, backwards, limit, follow } = self;
        let mut read = foldhost::Read { stream, category, kind, from, backwards };
        let mut left = limit.unwrap_or(usize::MAX);
        loop {
            match store.read(&read) {
                Ok(mut events) => {
                    for event in events.by_ref().take(left) {
                        print_event(&event?, out)?;
                        left -= 1;
                    }
                    read.from = Some(events.resume_from());
                }
                Err(error) if follow && error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error.into()),
            }
            if !follow || left == 0 {
                return out.or_say("No events.");
            }
            out.flush()?;
            std::thread::sleep(FOLLOW_POLL);
        }
    }
}

pub fn print_event(event: &Event, out: &mut Output) -> Result<()> {
    out.row(
        event,
        ["position", "stream", "revision", "type", "time", "data"],
        [&event.position, &event.stream, &event.revision, &event.kind, &event.time, &event.data],
    )
}

pub fn export(store: &Store, out: &mut Output) -> Result<()> {
    store.read(&foldhost::Read::default())?.try_for_each(|event| out.json_line(&event?))
}

/// List streams
#[derive(Args)]
pub struct Streams {
    /// Only names that start with this
    #[arg(long, value_name = "P", default_value = "", hide_default_value = true)]
    prefix: String,
}

impl Streams {
    pub fn run(self, store: &Store, out: &mut Output) -> Result<()> {
        for stream in store.streams(&self.prefix) {
            let stream = stream?;
            out.row(
                &stream,
                ["stream", "events", "revision"],
                [&stream.name, &stream.events, &stream.revision],
            )?;
        }
        out.or_say("No streams.")
    }
}
