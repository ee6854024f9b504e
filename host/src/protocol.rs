//! What goes over HTTP that is not one of the library's own types. The server and the client share it.

use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use utoipa::{IntoParams, ToSchema};

use crate::files::Lock;
use crate::import::{Csv, DecimalMark, Import, Imported, Mapping};
use crate::inputs::Read;
use crate::model::{
    Append, Error, ErrorKind, Event, Expect, Fault, Freshness, NewEvent, Position, Query, Receipt,
    Result, Stream,
};
use crate::results::Entry;
use crate::store::{AsOf, Deploy, Status};
use crate::tenants::{Scope, Token};

pub(crate) const EVENT_STREAM: &str = "text/event-stream";
pub(crate) const NDJSON: &str = "application/x-ndjson";
/// With NDJSON, the moment that the results are from, as JSON.
pub(crate) const AS_OF_HEADER: &str = "foldhost-as-of";

/// In the data folder: held by a running server, which keeps its loopback URL in the next.
pub(crate) const SERVER_LOCK: &str = "server.lock";
pub(crate) const SERVER_URL: &str = "server.url";
pub(crate) const ADMIN_TOKEN: &str = "admin.token";

pub(crate) fn admin_token(data: &Path) -> Result<String> {
    let file = data.join(ADMIN_TOKEN);
    std::fs::read_to_string(&file).map_err(|error| Error::file(&file, error))
}

/// For work on the files that no server may see half of.
pub(crate) fn keep_servers_out(data: &Path) -> Result<Lock> {
    Lock::if_free(&data.join(SERVER_LOCK))?.ok_or_else(|| {
        let data = data.display();
        Error::Input(format!(
            "a server is running on {data}; stop it, or name another folder with --data"
        ))
    })
}

/// The URL of the server that holds the data folder, if one does.
pub(crate) fn running_server(data: &Path) -> Result<Option<String>> {
    let Ok(url) = std::fs::read_to_string(data.join(SERVER_URL)) else { return Ok(None) };
    Ok(Lock::is_held(&data.join(SERVER_LOCK))?.then(|| url.trim().into()))
}

/// ring has no post-quantum key exchange, but the provider that has takes minutes longer to build.
#[expect(deprecated)]
pub(crate) fn cryptography() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

/// An error, as in RFC 9457.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Problem {
    /// Always `about:blank`.
    #[serde(rename = "type")]
    pub uri: String,
    pub title: String,
    pub status: u16,
    /// The cause, and what to do about it.
    pub detail: String,
    pub kind: ErrorKind,
    /// Where a projection has stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Box<Fault>>,
}

/// The query parameters of every read that can wait.
#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Waiting {
    /// Answer at once with whatever has been folded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    stale: bool,
    /// How many seconds to wait. The default is 30.
    #[param(minimum = 0)]
    timeout: Option<f64>,
    /// Answer as of this earlier position.
    at: Option<u64>,
}

impl From<Freshness> for Waiting {
    fn from(freshness: Freshness) -> Self {
        match freshness {
            Freshness::Stale => Self { stale: true, ..Self::default() },
            Freshness::Wait(time) => Self { timeout: Some(time.as_secs_f64()), ..Self::default() },
            Freshness::At(at, time) => Self { at: Some(at.0), ..Freshness::Wait(time).into() },
        }
    }
}

impl Waiting {
    pub fn freshness(&self) -> Result<Freshness> {
        let time = self.timeout.map_or(Ok(Freshness::USUAL_WAIT), Duration::try_from_secs_f64);
        let time =
            time.map_err(|_| Error::input("`timeout` must be a number of seconds, from 0"))?;
        match (self.stale, self.at) {
            (true, Some(_)) => Err(Error::input("`stale` and `at` cannot go together")),
            (true, None) => Ok(Freshness::Stale),
            (false, Some(at)) => Ok(Freshness::At(Position(at), time)),
            (false, None) => Ok(Freshness::Wait(time)),
        }
    }
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Paging {
    /// The most to give in this page: 1,000 by default, and at most 10,000. A page can have fewer though more follow.
    #[param(minimum = 1)]
    pub limit: Option<u64>,
    /// The `next` of the page before, whose other parameters must be given again.
    pub cursor: Option<String>,
}

impl Paging {
    pub const MOST: u64 = 10_000;

