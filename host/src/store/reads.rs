//! Reading results.

use std::ops::ControlFlow;

use serde::Serialize;

use super::Store;
use super::refold::{Wanted, read_at};
use super::serving::is_build_of;
use super::waits::Wait;
use crate::fold::has_passed;
use crate::model::{Error, Freshness, Json, Position, Query, Result, Selection};
use crate::results::{Entry, Snapshot};
use crate::sql::{self, Runner, SqlRow};

/// The moment that results are from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct AsOf {
    /// They are the fold of the log up to here.
    pub position: Position,
    /// The log went further when the read began, or a delete or another projection has yet to change them.
    pub stale: bool,
}

/// One key's result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Answer {
    /// The key.
    pub key: String,
    /// Its state, if it has one.
    pub state: Option<Json>,
    /// The moment that it is from.
    #[serde(flatten)]
    pub as_of: AsOf,
}

impl Answer {
    pub(crate) fn or_not_found(self, name: &str) -> Result<Self> {
        let (key, position) = (&self.key, self.as_of.position);
        match self.state {
            Some(_) => Ok(self),
            None => {
                Err(Error::NotFound(format!("{name} has no key {key:?} as of position {position}")))
            }
        }
    }
}

/// What an SQL query gives beside its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SqlAnswer {
    /// The columns' names.
    pub columns: Vec<String>,
    /// Every view that it read went at least this far.
    pub as_of: AsOf,
}

impl Store {
    /// Reads one key's state.
    pub fn get(&self, name: &str, key: &str, freshness: Freshness) -> Result<Answer> {
        let (state, as_of) = self.retrying(|| {
            self.read_wanted(name, Wanted::Key(key), freshness, |snapshot| snapshot.state(key))
        })?;
        Ok(Answer { key: key.into(), state, as_of })
    }

