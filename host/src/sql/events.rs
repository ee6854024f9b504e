//! The table `events`, read through the log's own indexes.
//!
//! It has the rows and columns of the view in the events file, which always has to read the whole log.
//! SQLite checks every `=`, `<` and `>` again, so a plan only has to leave out nothing.

use std::borrow::Cow;
use std::ffi::{CStr, c_int};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rusqlite::types::ValueRef;
use rusqlite::vtab::{
    Context, Filters, IndexConstraintOp as Op, IndexInfo, Module, VTab, VTabConnection, VTabCursor,
};
use rusqlite::{Connection, ffi};

use crate::inputs::{Events, Read};
use crate::log::Log;
use crate::model::{Error, Event, Freshness, Json, Position};

pub(crate) const NAME: &str = "events";
const COLUMNS: &CStr =
    c"CREATE TABLE x (position INTEGER, stream, revision INTEGER, type, time, data, id, metadata)";
const POSITION: c_int = 0;
const STREAM: c_int = 1;
const TYPE: c_int = 3;

/// What a plan's arguments are, a letter each.
const AT: char = '=';
const FROM: char = '>';
const UP_TO: char = '<';
const OF_STREAM: char = 's';
const OF_TYPE: char = 't';

/// Returns what tells whether a query has named the table. An authorizer does not hear of every use.
pub(super) fn add_to(connection: &Connection, log: PathBuf) -> rusqlite::Result<Arc<AtomicBool>> {
    const MODULE: Module<Table> = Module::eponymous_only_module();
    let is_named = Arc::<AtomicBool>::default();
    connection.create_module(NAME, &MODULE, Some((log, is_named.clone()))).map(|()| is_named)
}

/// With a code that does not blame the query.
fn failure(error: Error) -> rusqlite::Error {
    let code =
        if matches!(error, Error::Damaged(_)) { ffi::SQLITE_CORRUPT } else { ffi::SQLITE_IOERR };
    rusqlite::Error::SqliteFailure(ffi::Error::new(code), Some(error.to_string()))
}

#[repr(C)]
struct Table {
    base: ffi::sqlite3_vtab,
    log: Log,
}

// SAFETY: only SQLite uses `base`, on whichever one thread has the connection.
unsafe impl Send for Table {}

// SAFETY: it is `repr(C)`, and starts with SQLite's own part.
unsafe impl VTab for Table {
    type Aux = (PathBuf, Arc<AtomicBool>);
    type Cursor<'a> = Rows<'a>;

    fn connect(
        _: &mut VTabConnection,
        given: Option<&Self::Aux>,
        _: &str,
        _: &str,
        _: &str,
        _: &[&str],
    ) -> rusqlite::Result<(Cow<'static, CStr>, Self)> {
        let (path, is_named) = given.expect("`add_to` gives them");
        is_named.store(true, Relaxed);
        let log = Log::frozen(path.clone());
        Ok((COLUMNS.into(), Self { base: Default::default(), log }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> rusqlite::Result<bool> {
        let constraints = info.constraints().map(|it| (it.is_usable(), it.column(), it.operator()));
        let (mut plan, mut rows) = (String::new(), 1e7_f64);
        for (nth, constraint) in constraints.collect::<Vec<_>>().into_iter().enumerate() {
            // An `IN` would come without its subquery's collation and affinity.
            let is_exact = info.collation(nth)?.eq_ignore_ascii_case("binary")
                && !info.is_in_constraint(nth)?;
            let (true, column, operator) = constraint else { continue };
            let (letter, share) = match (column, operator) {
                (POSITION, Op::SQLITE_INDEX_CONSTRAINT_EQ) => (AT, 1e-7),
                (POSITION, Op::SQLITE_INDEX_CONSTRAINT_GE | Op::SQLITE_INDEX_CONSTRAINT_GT) => {
                    (FROM, 0.25)
                }
                (POSITION, Op::SQLITE_INDEX_CONSTRAINT_LE | Op::SQLITE_INDEX_CONSTRAINT_LT) => {
                    (UP_TO, 0.25)
                }
                (STREAM, Op::SQLITE_INDEX_CONSTRAINT_EQ) if is_exact => (OF_STREAM, 1e-5),
                (TYPE, Op::SQLITE_INDEX_CONSTRAINT_EQ) if is_exact => (OF_TYPE, 0.5),
                _ => continue,
            };
            plan.push(letter);
            info.constraint_usage(nth).set_argv_index(plan.len() as c_int);
            rows = (rows * share).max(1.0);
        }
        let order = info.order_bys().next().filter(|first| first.column() == POSITION);
        let backwards =
            order.map(|it| it.is_order_by_desc()).filter(|_| info.num_of_order_by() == 1);
        info.set_order_by_consumed(backwards.is_some());
        info.set_idx_num((backwards == Some(true)).into());
        info.set_estimated_rows(rows as i64);
        info.set_estimated_cost(10.0 * rows);
        info.set_idx_str(&plan).map(|()| true)
    }

    fn open(&self) -> rusqlite::Result<Rows<'_>> {
        let (log, head) = (&self.log, self.log.head().map_err(failure)?.0);
        Ok(Rows { base: Default::default(), log, head, events: None, first: 0, event: None })
    }
}

#[repr(C)]
struct Rows<'a> {
    base: ffi::sqlite3_vtab_cursor,
    log: &'a Log,
    head: u64,
    events: Option<Events<'a>>,
    /// A read backwards ends before this position.
    first: u64,
    event: Option<Event>,
}

impl Rows<'_> {
    fn event(&self) -> &Event {
        self.event.as_ref().expect("SQLite asks only before the end")
    }
}

