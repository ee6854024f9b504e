//! Events and results in bounded pages, each with the cursor of the next.

use std::fmt::{self, Display};
use std::ops::ControlFlow;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::{AsOf, PAGE_BYTES, Store, bad_cursor, numbers};
use crate::guest::DEEPEST_STATE;
use crate::inputs::Read;
use crate::model::{
    Conflict, Error, ErrorKind, Event, Freshness, Json, Position, Query, Result, json,
};
use crate::results::{After, Entry};

/// How many revisions or stretches of the log one page looks at, so that dead links cannot hold it up.
const PAGE_STEPS: usize = 20_000;
const CURSOR_VALUE_BYTES: usize = 2048;
const FOLLOWED_EVENTS: usize = 2000;
const FOLLOWER_WAIT: Duration = Duration::from_secs(5);

/// Where a read of events carries on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bookmark {
    /// A revision or a position, and how many of the events there have been given.
    place: u64,
    given: u64,
    /// The log's end when the read began. None once it has got there, and follows by arrival.
    head: Option<u64>,
}

impl Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.place, self.given)?;
        self.head.map_or(Ok(()), |head| write!(f, ".{head}"))
    }
}

impl FromStr for Bookmark {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match numbers(text)?[..] {
            [place, given] if place > 0 => Ok(Self { place, given, head: None }),
            [place, given, head] => Ok(Self { place, given, head: Some(head) }),
            _ => Err(bad_cursor()),
        }
    }
}

pub(crate) struct EventPage {
    /// Each with the bookmark that follows it.
    pub events: Vec<(Event, Bookmark)>,
    /// At the end, this is where to follow from.
    pub next: Bookmark,
    pub has_more: bool,
}

/// Reads the history, and then what arrives.
pub(crate) struct EventFollower {
    read: Read,
    bookmark: Option<Bookmark>,
}

impl EventFollower {
    pub fn new(read: Read, bookmark: Option<Bookmark>) -> Result<Self> {
        if read.backwards || matches!(read.freshness, Freshness::At(..)) {
            return Err(Error::input(
                "a read that follows cannot go backwards, or be as of an earlier position",
            ));
        }
        Ok(Self { read, bookmark })
    }
}

/// The last result of a page.
#[derive(Clone, Serialize, Deserialize)]
struct ResultCursor {
    version: u64,
    key: String,
    /// What it was sorted by; or, if that is too long for a URL, its digest.
    value: Option<Json>,
    digest: Option<String>,
}

fn digest(value: &Json) -> String {
    blake3::hash(value.as_str().as_bytes()).to_hex().to_string()
}

pub(crate) struct ResultPage {
    pub results: Vec<Entry>,
    pub next: Option<String>,
    pub as_of: AsOf,
}

pub(super) fn size(event: &Event) -> usize {
    let link = event.link.as_ref().map(|link| link.stream.as_str());
    let optional = [event.id.as_deref(), event.metadata.as_ref().map(Json::as_str), link];
    [&event.stream, &event.kind, event.data.as_str()]
        .into_iter()
        .chain(optional.into_iter().flatten())
        .map(str::len)
        .sum()
}

impl Store {
    /// Up to `limit` events. A later page ends where the first did, and waits for nothing.
    pub(crate) fn event_page(
        &self,
        read: &Read,
        bookmark: Option<Bookmark>,
        limit: usize,
    ) -> Result<EventPage> {
        let (mut read, end) = (read.clone(), self.log.head()?.0);
        match bookmark {
            // It is from another log, or another kind of read.
            Some(Bookmark { place, head, .. })
                if head > Some(end)
                    || (place > end + 1 && (head.is_none() || read.stream.is_none())) =>
            {
                return Err(bad_cursor());
            }
            Some(Bookmark { place, head: Some(head), .. }) => {
                (read.from, read.freshness) =
                    (Some(place), Freshness::At(Position(head), Freshness::USUAL_WAIT));
            }
            Some(Bookmark { place, .. }) => read.after = Some(Position(place - 1)),
            None => {}
        }
        let mut events = self.read(&read)?;
        let head = events.head().0;
        let starts_early = events.go_by_arrival(bookmark.map(|it| it.place))? && bookmark.is_none();
        let is_before_start = |event: &Event| {
            let revision = event.link.as_ref().map_or(event.revision, |link| link.revision).0;
            read.from
                .is_some_and(|from| if read.backwards { revision > from } else { revision < from })
        };
        let mut next =
            Bookmark { place: u64::MAX, given: 0, head: read.after.is_none().then_some(head) };
        let (mut page, mut bytes, mut steps) = (Vec::new(), 0, PAGE_STEPS);
        while let Some((place, event)) = events.next_within(&mut steps)? {
            let at =
                Bookmark { place, given: if place == next.place { next.given } else { 0 }, ..next };
            if page.len() == limit || bytes > PAGE_BYTES {
                return Ok(EventPage { events: page, next: at, has_more: true });
            }
            next = Bookmark { given: at.given + 1, ..at };
            let is_seen =
                bookmark.is_some_and(|seen| seen.place == place && next.given <= seen.given);
            if !(is_seen || starts_early && is_before_start(&event)) {
                bytes += size(&event);
                page.push((event, next));
            }
        }
        Ok(match events.unread() {
            Some(place) => EventPage {
                events: page,
                next: Bookmark { place, given: 0, ..next },
                has_more: true,
            },
            None => {
                // A projection whose links are read can fall back, when it is rebuilt.
                let place = head.max(read.after.unwrap_or_default().0) + 1;
                let given = bookmark
                    .filter(|it| it.head.is_none() && it.place == place)
                    .map_or(0, |it| it.given);
                EventPage {
                    events: page,
                    next: Bookmark { place, given, head: None },
                    has_more: false,
                }
            }
        })
    }

