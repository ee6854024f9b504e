//! The results file: states and their checkpoints. Losing it costs only a rebuild.

mod draft;
mod fields;
mod select;
mod snapshot;
mod tables;

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Params};
use serde::{Deserialize, Serialize};

pub(crate) use self::draft::{Draft, Recalled};
pub use self::snapshot::Entry;
pub(crate) use self::snapshot::Snapshot;
use self::tables::Tables;
pub(crate) use self::tables::{Change, Stamp};
use crate::database::{Database, Format};
use crate::model::{Error, Fault, Fields, Position, Result};

static FORMAT: Format = Format {
    application_id: i32::from_be_bytes(*b"FHre"),
    version: 1,
    schema: include_str!("schema.sql"),
    pragmas: "PRAGMA synchronous = NORMAL;",
};

/// One folding of one version of a projection.
#[derive(Clone, Debug)]
pub(crate) struct Build {
    id: u64,
    pub name: String,
    pub version: u64,
    pub module: String,
    /// As JSON, which only some reads need.
    fields: String,
    pub serving: bool,
    /// The states are the fold of the log up to here.
    pub position: Position,
    /// How many events up to `position` were skipped.
    pub skipped: usize,
    pub halt: Option<Halt>,
}

/// A fault, and what it was met with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Halt {
    pub fault: Fault,
    /// The log's last position.
    pub head: Position,
    pub limits: Vec<u64>,
    /// Later events may get the fold past it.
    pub is_curable: bool,
}

impl Build {
    pub fn fault(&self) -> Option<&Fault> {
        self.halt.as_ref().map(|halt| &halt.fault)
    }

    fn fields(&self) -> Result<Fields> {
        serde_json::from_str(&self.fields).map_err(Error::damaged)
    }

    fn tables(&self) -> Tables {
        Tables::of_build(self.id)
    }

    fn select(connection: &Connection, condition: &str, params: impl Params) -> Result<Vec<Self>> {
        let mut statement = connection.prepare_cached(&format!(
            "SELECT id, name, version, module, serving, position, skipped, halt, fields
             FROM _builds WHERE {condition}"
        ))?;
        let rows = statement.query_and_then(params, |row| {
            let halt: Option<String> = row.get(7)?;
            Ok(Self {
                id: row.get(0)?,
                name: row.get(1)?,
                version: row.get(2)?,
                module: row.get(3)?,
                fields: row.get(8)?,
                serving: row.get(4)?,
                position: Position(row.get(5)?),
                skipped: row.get(6)?,
                halt: halt
                    .map(|json| serde_json::from_str(&json))
                    .transpose()
                    .map_err(Error::damaged)?,
            })
        })?;
        rows.collect()
    }
}

fn drop_builds(connection: &Connection, condition: &str, params: impl Params) -> Result<()> {
    for build in Build::select(connection, condition, params)? {
        if build.serving {
            connection
                .execute(&format!("DROP VIEW IF EXISTS {}", fields::quoted(&build.name)), [])?;
        }
        build.tables().drop(connection)?;
        fields::drop(connection, &build.tables().states)?;
        connection.execute("DELETE FROM _builds WHERE id = ?", [build.id])?;
        connection.execute("DELETE FROM _output WHERE build = ?", [build.id])?;
    }
    Ok(())
}

pub(crate) struct Results {
    database: Database,
}

impl Results {
    pub fn open(path: PathBuf, creation_lock: &Path) -> Result<Self> {
        Ok(Self { database: Database::open(path, &FORMAT, creation_lock)? })
    }

    /// Results that are gone once this is dropped.
    pub fn temporary() -> Result<Self> {
        Ok(Self { database: Database::temporary(&FORMAT)? })
    }

    pub fn path(&self) -> &Path {
        self.database.path()
    }