    pub fn limit(&self) -> Result<usize> {
        match self.limit.unwrap_or(1000) {
            0 => Err(Error::input("`limit` must be at least 1")),
            limit => Ok(limit.min(Self::MOST) as usize),
        }
    }
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct ReadParams {
    /// Only streams of this category.
    category: Option<String>,
    /// Only events of this type.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Where to start: a revision of the stream, or a position of the log.
    from: Option<u64>,
    /// Newest first.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    backwards: bool,
    /// Give links themselves.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    raw: bool,
    /// Only what has arrived after this position, in order of arrival.
    after: Option<u64>,
}

impl From<&Read> for ReadParams {
    fn from(read: &Read) -> Self {
        let Read { category, kind, from, backwards, raw, after, .. } = read.clone();
        Self { category, kind, from, backwards, raw, after: after.map(|it| it.0) }
    }
}

impl ReadParams {
    pub fn read(self, stream: Option<String>, freshness: Freshness) -> Read {
        let Self { category, kind, from, backwards, raw, after } = self;
        Read { stream, category, kind, from, backwards, raw, after: after.map(Position), freshness }
    }
}

#[derive(Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Prefix {
    /// Only names or keys that start with this.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub prefix: String,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct QueryParams {
    /// Only keys that start with this.
    prefix: Option<String>,
    /// A filter such as `total_cents>=1000`. It may be repeated.
    #[serde(default, rename = "where")]
    filters: Vec<String>,
    /// Only states with all of these words.
    search: Option<String>,
    /// The field to sort by. The default is the key.
    order_by: Option<String>,
    /// Reverse the order.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    desc: bool,
}

impl From<&Query> for QueryParams {
    fn from(query: &Query) -> Self {
        Self {
            prefix: Some(query.prefix.clone()).filter(|prefix| !prefix.is_empty()),
            filters: query.filters.iter().map(ToString::to_string).collect(),
            search: query.search.clone(),
            order_by: query.order_by.as_ref().map(ToString::to_string),
            desc: query.descending,
        }
    }
}

impl QueryParams {
    pub fn query(self, limit: Option<u64>) -> Result<Query> {
        Ok(Query {
            prefix: self.prefix.unwrap_or_default(),
            filters: self.filters.iter().map(|filter| filter.parse()).collect::<Result<_>>()?,
            search: self.search,
            order_by: self.order_by.map(|field| field.parse()).transpose()?,
            descending: self.desc,
            limit,
        })
    }
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct DeleteParams {
    /// Only the event with this revision.
    pub revision: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct StreamParam {
    /// Only this stream. Unlike a path, this can name any, such as `..`.
    pub stream: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct InputParams {
    pub key: String,
    /// The `next` of the page before.
    pub before: Option<u64>,
    /// The most to give in this page: 100 by default, and at most 1,000.
    #[param(value_type = Option<u64>, minimum = 1)]
    limit: Option<NonZeroU64>,
}

impl InputParams {
    pub fn limit(&self) -> usize {
        self.limit.map_or(100, |limit| limit.get().min(1000) as usize)
    }
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct BackupParams {
    /// Only this tenant. It may be repeated.
    #[serde(default)]
    pub only: Vec<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum OnError {
    Skip,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum EmitFrom {
    Now,
}

#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct DeployParams {
    /// Pass over every event that faults.
    #[param(inline)]
    on_error: Option<OnError>,
    /// Emit nothing for the events that are in the log already.
    #[param(inline)]
    emit_from: Option<EmitFrom>,
    /// Only list the keys that would change.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    dry_run: bool,
    /// Answer once the module is stored, and build it in the background.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    no_wait: bool,
}

impl From<&Deploy> for DeployParams {
    fn from(&Deploy { emit_from_now, skip_faults, dry_run, no_wait }: &Deploy) -> Self {
        let (on_error, emit_from) =
            (skip_faults.then_some(OnError::Skip), emit_from_now.then_some(EmitFrom::Now));
        Self { on_error, emit_from, dry_run, no_wait }
    }
}

impl From<DeployParams> for Deploy {
    fn from(DeployParams { on_error, emit_from, dry_run, no_wait }: DeployParams) -> Self {
        Self {
            emit_from_now: emit_from.is_some(),
            skip_faults: on_error.is_some(),
            dry_run,
            no_wait,
        }
    }
}

/// The options of `foldhost import`.
#[derive(Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct ImportParams {
    /// What messages call the file.
    pub name: Option<String>,
    stream: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    time: Option<String>,
    id: Option<String>,
    root: Option<String>,
    timezone: Option<String>,
    time_format: Option<String>,
    encoding: Option<String>,
    #[param(value_type = Option<String>, min_length = 1, max_length = 1)]
    delimiter: Option<char>,
    header_line: Option<u64>,
    #[serde(default)]
    literal_quotes: bool,
    #[param(inline)]
    decimal_mark: Option<DecimalMark>,
    #[serde(default)]
    text: Vec<String>,
    #[serde(default)]
    dry_run: bool,
    #[serde(default)]
    again: bool,
}

impl ImportParams {
    pub fn new(name: &str, options: &Import) -> Self {
        let Import { mapping, root, timezone, time_format, encoding, csv, dry_run, again } =
            options.clone();
        let Csv { delimiter, header_line, literal_quotes, decimal_mark, text_columns: text } = csv;
        let (stream, kind, time, id) = mapping
            .map_or_else(Default::default, |it| (Some(it.stream), Some(it.kind), it.time, it.id));
        let name = Some(name.into());
        Self {
            name,
            stream,
            kind,
            time,
            id,
            root,
            timezone,
            time_format,
            encoding,
            delimiter,
            header_line,
            literal_quotes,
            decimal_mark,
            text,
            dry_run,
            again,
        }
    }

    pub fn options(self) -> Result<Import> {
        let mapping = match (self.stream, self.kind, self.time, self.id) {
            (Some(stream), Some(kind), time, id) => Some(Mapping { stream, kind, time, id }),
            (None, None, None, None) => None,
            _ => return Err(Error::input("to map rows, give both `stream` and `type`")),
        };
        let Self { root, timezone, time_format, encoding, dry_run, again, .. } = self;
        let Self {
            delimiter, header_line, literal_quotes, decimal_mark, text: text_columns, ..
        } = self;
        let csv = Csv { delimiter, header_line, literal_quotes, decimal_mark, text_columns };
        Ok(Import { mapping, root, timezone, time_format, encoding, csv, dry_run, again })
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct ImportAnswer {
    #[serde(flatten)]
    pub imported: Imported,
    /// The first few events, in a dry run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sample: Vec<Event>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StreamAppend {
    /// At least one.
    #[schema(min_items = 1)]
    pub events: Vec<NewEvent>,
    /// `any`, `none`, `exists`, or the stream's last revision.
    #[serde(default)]
    pub expect: Expect,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Appends {
    #[schema(min_items = 1)]
    pub streams: Vec<Append>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Receipts {
    /// The last event of each part.
    pub receipts: Vec<Receipt>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct EventPage {
    pub events: Vec<Event>,
    /// The cursor of the next page, or null at the end.
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct StreamPage {
    pub streams: Vec<Stream>,
    /// The cursor of the next page, or null at the end.
    pub next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ResultPage {
    pub results: Vec<Entry>,
    /// The cursor of the next page, or null at the end.
    pub next: Option<String>,
    #[serde(flatten)]
    pub as_of: AsOf,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Statuses {
    pub projections: Vec<Status>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Logs {
    pub text: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SqlRequest {
    /// One SELECT statement.
    pub sql: String,
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct SqlRows {
    #[schema(value_type = Vec<Object>)]
    pub rows: Vec<serde_json::Map<String, serde_json::Value>>,
    pub columns: Vec<String>,
    #[serde(flatten)]
    pub as_of: AsOf,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Named {
    pub name: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct TenantPage {
    pub tenants: Vec<Named>,
    /// The cursor of the next page, or null at the end.
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TokenRequest {
    /// Not needed for an admin's.
    pub tenant: Option<String>,
    #[schema(min_items = 1)]
    pub scopes: Vec<Scope>,
}

/// What signs a browser in.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Code {
    pub code: String,
}

impl Code {
    /// A browser sends no fragment, so the code is in no proxy's log.
    pub fn link(&self, url: &str, tenant: &str) -> String {
        let tenant = if tenant == "default" { String::new() } else { format!("&tenant={tenant}") };
        format!("{url}/#code={}{tenant}", self.code)
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Session {
    /// A bearer token, which lasts a week or until the server stops.
    pub token: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct TokenPage {
    pub tokens: Vec<Token>,
    /// The cursor of the next page, or null at the end.
    pub next: Option<String>,
}