    /// The follower's next page. Only its first fails for a projection's sake.
    pub(crate) fn next_events(
        &self,
        EventFollower { read, bookmark }: &mut EventFollower,
    ) -> Result<EventPage> {
        // A projection's links arrive at their input's position, so none may be passed before it has been folded.
        let head = self.log.head()?;
        let is_first = matches!(read.freshness, Freshness::Wait(_));
        if is_first || read.selection()?.names_sources() {
            let freshness = if is_first { read.freshness } else { Freshness::Wait(FOLLOWER_WAIT) };
            match (self.wait_for_read(&Read { freshness, ..read.clone() }), *bookmark) {
                (Err(error), _) if is_first || error.kind() != ErrorKind::Projection => {
                    return Err(error);
                }
                (Err(Error::Behind { .. }), Some(next)) => {
                    return Ok(EventPage { events: Vec::new(), next, has_more: false });
                }
                _ => {}
            }
        }
        read.freshness = Freshness::At(head, Freshness::USUAL_WAIT);
        let mut page = match self.event_page(read, *bookmark, FOLLOWED_EVENTS) {
            // The stream may yet come.
            Err(Error::NotFound(_)) => EventPage {
                events: Vec::new(),
                next: Bookmark { place: 1, given: 0, head: None },
                has_more: true,
            },
            page => page?,
        };
        // More may have been emitted, or have arrived while the history was read.
        page.has_more |= is_first || bookmark.is_some_and(|it| it.head.is_some());
        *bookmark = Some(page.next);
        Ok(page)
    }

    /// Up to `query.limit` results. Pages are of one version, though not of one moment.
    pub(crate) fn result_page(
        &self,
        name: &str,
        query: &Query,
        freshness: Freshness,
        cursor: Option<&str>,
    ) -> Result<ResultPage> {
        let decoded = |text| {
            let cursor: ResultCursor =
                serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
            let is_deep = |value: &Json| json::is_deeper(value.as_str(), DEEPEST_STATE);
            (!cursor.value.as_ref().is_some_and(is_deep)).then_some(cursor)
        };
        let cursor: Option<ResultCursor> =
            cursor.map(|it| decoded(it).ok_or_else(bad_cursor)).transpose()?;
        let (limit, unlimited) = (
            query.limit.unwrap_or(u64::MAX),
            Query { limit: query.limit.map(|it| it + 1), ..query.clone() },
        );
        let ((results, next), as_of) = self.read_results(name, freshness, |snapshot| {
            let version = snapshot.build.version;
            let sorted_by = |state: &Json| {
                query.order_by.as_ref().map_or(Ok(None), |field| snapshot.field(state, field))
            };
            let mut cursor = cursor.clone();
            if let Some(cursor) = &mut cursor {
                if cursor.digest.is_some() {
                    cursor.value =
                        snapshot.state(&cursor.key)?.as_ref().map_or(Ok(None), sorted_by)?;
                }
                let is_same =
                    cursor.digest.is_none() || cursor.digest == cursor.value.as_ref().map(digest);
                if cursor.version != version || !is_same {
                    return Err(Conflict::Cursor { name: name.into() }.into());
                }
            }
            let after = cursor.as_ref().map(|it| After { key: &it.key, value: it.value.as_ref() });
            let (mut results, mut bytes, mut has_more) = (Vec::<Entry>::new(), 0, false);
            snapshot.entries(&unlimited, after, |entry| {
                has_more = results.len() as u64 == limit || bytes > PAGE_BYTES;
                if has_more {
                    return ControlFlow::Break(());
                }
                bytes += entry.key.len() + entry.state.as_str().len();
                results.push(entry);
                ControlFlow::Continue(())
            })?;
            let Some(last) = results.last().filter(|_| has_more) else {
                return Ok((results, None));
            };
            let mut value = sorted_by(&last.state)?;
            let digest =
                value.take_if(|it| it.as_str().len() > CURSOR_VALUE_BYTES).as_ref().map(digest);
            let next = ResultCursor { version, key: last.key.clone(), value, digest };
            let next = serde_json::to_vec(&next).map_err(Error::damaged)?;
            Ok((results, Some(BASE64_URL_SAFE_NO_PAD.encode(next))))
        })?;
        Ok(ResultPage { results, next, as_of })
    }
}
