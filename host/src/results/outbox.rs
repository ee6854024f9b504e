//! Emitted events wait here, committed with their states, until their build serves and the log has them.

use rusqlite::Connection;

use super::{Build, Results, vanished};
use crate::model::{Emit, Output, Result};

pub(super) fn add(connection: &Connection, build: &Build, outputs: &[Output]) -> Result<()> {
    let mut statement =
        connection.prepare_cached("INSERT INTO _emits VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for Output { arrival, stream, emit, .. } in outputs {
        if let Some(Emit { source, kind, time, metadata, data }) = emit.as_deref() {
            statement.execute((
                build.id,
                arrival,
                source,
                stream.as_str(),
                kind,
                time,
                metadata,
                data,
            ))?;
        }
    }
    Ok(())
}

impl Results {
    pub fn has_emits(&self, build: &Build) -> Result<bool> {
        let sql = "SELECT 1 FROM _emits WHERE build = ?";
        Ok(self.database.connection()?.prepare_cached(sql)?.exists([build.id])?)
    }

    /// Calls `each` for the waiting events in order, with their inputs' arrivals and their streams.
    pub fn emits(
        &self,
        build: &Build,
        mut each: impl FnMut(u64, &str, &Emit) -> Result<()>,
    ) -> Result<()> {
        let connection = self.database.connection()?.hold()?;
        // Otherwise the outbox of a file that has been reset would pass for an empty one.
        if Build::select(&connection, "id = ?", [build.id])?.is_empty() {
            return Err(vanished(build));
        }
        let mut statement = connection.prepare_cached(
            "SELECT arrival, stream, source, type, time, metadata, data FROM _emits WHERE build = ? ORDER BY id",
        )?;
        for row in statement.query_map([build.id], |row| row.try_into())? {
            let (arrival, stream, source, kind, time, metadata, data): (_, String, _, _, _, _, _) =
                row?;
            each(arrival, &stream, &Emit { source, kind, time, metadata, data })?;
        }
        Ok(())
    }

    pub fn clear_emits(&self, build: &Build) -> Result<()> {
        self.database.write(|connection| {
            connection.prepare_cached("DELETE FROM _emits WHERE build = ?")?.execute([build.id])?;
            Ok(())
        })
    }
}
