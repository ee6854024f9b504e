//! The results file: states and their checkpoints. Losing it costs only a rebuild.

mod build;
mod changes;
mod draft;
mod fields;
mod followed;
mod links;
mod members;
mod outbox;
mod preload;
mod repair;
mod select;
mod snapshot;
mod source;
mod tables;

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Params};

pub(crate) use self::build::{Build, Halt, Origin};
pub(crate) use self::changes::{Change, Changes, Stamp};
pub(crate) use self::draft::{Draft, Recalled};
pub(crate) use self::followed::Changed;
pub(crate) use self::members::Member;
pub(crate) use self::select::After;
pub use self::snapshot::Entry;
pub(crate) use self::snapshot::Snapshot;
pub(crate) use self::source::Source;
use self::tables::Tables;
use crate::database::{self, Database, Format, IfDamaged};
use crate::model::{Error, Fields, Position, Result};

static FORMAT: Format = Format {
    application_id: i32::from_be_bytes(*b"FHre"),
    steps: &[include_str!("format-1.sql"), include_str!("format-2.sql")],
    pragmas: "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;",
    check,
    // Folds that are under way hold on to the ids of their builds, so those must not come again.
    if_damaged: IfDamaged::Reset(
        "INSERT INTO sqlite_sequence VALUES ('_builds', CAST(unixepoch('subsec') * 1000 AS INTEGER))",
    ),
};

fn check(connection: &Connection) -> Result<()> {
    for build in Build::select(connection, "TRUE", [])? {
        build.origins()?;
        build.tables().check(connection)?;
        build.folded_tables()?.check(connection)?;
    }
    links::check(connection)
}

fn vanished(build: &Build) -> Error {
    Error::Storage(format!("the results of {} changed under this fold; try again", build.name))
}

fn drop_builds(connection: &Connection, condition: &str, params: impl Params) -> Result<()> {
    let builds = Build::select(connection, condition, params)?;
    builds
        .iter()
        .try_for_each(|build| repair::freeing(connection, || drop_build(connection, build)))
}