// SAFETY: it is `repr(C)`, and starts with SQLite's own part.
unsafe impl VTabCursor for Rows<'_> {
    fn filter(
        &mut self,
        backwards: c_int,
        plan: Option<&CStr>,
        arguments: &Filters<'_>,
    ) -> rusqlite::Result<()> {
        let mut read = Read { raw: true, backwards: backwards != 0, ..Read::default() };
        let (mut first, mut last) = (1, self.head);
        for (&letter, value) in plan.unwrap_or_default().to_bytes().iter().zip(arguments.iter()) {
            match (letter.into(), value) {
                (_, ValueRef::Null) => last = 0,
                (letter @ (AT | FROM | UP_TO), ValueRef::Integer(position)) => {
                    let position = position.max(0).cast_unsigned();
                    first = if letter == UP_TO { first } else { first.max(position) };
                    last = if letter == FROM { last } else { last.min(position) };
                }
                (OF_STREAM, ValueRef::Text(name)) => {
                    read.stream = Some(String::from_utf8_lossy(name).into())
                }
                (OF_TYPE, ValueRef::Text(name)) => {
                    read.kind = Some(String::from_utf8_lossy(name).into())
                }
                // It is for SQLite to say what another kind of value is equal to.
                _ => {}
            }
        }
        read.stream.take_if(|_| first == last);
        read.from = read.stream.is_none().then_some(if read.backwards { last } else { first });
        read.freshness = Freshness::At(Position(last), Freshness::USUAL_WAIT);
        self.first = if read.backwards { first } else { 0 };
        self.events = match (first <= last).then(|| Events::new(self.log, &read, [].into())) {
            None | Some(Err(Error::NotFound(_))) => None,
            Some(events) => Some(events.map_err(failure)?),
        };
        self.next()
    }

    fn next(&mut self) -> rusqlite::Result<()> {
        let next = self.events.as_mut().and_then(Iterator::next).transpose().map_err(failure)?;
        self.event = next.filter(|event| event.position.0 >= self.first);
        Ok(())
    }

    fn eof(&self) -> bool {
        self.event.is_none()
    }

    fn column(&self, context: &mut Context, column: c_int) -> rusqlite::Result<()> {
        let event = self.event();
        match column {
            POSITION => context.set_result(event.position.0),
            STREAM => context.set_result(&event.stream),
            2 => context.set_result(event.revision.0),
            TYPE => context.set_result(&event.kind),
            4 => context.set_result(format!("{:.6}", event.time)),
            5 => context.set_result(event.data.as_str()),
            6 => context.set_result(&event.id),
            _ => context.set_result(event.metadata.as_ref().map(Json::as_str)),
        }
    }

    fn rowid(&self) -> rusqlite::Result<i64> {
        Ok(self.event().position.0.cast_signed())
    }
}
