//! `append`, `link`, `delete`, `read`, `export` and `streams`.

use anyhow::{Context, Result, ensure};
use clap::Args;
use foldhost::{Api, Event, Expect, Json, NewEvent, Revision, Stream, parse_time};

use super::output::{Output, counted, following, printing};
use super::waiting::Waiting;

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
    #[command(flatten)]
    terms: Terms,
    /// When it happened, in UTC unless it gives an offset [default: now]
    #[arg(long, value_name = "T")]
    time: Option<String>,
    /// Any JSON value
    #[arg(long, value_name = "JSON")]
    metadata: Option<String>,
}

impl Append {
    pub fn run(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        let data: Json = self.data.parse().context("DATA is not JSON")?;
        let mut event = NewEvent::new(self.kind, data);
        event.time = self.time.as_deref().map(parse_time).transpose()?;
        event.metadata =
            self.metadata.map(|json| json.parse()).transpose().context("--metadata is not JSON")?;
        self.terms.append(api, &self.stream, event, out)
    }
}

#[derive(Args)]
struct Terms {
    /// any, none, exists, or the stream's last revision
    #[arg(long, value_name = "E", default_value = "any")]
    expect: Expect,
    /// Makes the append safe to repeat
    #[arg(long)]
    id: Option<String>,
}

impl Terms {
    fn append(
        self,
        api: &dyn Api,
        stream: &str,
        mut event: NewEvent,
        out: &mut Output,
    ) -> Result<()> {
        event.id = self.id;
        let part =
            foldhost::Append { stream: stream.into(), expect: self.expect, events: vec![event] };
        let receipt = *api.append_all(&[part])?.first().context("the append got no receipt")?;
        let (position, revision) = (receipt.position, receipt.revision);
        out.report(
            &receipt,
            format_args!("Revision {revision} of {stream}, at position {position}."),
        )
    }
}

/// Append a link to an event, which need not have been written yet
#[derive(Args)]
#[command(after_help = "Example: foldhost link favourites 19@cart-1")]
pub struct Link {
    /// The stream that gets the link
    stream: String,
    /// The event's revision and stream
    #[arg(value_name = "REV@TARGET")]
    target: String,
    #[command(flatten)]
    terms: Terms,
}

impl Link {
    pub fn run(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        let link = NewEvent::new("$>", serde_json::Value::from(self.target));
        self.terms.append(api, &self.stream, link, out)
    }
}

/// Delete a stream or one of its events, for good
#[derive(Args)]
#[command(after_help = "Example: foldhost delete cart-1 --revision 3")]
pub struct Delete {
    /// The stream
    stream: String,
    /// Only the event with this revision
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
}

impl Delete {
    pub fn run(self, api: &dyn Api, yes: bool, out: &mut Output) -> Result<()> {
        let Self { stream, revision } = self;
        let question = match revision {
            Some(revision) => format!("Delete revision {revision} of {stream} for good?"),
            None => format!("Delete all of {stream} for good?"),
        };
        ensure!(yes || out.confirm(question)?, "nothing was deleted");
        let deleted = api.delete(&stream, revision.map(Revision))?;
        let events = counted(deleted.events, "event");
        out.report(&deleted, format_args!("Deleted {events}. Results repair themselves."))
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
    /// Show links themselves, and not the events that they lead to
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    waiting: Waiting,
}

impl Read {
    pub fn run(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        let Self { stream, category, kind, from, backwards, limit, follow, raw, waiting } = self;
        let freshness = waiting.freshness(None);
        let read =
            foldhost::Read { stream, category, kind, from, backwards, raw, after: None, freshness };
        if follow {
            return following(limit.unwrap_or(usize::MAX) as u64, out, print_event, |each| {
                api.follow_events(&read, each)
            });
        }
        printing(
            |event| print_event(&event, out),
            |each| api.read(&read, limit.unwrap_or(usize::MAX), each),
        )?;
        out.or_say("No events.")
    }
}

pub fn print_event(event: &Event, out: &mut Output) -> Result<()> {
    let stream = match &event.link {
        Some(link) => format!("{} (via {}@{})", event.stream, link.revision, link.stream),
        None => event.stream.clone(),
    };
    out.row(
        event,
        ["position", "stream", "revision", "type", "time", "data"],
        [&event.position, &stream, &event.revision, &event.kind, &event.time, &event.data],
    )
}

pub fn export(api: &dyn Api, out: &mut Output) -> Result<()> {
    printing(|line: String| out.line(&line), |each| api.export(each))
}

/// List streams
#[derive(Args)]
#[command(after_help = "Example: foldhost streams --prefix cart-")]
pub struct Streams {
    /// Only names that start with this
    #[arg(long, value_name = "P", default_value = "", hide_default_value = true)]
    prefix: String,
    #[command(flatten)]
    waiting: Waiting,
}

impl Streams {
    pub fn run(self, api: &dyn Api, out: &mut Output) -> Result<()> {
        let print = |it: Stream| {
            out.row(&it, ["stream", "events", "revision"], [&it.name, &it.events, &it.revision])
        };
        printing(print, |each| api.streams(&self.prefix, self.waiting.freshness(None), each))?;
        out.or_say("No streams.")
    }
}
