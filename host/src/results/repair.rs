//! What a delete asks of the results file: new states for some keys, and no trace of the old ones.

use foldhash::HashSet;
use rusqlite::Connection;

use super::links::Links;
use super::{Build, Change, Results, fields};
use crate::model::Result;

/// Bounds the memory of a graft.
const GRAFT_BYTES: usize = 16 << 20;

/// How many of the log's deletions have got how far.
pub(crate) struct Erasure {
    /// The results file has been written anew since they were repaired.
    pub vacuumed: u64,
    /// Both WALs have been emptied since, too.
    pub erased: u64,
}

/// A fault's message and what a fold has printed can both quote events.
pub(super) fn forget_words(connection: &Connection, build: &mut Build) -> Result<()> {
    connection.execute("UPDATE _builds SET halt = NULL WHERE id = ?", [build.id])?;
    connection.execute("DELETE FROM _output WHERE build = ?", [build.id])?;
    build.halt = None;
    Ok(())
}

pub(super) fn set_deletions(
    connection: &Connection,
    build: &mut Build,
    deletions: u64,
) -> Result<()> {
    connection.execute("UPDATE _builds SET deletions = ? WHERE id = ?", (deletions, build.id))?;
    build.deletions = deletions;
    Ok(())
}

impl Results {
    /// Notes that the states are right after so many deletions. `has_seen` any of the deleted events.
    pub fn note_repair(&self, build: &mut Build, deletions: u64, has_seen: bool) -> Result<()> {
        self.database.write(|connection| {
            if has_seen {
                forget_words(connection, build)?;
            }
            set_deletions(connection, build, deletions)
        })
    }

    /// Gives `keys` the states, inputs and links that they have in `patch`, a build in `aside` at the same
    /// position. They lost no input before `from`.
    pub fn graft(
        &self,
        build: &mut Build,
        (aside, patch): (&Self, &Build),
        keys: &HashSet<String>,
        from: u64,
    ) -> Result<()> {
        let (stored, patched, aside) =
            (build.tables(), patch.tables(), aside.database.connection()?);
        let mut sorted: Vec<_> = keys.iter().collect();
        sorted.sort_unstable();
        self.database.write(|connection| {
            connection
                .execute("UPDATE _builds SET commits = commits + 1 WHERE id = ?", [build.id])?;
            let (mut changes, mut bytes) = (Vec::new(), 0);
            for key in sorted {
                let (state, mut inputs) = (patched.state(&aside, key)?.flatten(), Vec::new());
                patched.read_inputs(&aside, key, |stamp| inputs.push(stamp))?;
                inputs.sort_unstable();
                inputs.dedup();
                stored.forget_inputs(connection, key)?;
                bytes += key.len()
                    + state.as_ref().map_or(0, String::len)
                    + size_of_val(inputs.as_slice());
                changes.push(Change {
                    key: key.into(),
                    state: state.map(Into::into),
                    inputs,
                    late: false,
                });
                if bytes > GRAFT_BYTES {
                    stored.write(connection, &std::mem::take(&mut changes))?;
                    bytes = 0;
                }
            }
            stored.write(connection, &changes)?;
            let links = Links { connection, build: build.id };
            if links.graft(Links { connection: &aside, build: patch.id }, keys, from)? {
                connection
                    .execute("UPDATE _builds SET relinks = relinks + 1 WHERE id = ?", [build.id])?;
                build.relinks += 1;
            }
            forget_words(connection, build)?;
            set_deletions(connection, build, patch.deletions)
        })
    }

    pub fn erasure(&self) -> Result<Erasure> {
        let connection = self.database.connection()?;
        let mut statement = connection.prepare_cached("SELECT vacuumed, erased FROM _identity")?;
        Ok(statement
            .query_row([], |row| Ok(Erasure { vacuumed: row.get(0)?, erased: row.get(1)? }))?)
    }

    /// Clears the file of all but its rows, once every build is repaired for `deletions`.
    ///
    /// `secure_delete` would not do: it misses the copies that a B-tree leaves when it moves rows, and would
    /// make every rebuild write the old results over with zeros.
    pub fn vacuum(&self, deletions: u64) -> Result<()> {
        self.database.write(|connection| {
            let purge =
                |build: &Build| fields::purge(connection, &build.tables().states, &build.fields()?);
            Build::select(connection, "TRUE", [])?.iter().try_for_each(purge)
        })?;
        self.database.vacuum()?;
        let sql = "UPDATE _identity SET vacuumed = ?";
        self.database.write(|connection| Ok(connection.execute(sql, [deletions]).map(drop)?))
    }

    /// Empties the WAL, and notes that `deletions` have left every file. False if something was in the way.
    pub fn finish_erasure(&self, deletions: u64) -> Result<bool> {
        let is_empty = self.database.empty_wal()?;
        if is_empty {
            let sql = "UPDATE _identity SET erased = ?";
            self.database.write(|connection| Ok(connection.execute(sql, [deletions])?))?;
        }
        Ok(is_empty)
    }
}
