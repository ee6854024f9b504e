//! A pair of tables: states, and for a time-ordered fold the inputs of each key.

use rusqlite::{Connection, OptionalExtension};
use serde::de::IgnoredAny;

use super::changes::{Change, Changes, Stamp};
use crate::database::text;
use crate::model::{Error, Result};
use crate::scattered;

/// Keeps rows small, as a table without rowids needs.
const STAMPS_PER_ROW: usize = 64;
/// A statement's own cost is more than that of a row appended in key order.
const STATES_PER_STATEMENT: usize = 64;
const STATES_AT_ONCE: usize = 16 * STATES_PER_STATEMENT;

pub(super) const CHANGES: [(&str, &str, &str); 3] = [
    ("INSERT", "new", ""),
    ("UPDATE", "new", "WHEN old.state != new.state"),
    ("DELETE", "old", ""),
];

fn steps(packed: &[u8]) -> Result<Vec<(i64, i64)>> {
    postcard::from_bytes(packed).map_err(Error::damaged)
}

pub(super) struct Tables {
    pub states: String,
    pub inputs: String,
    /// Staged tables lie over a build's, so they record a removal as a null state.
    staged: bool,
}

impl Tables {
    pub fn of_build(id: u64) -> Self {
        Self { states: format!("_states_{id}"), inputs: format!("_inputs_{id}"), staged: false }
    }

    /// Where a build is folded into, if readers see only a field of each state.
    pub fn wholes_of_build(id: u64) -> Self {
        Self { states: format!("_wholes_{id}"), ..Self::of_build(id) }
    }

    pub fn staged() -> Self {
        Self { states: "temp._states".into(), inputs: "temp._inputs".into(), staged: true }
    }

    pub fn create(&self, connection: &Connection) -> Result<()> {
        let Self { states, inputs, .. } = self;
        // `stamps` is a list of varint differences, and `time` and `position` are its last stamp.
        Ok(connection.execute_batch(&format!(
            "CREATE TABLE {states} (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, state TEXT);
             CREATE TABLE IF NOT EXISTS {inputs} (
                 key TEXT NOT NULL, time INTEGER NOT NULL, position INTEGER NOT NULL, stamps BLOB NOT NULL,
                 PRIMARY KEY (key, time, position)
             ) WITHOUT ROWID;"
        ))?)
    }

    pub fn drop(&self, connection: &Connection) -> Result<()> {
        let Self { states, inputs, .. } = self;
        Ok(connection.execute_batch(&format!(
            "DROP TABLE IF EXISTS {states}; DROP TABLE IF EXISTS {inputs};"
        ))?)
    }

    /// Reads every row.
    pub fn check(&self, connection: &Connection) -> Result<()> {
        let mut states = connection.prepare(&format!("SELECT key, state FROM {}", self.states))?;
        let mut rows = states.query([])?;
        while let Some(row) = rows.next()? {
            text(row, 0)?;
            serde_json::from_str::<IgnoredAny>(text(row, 1)?).map_err(Error::damaged)?;
        }
        let mut inputs = connection.prepare(&format!("SELECT stamps FROM {}", self.inputs))?;
        let mut rows = inputs.query_map([], |row| row.get::<_, Vec<u8>>(0))?;
        rows.try_for_each(|packed| steps(&packed?).map(drop))
    }

    /// Has triggers whose names start with `name` run `statements` for each key whose state changes.
    pub fn on_change(
        &self,
        connection: &Connection,
        name: &str,
        statements: impl Fn(&str) -> String,
    ) -> Result<()> {
        for (change, row, when) in CHANGES {
            connection.execute_batch(&format!(
                "CREATE TRIGGER {name}_{change} AFTER {change} ON {} {when} BEGIN {} END",
                self.states,
                statements(&format!("{row}.key"))
            ))?;
        }
        Ok(())
    }

    /// Has triggers keep `shown` at the part of each state that lies at `path`, unless that is null.
    pub fn show(&self, connection: &Connection, shown: &Self, path: &str) -> Result<()> {
        let (wholes, shown) = (&self.states, &shown.states);
        self.on_change(connection, wholes, |key| {
            let part = format!("FROM {wholes} WHERE key = {key} AND state -> {path} != 'null'");
            format!(
                "DELETE FROM {shown} WHERE key = {key} AND NOT EXISTS (SELECT 1 {part});
                 INSERT INTO {shown} (key, state) SELECT key, state -> {path} {part}
                     ON CONFLICT (key) DO UPDATE SET state = excluded.state;"
            )
        })
    }

    /// At least as many as there are states.
    pub fn rows(&self, connection: &Connection) -> Result<u64> {
        let sql = format!("SELECT coalesce(max(id), 0) FROM {}", self.states);
        Ok(connection.prepare_cached(&sql)?.query_row([], |row| row.get(0))?)
    }