    /// Drops everything if it came from another log, or from events that this log does not have.
    pub fn match_log(&self, identity: &str, head: impl Fn() -> Result<Position>) -> Result<()> {
        let matches = |connection: &Connection| -> Result<bool> {
            let (same_log, furthest): (bool, u64) = connection.query_row(
                "SELECT EXISTS (SELECT 1 FROM _identity WHERE log = ?),
                        (SELECT coalesce(max(max(position, coalesce(halt ->> 'head', 0))), 0) FROM _builds)",
                [identity],
                |row| row.try_into(),
            )?;
            // The head is read second, so a fold under way cannot look as if it were ahead.
            Ok(same_log && furthest <= head()?.0)
        };
        if self.database.read(matches)? {
            return Ok(());
        }
        self.database.write(|connection| {
            if !matches(connection)? {
                drop_builds(connection, "TRUE", [])?;
                connection
                    .execute("REPLACE INTO _identity (rowid, log) VALUES (1, ?)", [identity])?;
            }
            Ok(())
        })
    }

    pub fn builds(&self, name: &str) -> Result<Vec<Build>> {
        Build::select(&*self.database.connection()?, "name = ?", [name])
    }

    /// Starts an empty build that nobody reads yet.
    pub fn start(&self, name: &str, version: u64, module: &str, fields: &Fields) -> Result<Build> {
        self.database.write(|connection| {
            connection.execute(
                "INSERT INTO _builds (name, version, module, fields) VALUES (?, ?, ?, ?)",
                (name, version, module, serde_json::json!(fields).to_string()),
            )?;
            let build =
                Build::select(connection, "id = ?", [connection.last_insert_rowid()])?.remove(0);
            build.tables().create(connection)?;
            fields::create(connection, &build.tables().states, fields)?;
            Ok(build)
        })
    }

    /// Makes `build` the one that readers and the SQL view see, in one step.
    pub fn serve(&self, build: &mut Build) -> Result<()> {
        self.database.write(|connection| {
            drop_builds(connection, "name = ? COLLATE NOCASE AND serving", [&build.name])?;
            connection.execute("UPDATE _builds SET serving = TRUE WHERE id = ?", [build.id])?;
            fields::create_view(connection, &build.name, &build.tables().states, &build.fields()?)
        })?;
        build.serving = true;
        Ok(())
    }

    pub fn drop_unserved(&self, name: &str) -> Result<()> {
        self.database
            .write(|connection| drop_builds(connection, "name = ? AND NOT serving", [name]))
    }

    pub fn drop_all(&self, name: &str) -> Result<()> {
        self.database.write(|connection| drop_builds(connection, "name = ?", [name]))
    }

    pub fn set_halt(&self, build: &mut Build, halt: Option<Halt>) -> Result<()> {
        if halt.is_some() || build.halt.is_some() {
            let json = halt.as_ref().map(|halt| serde_json::json!(halt).to_string());
            let sql = "UPDATE _builds SET halt = ? WHERE id = ?";
            self.database.write(|connection| Ok(connection.execute(sql, (json, build.id))?))?;
            build.halt = halt;
        }
        Ok(())
    }

    /// How many keys are in only one of the builds, or have another state.
    pub fn differences(&self, old: &Build, new: &Build) -> Result<u64> {
        let (old, new) = (old.tables().states, new.tables().states);
        let sql = format!(
            "SELECT (SELECT count(*) FROM {new} AS new LEFT JOIN {old} AS old USING (key)
                     WHERE new.state IS NOT old.state)
                  + (SELECT count(*) FROM {old} WHERE key NOT IN (SELECT key FROM {new}))"
        );
        Ok(self.database.connection()?.query_row(&sql, [], |row| row.get(0))?)
    }

    /// Runs `work` on one moment of the projection's serving build, if it has one.
    pub fn snapshot<T>(
        &self,
        name: &str,
        work: impl FnOnce(Option<Snapshot<'_>>) -> Result<T>,
    ) -> Result<T> {
        self.database.read(|connection| {
            let build = Build::select(connection, "name = ? AND serving", [name])?.pop();
            work(build.map(|build| Snapshot { connection, build }))
        })
    }
}

fn stored_output(connection: &Connection, build: &Build) -> Result<String> {
    let sql = "SELECT text FROM _output WHERE build = ?";
    Ok(connection.query_row(sql, [build.id], |row| row.get(0)).optional()?.unwrap_or_default())
}