    /// Calls `each` for the results that the query picks, all from one moment.
    ///
    /// The results file's WAL cannot shrink until this returns, so `each` should not dawdle.
    pub fn query(
        &self,
        name: &str,
        query: &Query,
        freshness: Freshness,
        mut each: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<AsOf> {
        self.retrying_unless_given(|has_given| {
            let mut each = |entry| {
                *has_given = true;
                each(entry)
            };
            let read = |snapshot: &Snapshot<'_>| snapshot.entries(query, None, &mut each);
            Ok(self.read_wanted(name, Wanted::Query, freshness, read)?.1)
        })
    }

    /// Runs one `SELECT` over the view `events` and a view for each projection, and calls `each` for its rows.
    ///
    /// It waits for the projections that it reads, and for those that may emit into `events`. It has no limit on time or memory.
    pub fn sql(
        &self,
        sql: &str,
        freshness: Freshness,
        mut each: impl FnMut(SqlRow<'_>) -> ControlFlow<()>,
    ) -> Result<SqlAnswer> {
        let open = || sql::Reader::open(self.results.path(), self.log.path());
        self.sql_on(open, sql, freshness, &mut each)
    }

    /// As [`Store::sql`], in a child process and within the tenant's limits.
    pub(crate) fn limited_sql(
        &self,
        sql: &str,
        freshness: Freshness,
        each: &mut dyn FnMut(SqlRow<'_>) -> ControlFlow<()>,
    ) -> Result<SqlAnswer> {
        let (results, events, limits) = (self.results.path(), self.log.path(), self.limits()?);
        // A WAL starts anew only when nobody reads it, which queries that overlap would never allow.
        for database in [self.log.database(), self.results.database()] {
            if database.has_long_wal() {
                let _gap = self.queries.write();
                _ = database.empty_wal();
            }
        }
        let _running = self.queries.read();
        let no_helper = || Error::Storage("there is no helper to run SQL".into());
        let open = || {
            Ok(sql::Limited {
                helper: self.helper(&limits).ok_or_else(no_helper)?,
                results,
                events,
            })
        };
        self.sql_on(open, sql, freshness, each)
    }

    fn sql_on<R: Runner>(
        &self,
        open: impl Fn() -> Result<R>,
        sql: &str,
        freshness: Freshness,
        each: &mut dyn FnMut(SqlRow<'_>) -> ControlFlow<()>,
    ) -> Result<SqlAnswer> {
        self.retrying_unless_given(|has_given| {
            self.try_sql(&open, sql, freshness, &mut |row| {
                *has_given = true;
                each(row)
            })
        })
    }

    fn try_sql<R: Runner>(
        &self,
        open: impl FnOnce() -> Result<R>,
        sql: &str,
        freshness: Freshness,
        each: &mut dyn FnMut(SqlRow<'_>) -> ControlFlow<()>,
    ) -> Result<SqlAnswer> {
        if let Freshness::At(..) = freshness {
            return Err(Error::input("SQL cannot be run as of an earlier position"));
        }
        let (target, wait) = (self.log.head()?, Wait::of(freshness));
        let names = self.projections()?;
        for name in &names {
            // A view is missing once its results are lost, and out of date after a crash in a takeover.
            let version = self.log.live_version(name)?;
            if !self
                .results
                .builds(name)?
                .iter()
                .any(|build| build.serving && is_build_of(build, &version))
            {
                let _folding = self.seize(name)?;
                self.serving_build(name)?;
            }
        }
        let reader = open()?;
        let mut as_of = AsOf { position: target, stale: false };
        let views = reader.views(sql)?;
        if let Some(wait) = wait {
            if views.contains(sql::EVENTS) {
                self.wait_for_feeders("", &Selection::default(), wait)?;
            }
            self.finish_deletes(self.log.moment()?, wait.deadline);
        }
        for name in names.iter().filter(|name| views.contains(&name.to_ascii_lowercase())) {
            let AsOf { position, stale } = self.read_stored(name, wait, |_| Ok(()))?.1;
            as_of = AsOf { position: position.min(as_of.position), stale: stale || as_of.stale };
        }
        Ok(SqlAnswer { columns: reader.run(sql, each)?, as_of })
    }

    /// Waits as a read would.
    pub(crate) fn wait_for(&self, name: &str, freshness: Freshness) -> Result<()> {
        self.read_results(name, freshness, |_| Ok(())).map(drop)
    }

    /// The end of what the projection has printed to standard output and error.
    pub fn logs(&self, name: &str) -> Result<String> {
        Ok(self.read_results(name, Freshness::Stale, |snapshot| snapshot.printed())?.0)
    }

    pub(super) fn read_results<T: Default>(
        &self,
        name: &str,
        freshness: Freshness,
        mut read: impl FnMut(&Snapshot<'_>) -> Result<T>,
    ) -> Result<(T, AsOf)> {
        self.retrying(|| self.read_wanted(name, Wanted::Query, freshness, &mut read))
    }

    fn read_wanted<T: Default>(
        &self,
        name: &str,
        wanted: Wanted<'_>,
        freshness: Freshness,
        read: impl FnMut(&Snapshot<'_>) -> Result<T>,
    ) -> Result<(T, AsOf)> {
        match (freshness, Wait::of(freshness)) {
            (Freshness::At(position, _), Some(wait)) => Ok((
                read_at(self, name, (position, wanted), wait, read)?,
                AsOf { position, stale: false },
            )),
            (_, wait) => self.read_stored(name, wait, read),
        }
    }

    /// Reads the serving build, once it has reached the log's present end if there is time to wait.
    fn read_stored<T: Default>(
        &self,
        name: &str,
        wait: Option<Wait>,
        mut read: impl FnMut(&Snapshot<'_>) -> Result<T>,
    ) -> Result<(T, AsOf)> {
        let began = self.log.moment()?;
        let is_unsettled = wait.is_none() && !self.is_settled(name, began)?;
        loop {
            let wanted = wait.map(|wait| self.wait_for_results(name, began, wait)).transpose()?;
            let mut position = Position(0);
            let found = self.results.snapshot(name, |snapshot| {
                let Some(snapshot) = snapshot else { return Ok(None) };
                position = snapshot.build.position;
                wanted.is_none_or(|id| id == snapshot.build.id).then(|| read(&snapshot)).transpose()
            })?;
            let Some(wait) = wait.filter(|_| found.is_none()) else {
                let stale = is_unsettled || position < began.head;
                return Ok((found.unwrap_or_default(), AsOf { position, stale }));
            };
            // Another build has taken its place.
            if self.settled.lock().remove(name).is_none() && has_passed(wait.deadline) {
                return Err(Error::Behind { name: name.into(), position, target: began.head });
            }
        }
    }
}
