//! What a delete asks of the results file: new states for some keys, and no trace of the old ones.

use foldhash::HashSet;
use rusqlite::Connection;

use super::links::Links;
use super::{Build, Change, Changes, Results, fields, followed};
use crate::model::Result;

/// Bounds the memory of a graft.
const GRAFT_BYTES: usize = 16 << 20;

fn erased(connection: &Connection) -> Result<u64> {
    let mut statement =
        connection.prepare_cached("SELECT coalesce(max(erased), 0) FROM _identity")?;
    Ok(statement.query_row([], |row| row.get(0))?)
}

/// Runs `drop`, which frees whole builds. Writing over those would slow a rebuild by a tenth, so a tenant
/// that has never deleted anything leaves them to its first erasure.
pub(super) fn freeing(connection: &Connection, drop: impl FnOnce() -> Result<()>) -> Result<()> {
    if erased(connection)? > 0 {
        return drop();
    }
    connection.execute("UPDATE _identity SET leftovers = leftovers + 1", [])?;
    connection.pragma_update(None, "secure_delete", false)?;
    let dropped = drop();
    connection.pragma_update(None, "secure_delete", true)?;
    dropped
}

/// Forgets what can quote an event though no state has it: a fault, what was printed, and old search terms.
pub(super) fn forget_words(connection: &Connection, build: &mut Build) -> Result<()> {
    connection.execute("UPDATE _builds SET halt = NULL WHERE id = ?", [build.id])?;
    connection.execute("DELETE FROM _output WHERE build = ?", [build.id])?;
    build.halt = None;
    fields::purge(connection, &build.tables().states, &build.fields()?)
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
                // A graft leaves these, since its keys are streams' names, and those stay anyway.
                followed::forget_removed(connection, build)?;
            }
            set_deletions(connection, build, deletions)
        })
    }

    /// The most that a row of the build's links takes to read, from the position `from` on.
    pub fn most_link_row_bytes(&self, build: &Build, from: u64) -> Result<u64> {
        Links { connection: &*self.database.connection()?, build: build.id }.most_row_bytes(from)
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
            (build.folded_tables()?, patch.folded_tables()?, aside.database.connection()?);
        let mut sorted: Vec<_> = keys.iter().collect();
        sorted.sort_unstable();
        self.database.write(|connection| {
            connection
                .execute("UPDATE _builds SET commits = commits + 1 WHERE id = ?", [build.id])?;
            let (mut changes, mut bytes) = (Changes::default(), 0);
            for key in sorted {
                let (state, mut inputs) = (patched.state(&aside, key)?.flatten(), Vec::new());
                patched.read_inputs(&aside, key, |stamp| inputs.push(stamp))?;
                inputs.sort_unstable();
                inputs.dedup();
                stored.forget_inputs(connection, key)?;
                bytes += key.len()
                    + state.as_ref().map_or(0, String::len)
                    + size_of_val(inputs.as_slice());
                changes.push(Change { key, state: state.as_deref(), inputs: &inputs, late: false });
                if bytes > GRAFT_BYTES {
                    stored.write(connection, &[std::mem::take(&mut changes)])?;
                    bytes = 0;
                }
            }
            stored.write(connection, &[changes])?;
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

    /// How many of the log's deletions have left every file.
    pub fn erased(&self) -> Result<u64> {
        erased(&*self.database.connection()?)
    }

    /// Writes the file anew, if its free space can hold old rows.
    pub fn clear_leftovers(&self) -> Result<()> {
        let sql = "SELECT leftovers FROM _identity";
        let leftovers: u64 = self.database.connection()?.query_row(sql, [], |row| row.get(0))?;
        if leftovers > 0 {
            self.database.vacuum()?;
            let sql = "UPDATE _identity SET leftovers = leftovers - ?";
            self.database.write(|connection| Ok(connection.execute(sql, [leftovers])?))?;
        }
        Ok(())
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