fn drop_build(connection: &Connection, build: &Build) -> Result<()> {
    if build.serving {
        connection.execute(&format!("DROP VIEW IF EXISTS {}", fields::quoted(&build.name)), [])?;
    }
    Tables::wholes_of_build(build.id).drop(connection)?;
    build.tables().drop(connection)?;
    fields::drop(connection, &build.tables().states)?;
    connection.execute("DELETE FROM _builds WHERE id = ?", [build.id])?;
    members::unsubscribe(connection, build)?;
    followed::drop(connection, build)?;
    for table in ["_output", "_links", "_emits"] {
        connection.execute(&format!("DELETE FROM {table} WHERE build = ?"), [build.id])?;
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

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Drops everything if it came from another log, or from events or deletions that this log does not
    /// have. `extent` gives its last position, and how many deletions it has.
    pub fn match_log(
        &self,
        identity: &str,
        extent: impl Fn() -> Result<(Position, u64)>,
    ) -> Result<()> {
        let matches = |connection: &Connection| -> Result<bool> {
            let (same_log, furthest, repaired): (bool, u64, u64) = connection.query_row(
                "SELECT EXISTS (SELECT 1 FROM _identity WHERE log = ?),
                        (SELECT coalesce(max(max(position, coalesce(halt ->> 'head', 0))), 0) FROM _builds),
                        (SELECT coalesce(max(deletions), 0) FROM _builds)",
                [identity],
                |row| row.try_into(),
            )?;
            // The log is read second, so a fold under way cannot look as if it were ahead.
            let (head, deletions) = extent()?;
            Ok(same_log && furthest <= head.0 && repaired <= deletions)
        };
        if self.database.read(matches)? {
            return Ok(());
        }
        self.database.write(|connection| {
            if !matches(connection)? {
                drop_builds(connection, "TRUE", [])?;
                connection
                    .execute("INSERT INTO _identity (rowid, log) VALUES (1, ?1) ON CONFLICT DO UPDATE SET log = ?1, erased = 0", [identity])?;
            }
            Ok(())
        })?;
        // Once the log has grown, results that a power cut brought back would seem to match it.
        self.database.sync_wal()
    }

    pub fn bytes(&self) -> Result<u64> {
        database::bytes(&*self.database.connection()?, "main")
    }

    pub fn builds(&self, name: &str) -> Result<Vec<Build>> {
        Build::select(&*self.database.connection()?, "name = ?", [name])
    }

    /// The projections that have builds.
    pub fn names(&self) -> Result<Vec<String>> {
        let connection = self.database.connection()?;
        let mut names = connection.prepare_cached("SELECT DISTINCT name FROM _builds")?;
        Ok(names.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    pub fn serving(&self, name: &str) -> Result<Option<Build>> {
        Build::serving(&*self.database.connection()?, name)
    }

    /// Starts an empty build that nobody reads yet, after so many of the log's deletions.
    pub fn start(
        &self,
        name: &str,
        version: u64,
        module: &str,
        fields: &Fields,
        deletions: u64,
    ) -> Result<Build> {
        self.database.write(|connection| {
            connection.execute(
                "INSERT INTO _builds (name, version, module, fields, deletions) VALUES (?, ?, ?, ?, ?)",
                (name, version, module, serde_json::json!(fields).to_string(), deletions),
            )?;
            let build =
                Build::select(connection, "id = ?", [connection.last_insert_rowid()])?.remove(0);
            build.tables().create(connection)?;
            if let Some(field) = &fields.shows {
                let wholes = build.folded_tables()?;
                wholes.create(connection)?;
                wholes.show(connection, &build.tables(), &fields::path(field))?;
            }
            fields::create(connection, &build.tables().states, fields)?;
            Ok(build)
        })
    }

    /// Notes whose links the build reads.
    pub fn set_origins(&self, build: &mut Build, origins: &[Origin]) -> Result<()> {
        self.database.write(|connection| set_origins(connection, build, origins))
    }

    /// Has a blank build follow the results of `origins`, which are repaired for so many deletions.
    pub fn subscribe(&self, build: &mut Build, origins: &[Origin], deletions: u64) -> Result<()> {
        self.database.write(|connection| {
            members::unsubscribe(connection, build)?;
            members::subscribe(connection, build.id, origins)?;
            repair::forget_words(connection, build)?;
            repair::set_deletions(connection, build, deletions)?;
            set_origins(connection, build, origins)
        })
    }

    /// Makes `build` the one that readers and the SQL view see, in one step.
    pub fn serve(&self, build: &mut Build) -> Result<()> {
        self.database.write(|connection| {
            if !Build::select(connection, "id = ? AND serving", [build.id])?.is_empty() {
                return Ok(());
            }
            drop_builds(connection, "name = ? COLLATE NOCASE AND serving", [&build.name])?;
            if connection.execute("UPDATE _builds SET serving = TRUE WHERE id = ?", [build.id])?
                == 0
            {
                return Err(vanished(build));
            }
            fields::create_view(connection, &build.name, &build.tables().states, &build.fields()?)
        })?;
        build.serving = true;
        Ok(())
    }

    pub fn drop_unserved(&self, name: &str) -> Result<()> {
        self.database
            .write(|connection| drop_builds(connection, "name = ? AND NOT serving", [name]))
    }

    pub fn drop_build(&self, build: &Build) -> Result<()> {
        self.database.write(|connection| drop_builds(connection, "id = ?", [build.id]))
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
            "SELECT (SELECT count(*) FROM {old}) - count(old.key)
                  + count(*) FILTER (WHERE new.state IS NOT old.state)
             FROM {new} AS new LEFT JOIN {old} AS old USING (key)"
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
            let build = Build::serving(connection, name)?;
            work(build.map(|build| Snapshot { connection, build }))
        })
    }
}

fn set_origins(connection: &Connection, build: &mut Build, origins: &[Origin]) -> Result<()> {
    build.origins = serde_json::json!(origins).to_string();
    connection
        .execute("UPDATE _builds SET origins = ? WHERE id = ?", (&build.origins, build.id))?;
    Ok(())
}

fn stored_printed(connection: &Connection, build: &Build) -> Result<String> {
    let sql = "SELECT text FROM _output WHERE build = ?";
    Ok(connection.query_row(sql, [build.id], |row| row.get(0)).optional()?.unwrap_or_default())
}
