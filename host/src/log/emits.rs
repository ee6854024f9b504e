//! Writes emitted events exactly once: they commit together with how far their input has been handled.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::catalog::{self, Role, VersionId};
use super::command::Command;
use super::{Log, Writer};
use crate::database::{Size, Turn};
use crate::model::{Emit, Position, Result};
use crate::wire;

const THE_LOG: &str = "";
const ANY_SOURCE: &str = "*";

/// How far a projection's input has been handled, by where it came from.
///
/// A projection's links can appear at positions that their reader passed long ago, and are new input
/// all the same. So each projection that makes them is counted apart from the log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Handled(BTreeMap<String, u64>);

impl Handled {
    /// Everything up to `position`, from the log and from the links of `linkers`.
    pub fn up_to(position: Position, linkers: impl IntoIterator<Item = String>) -> Self {
        Self(linkers.into_iter().chain([THE_LOG.into()]).map(|it| (it, position.0)).collect())
    }

    /// Everything up to `position`, wherever it comes from.
    pub fn all_up_to(position: Position) -> Self {
        Self([(ANY_SOURCE.into(), position.0)].into())
    }

    pub fn add(&mut self, linker: String, position: Position) {
        self.0.insert(linker, position.0);
    }

    pub fn covers(&self, source: &str, arrival: u64) -> bool {
        [source, ANY_SOURCE].iter().any(|&source| self.0.get(source) >= Some(&arrival))
    }

    fn covers_all(&self, other: &Self) -> bool {
        other.0.iter().all(|(source, &position)| position == 0 || self.covers(source, position))
    }

    fn load(connection: &Connection, name: &str) -> Result<Self> {
        let mut statement = connection
            .prepare_cached("SELECT source, position FROM handled WHERE projection = ?")?;
        let rows = statement.query_map([name], |row| row.try_into())?;
        Ok(Self(rows.collect::<Result<_, _>>()?))
    }

    pub(super) fn save(&self, connection: &Connection, name: &str) -> Result<()> {
        let mut statement = connection.prepare_cached(
            "INSERT INTO handled VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET position = max(position, ?3)",
        )?;
        for (source, position) in &self.0 {
            statement.execute((name, source, position))?;
        }
        Ok(())
    }
}

/// Takes an emitted event, with its stream and the arrival of its input.
pub(crate) type EachEmit<'a> = dyn FnMut(u64, &str, &Emit) -> Result<()> + 'a;

/// What an [`EachEmit`] takes, as a line of a command's body.
pub(super) type Sent = (u64, String, Emit);

impl Log {
    pub fn handled(&self, name: &str) -> Result<Handled> {
        Handled::load(&*self.database.connection()?, name)
    }

    /// Whether an event that was emitted after `position` has ended a stored link's wait.
    pub fn has_emits_awaited(&self, position: Position) -> Result<bool> {
        let connection = self.database.connection()?;
        let mut statement = connection.prepare_cached(
            "SELECT 1 FROM links WHERE arrival > position AND arrival > ?
             AND EXISTS (SELECT 1 FROM emitters WHERE emitters.stream = to_stream)",
        )?;
        Ok(statement.exists([position.0])?)
    }

    /// Writes those of `emits` whose input is new, and notes that all of `handled` now is not.
    ///
    /// Returns how many it wrote. The emits must all be for input within `handled`. A version that is no longer
    /// live writes and notes nothing, and so leaves that input to its successor.
    pub fn emit(
        &self,
        name: &str,
        version: VersionId,
        handled: &Handled,
        emits: impl FnOnce(&mut EachEmit<'_>) -> Result<()>,
    ) -> Result<u64> {
        let before = self.handled(name)?;
        if before.covers_all(handled) {
            return Ok(0);
        } else if !self.is_shared() {
            return self.emit_now(Turn::Alone, name, version, handled, emits);
        }
        let mut body = self.database.new_body();
        emits(&mut |arrival, stream, emit| match before.covers(&emit.source, arrival) {
            true => Ok(()),
            false => body.add_line(&(arrival, stream, emit)),
        })?;
        self.propose(&Command::Emit { name: name.into(), version, handled: handled.clone() }, body)
    }

    pub(super) fn emit_now(
        &self,
        turn: Turn<'_>,
        name: &str,
        version: VersionId,
        handled: &Handled,
        emits: impl FnOnce(&mut EachEmit<'_>) -> Result<()>,
    ) -> Result<u64> {
        // Each event has its own time.
        self.write(turn, Timestamp::UNIX_EPOCH, Size::Small, |writer| {
            let connection = writer.connection();
            if !catalog::is(connection, version, Role::Live)? {
                return Ok(0);
            }
            let before = Handled::load(connection, name)?;
            emits(&mut |arrival, stream, emit| match before.covers(&emit.source, arrival) {
                true => Ok(()),
                false => write(writer, name, stream, emit),
            })?;
            handled.save(connection, name)?;
            let added = writer.added_positions();
            if !added.is_empty() {
                connection.prepare_cached("INSERT INTO emitted VALUES (?, ?, ?)")?.execute((
                    name,
                    added.end(),
                    added.start(),
                ))?;
            }
            Ok(writer.added())
        })
    }
}

fn write(writer: &mut Writer<'_>, name: &str, stream: &str, emit: &Emit) -> Result<()> {
    let Emit { kind, time, data, metadata, .. } = emit;
    let event = wire::Event { stream, kind, time: *time, data, metadata, ..wire::Event::default() };
    if writer.place_emitted(event)? {
        let sql = "INSERT INTO emitters VALUES (?1, ?2)
                   ON CONFLICT DO UPDATE SET projection = ?2 WHERE projection != ?2";
        if writer.connection().prepare_cached(sql)?.execute([stream, name])? > 0 {
            super::end_epoch(writer.connection())?;
        }
    }
    Ok(())
}

/// The stretches that the projection has emitted, of those that touch `within`.
pub(crate) fn emitted_by(
    connection: &Connection,
    name: &str,
    within: &RangeInclusive<u64>,
) -> Result<Vec<RangeInclusive<u64>>> {
    let mut statement = connection.prepare_cached(
        "SELECT first, last FROM emitted WHERE projection = ? AND last >= ? ORDER BY last",
    )?;
    let mut stretches = Vec::new();
    for row in statement.query_map((name, within.start()), |row| row.try_into())? {
        let (first, last): (u64, u64) = row?;
        if first > *within.end() {
            break;
        }
        stretches.push(first..=last);
    }
    Ok(stretches)
}