    /// The key's row, if it has one.
    pub fn state(&self, connection: &Connection, key: &str) -> Result<Option<Option<String>>> {
        let sql = format!("SELECT state FROM {} WHERE key = ?", self.states);
        Ok(connection.prepare_cached(&sql)?.query_row([key], |row| row.get(0)).optional()?)
    }

    pub fn latest_time(&self, connection: &Connection, key: &str) -> Result<Option<i64>> {
        let sql = format!("SELECT max(time) FROM {} WHERE key = ?", self.inputs);
        Ok(connection.prepare_cached(&sql)?.query_row([key], |row| row.get(0))?)
    }

    pub fn read_inputs(
        &self,
        connection: &Connection,
        key: &str,
        mut each: impl FnMut(Stamp),
    ) -> Result<()> {
        let mut statement = connection
            .prepare_cached(&format!("SELECT stamps FROM {} WHERE key = ?", self.inputs))?;
        for packed in statement.query_map([key], |row| row.get::<_, Vec<u8>>(0))? {
            let mut stamp: Stamp = (0, 0);
            for (time, position) in steps(&packed?)? {
                stamp = (stamp.0.wrapping_add(time), stamp.1.wrapping_add_signed(position));
                each(stamp);
            }
        }
        Ok(())
    }

    pub fn forget_inputs(&self, connection: &Connection, key: &str) -> Result<()> {
        connection
            .prepare_cached(&format!("DELETE FROM {} WHERE key = ?", self.inputs))?
            .execute([key])?;
        Ok(())
    }

    pub fn write(&self, connection: &Connection, changes: &[Changes]) -> Result<()> {
        let mut rows = Vec::new();
        for change in Changes::merged(changes) {
            if self.staged || change.state.is_some() {
                rows.push(change);
            } else {
                let sql = format!("DELETE FROM {} WHERE key = ?", self.states);
                connection.prepare_cached(&sql)?.execute([change.key])?;
            }
            if rows.len() == STATES_AT_ONCE {
                self.write_states(connection, &rows, STATES_PER_STATEMENT)?;
                rows.clear();
            }
        }
        let (full, rest) = rows.split_at(rows.len() - rows.len() % STATES_PER_STATEMENT);
        self.write_states(connection, full, STATES_PER_STATEMENT)?;
        self.write_states(connection, rest, 1)?;
        match changes.iter().any(Changes::has_inputs) {
            true => self.write_inputs(connection, changes),
            false => Ok(()),
        }
    }

    fn write_states(
        &self,
        connection: &Connection,
        changes: &[Change<'_>],
        at_once: usize,
    ) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        // OR FAIL spares SQLite a statement journal. Any error rolls the transaction back.
        let mut statement = connection.prepare_cached(&format!(
            "INSERT OR FAIL INTO {} (key, state) VALUES {}
             ON CONFLICT (key) DO UPDATE SET state = excluded.state",
            self.states,
            vec!["(?, ?)"; at_once].join(","),
        ))?;
        for rows in changes.chunks(at_once) {
            let states = rows.iter().filter_map(|row| row.state);
            scattered::warm(states.map(|state| scattered::lines::<3>(state.as_bytes())));
            let values = rows.iter().flat_map(|row| [Some(row.key), row.state]);
            statement.execute(rusqlite::params_from_iter(values))?;
        }
        Ok(())
    }

    fn write_inputs(&self, connection: &Connection, changes: &[Changes]) -> Result<()> {
        let mut statement = connection
            .prepare_cached(&format!("REPLACE INTO {} VALUES (?, ?, ?, ?)", self.inputs))?;
        let mut steps = Vec::new();
        for change in Changes::merged(changes) {
            for stamps in change.inputs.chunks(STAMPS_PER_ROW) {
                let mut last: Stamp = (0, 0);
                steps.clear();
                for &stamp in stamps {
                    steps.push((stamp.0 - last.0, stamp.1.wrapping_sub(last.1).cast_signed()));
                    last = stamp;
                }
                let packed = postcard::to_stdvec(&steps).expect("numbers always encode");
                statement.execute((change.key, last.0, last.1, packed))?;
            }
        }
        Ok(())
    }

    /// Applies all that `staged` holds.
    pub fn take_in(&self, connection: &Connection, staged: &Self) -> Result<()> {
        let (Self { states, inputs, .. }, new_states, new_inputs) =
            (self, &staged.states, &staged.inputs);
        Ok(connection.execute_batch(&format!(
            "DELETE FROM {states} WHERE key IN (SELECT key FROM {new_states} WHERE state IS NULL);
             INSERT OR FAIL INTO {states} (key, state)
                 SELECT key, state FROM {new_states} WHERE state IS NOT NULL ORDER BY key
                 ON CONFLICT (key) DO UPDATE SET state = excluded.state;
             REPLACE INTO {inputs} SELECT * FROM {new_inputs};"
        ))?)
    }
}
