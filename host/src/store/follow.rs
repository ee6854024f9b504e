//! Following results: a snapshot and then changes, a page at a time.

use std::fmt::{self, Display};
use std::str::FromStr;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::{PAGE_BYTES, Store};
use crate::model::{Error, Freshness, Json, Query, Result};
use crate::results::{Changed, Snapshot};

/// How many keys one page looks at.
const PAGE_KEYS: usize = 2000;
/// Past this much, a follower forgets which keys it has been given.
const REMEMBERED_BYTES: usize = 4 << 20;

/// What a follower of results is told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Update {
    /// Forget every key: a new snapshot follows.
    Reset,
    /// A key's latest state.
    Changed(KeyState),
}

impl Serialize for Update {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Reset => serializer.collect_map([("reset", true)]),
            Self::Changed(changed) => changed.serialize(serializer),
        }
    }
}

/// A key's latest state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct KeyState {
    /// The key.
    pub key: String,
    /// None if it has been removed, or no longer matches.
    pub state: Option<Json>,
}

/// How far a follower has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    token: u64,
    /// The last place when the snapshot began. No key that was gone by then is news.
    start: u64,
    place: u64,
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.token, self.start, self.place)
    }
}

impl FromStr for Place {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match super::numbers(text)?[..] {
            [token, start, place] => Ok(Self { token, start, place }),
            _ => Err(super::bad_cursor()),
        }
    }
}

pub(crate) struct Follower {
    name: String,
    query: Query,
    place: Option<Place>,
    /// Under a filter, the keys that it has. If that is not known, it hears of every key that does not match.
    has: Option<HashSet<String>>,
    has_bytes: usize,
}

impl Follower {
    /// Waits for the snapshot to be as fresh as is asked.
    pub fn new(
        store: &Store,
        name: &str,
        query: Query,
        freshness: Freshness,
        place: Option<Place>,
    ) -> Result<Self> {
        if let Freshness::At(..) = freshness {
            return Err(Error::input("results as of an earlier position cannot be followed"));
        }
        if query.order_by.is_some() || query.descending {
            return Err(Error::input(
                "results are followed in the order of their changes, and cannot be sorted",
            ));
        }
        store.wait_for(name, freshness)?;
        Ok(Self { name: name.into(), query, place, has: None, has_bytes: 0 })
    }

    /// Whether the follower is to hear of the change.
    fn hears(&mut self, start: u64, Changed { place, key, state }: &Changed) -> bool {
        self.has.take_if(|_| self.has_bytes > REMEMBERED_BYTES);
        match (&mut self.has, state) {
            (Some(has), Some(_)) => {
                self.has_bytes += if has.insert(key.clone()) { key.len() + 32 } else { 0 };
                true
            }
            (Some(has), None) => has.remove(key),
            (None, Some(_)) => true,
            (None, None) => *place > start && key.starts_with(&self.query.prefix),
        }
    }

    /// None if the build does not yet keep its order of changes.
    fn page(&mut self, snapshot: &Snapshot<'_>) -> Result<Option<Updates>> {
        let Some(order) = snapshot.order()? else { return Ok(None) };
        let mut updates = Vec::new();
        let mut at = match self.place {
            Some(at) if at.token == order.token && at.place <= order.last => at,
            before => {
                let at = Place { token: order.token, start: order.last, place: 0 };
                updates.extend(before.map(|_| (Update::Reset, at)));
                let is_filtered = !self.query.filters.is_empty() || self.query.search.is_some();
                (self.has, self.has_bytes) = (is_filtered.then(HashSet::default), 0);
                at
            }
        };
        let (mut keys, mut bytes) = (0, 0);
        snapshot.changes(&self.query.clone(), at.place, |changed| {
            (at.place, keys) = (changed.place, keys + 1);
            if self.hears(at.start, &changed) {
                let Changed { key, state, .. } = changed;
                bytes += key.len() + state.as_ref().map_or(0, |state| state.as_str().len());
                updates.push((Update::Changed(KeyState { key, state }), at));
            }
            keys < PAGE_KEYS && bytes < PAGE_BYTES
        })?;
        self.place = Some(at);
        Ok(Some(Updates { updates, has_more: keys == PAGE_KEYS || bytes >= PAGE_BYTES }))
    }
}

#[derive(Default)]
pub(crate) struct Updates {
    /// Each with the place from which to carry on after it.
    pub updates: Vec<(Update, Place)>,
    pub has_more: bool,
}

impl Store {
    /// The follower's next page of what has been folded.
    pub(crate) fn updates(&self, follower: &mut Follower) -> Result<Updates> {
        self.retrying(|| self.next_updates(follower))
    }

    fn next_updates(&self, follower: &mut Follower) -> Result<Updates> {
        let name = &follower.name.clone();
        loop {
            let page = self
                .results
                .snapshot(name, |snapshot| snapshot.map(|it| follower.page(&it)).transpose())?;
            match page {
                Some(Some(page)) => return Ok(page),
                Some(None) => self.results.start_following(name)?,
                None => return self.log.live_version(name).map(|_| Updates::default()),
            }
        }
    }
}
