//! The events file: everything about a tenant that cannot be computed again.
//!
//! Writes read no clock and no results, so the same commands give the same log anywhere.

mod appends;
mod audit;
mod block;
mod catalog;
mod check;
mod command;
mod delete;
mod emits;
mod ids;
mod imports;
mod links;
mod owners;
mod scan;
mod stream_ends;
pub(crate) mod stream_index;
mod tag_index;
mod wiring;
mod writer;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::Connection;

pub(crate) use self::appends::{among, part};
use self::block::HEAD;
pub(crate) use self::block::{Block, Cursor, owned, parse_line};
pub(crate) use self::catalog::{Role, Terms, Version, VersionId};
pub(crate) use self::check::Incoming;
use self::command::Command;
pub use self::delete::Deleted;
pub(crate) use self::emits::{Handled, emitted_by};
pub(crate) use self::imports::Rows;
pub(crate) use self::links::{Early, stored_vias, target_of};
pub(crate) use self::owners::Claim;
pub(crate) use self::scan::Candidates;
pub(crate) use self::wiring::{Feeders, Node, Tie, Wiring, tied};
pub(crate) use self::writer::{Part, Writer};
use crate::database::{self, Database, Format, IfDamaged, Lease, Orderer, PageCache, Size, Turn};
use crate::model::{Error, Limit, Limits, Position, Result};

/// `secure_delete` is for deletes, and for the copies that the last block would leave as it grows.
static FORMAT: Format = Format {
    application_id: i32::from_be_bytes(*b"FHev"),
    steps: &[
        include_str!("format-1.sql"),
        include_str!("format-2.sql"),
        include_str!("format-3.sql"),
    ],
    pragmas: "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;",
    check: audit::check,
    if_damaged: IfDamaged::Fence(
        "Reads with --stale go on, `foldhost export` gives all that can still be read, and `foldhost restore` \
         puts a backup in its place. If the cause was the machine's and has passed, `foldhost check` allows writes again.",
    ),
};

/// How far the log had got. While it stays the same, so do all results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Moment {
    pub head: Position,
    pub epoch: u64,
    /// How many deletions have been recorded.
    pub deletions: u64,
}

fn epoch(connection: &Connection) -> Result<u64> {
    Ok(connection.prepare_cached("SELECT epoch FROM identity")?.query_row([], |row| row.get(0))?)
}

fn end_epoch(connection: &Connection) -> Result<()> {
    Ok(connection.prepare_cached("UPDATE identity SET epoch = epoch + 1")?.execute([]).map(drop)?)
}

pub(crate) struct Log {
    database: Database,
    /// As it was last loaded. Every read that waits needs it, and it grows with the projections.
    wiring: Mutex<Option<Arc<Wiring>>>,
    /// None on one machine.
    pub orderer: Option<Arc<dyn Orderer>>,
}

impl Log {
    pub fn open(path: PathBuf, creation_lock: &Path) -> Result<Self> {
        Ok(Self {
            database: Database::open(path, &FORMAT, creation_lock)?,
            wiring: Mutex::default(),
            orderer: None,
        })
    }

    /// A log that is open already, as it is at the first read through this.
    pub fn frozen(path: PathBuf) -> Self {
        Self { database: Database::frozen(path, &FORMAT), wiring: Mutex::default(), orderer: None }
    }

    pub fn path(&self) -> &Path {
        self.database.path()
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Tells this log from every other, so that it is never paired with their results.
    pub fn identity(&self) -> Result<String> {
        let connection = self.database.connection()?;
        Ok(connection.query_row("SELECT log FROM identity", [], |row| row.get(0))?)
    }

    /// The last position.
    pub fn head(&self) -> Result<Position> {
        block::head(&*self.database.connection()?)
    }

    /// Runs `work` on one snapshot, which spares a file lock for each block that it reads.
    pub fn snapshot<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.database.read(work)
    }

    /// A connection for a reader that holds no transaction.
    pub fn connection(&self) -> Result<Lease<'_>> {
        self.database.connection()
    }

    /// Every read of results asks this, so it is one statement.
    pub fn moment(&self) -> Result<Moment> {
        static SQL: LazyLock<String> = LazyLock::new(|| {
            format!(
                "SELECT {HEAD}, epoch, coalesce((SELECT max(id) FROM deletions), 0) FROM identity"
            )
        });
        let connection = self.database.connection()?;
        let (head, epoch, deletions) =
            connection.prepare_cached(&SQL)?.query_row([], |row| row.try_into())?;
        Ok(Moment { head: Position(head), epoch, deletions })
    }

    /// Commits a change that can outdate results without moving the log's end.
    fn change<T>(&self, turn: Turn<'_>, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.connection()?.write_in(turn, |connection| {
            end_epoch(connection)?;
            work(connection)
        })
    }

    /// Has readers look again at what they took to be up to date.
    pub fn start_epoch(&self) -> Result<()> {
        self.change(Turn::Private, |_| Ok(()))
    }

    /// Becomes another machine's copy of the log. No results match it afterwards.
    ///
    /// A copy that does not go on from this log's last events is refused, as bad input.
    pub fn install(&self, copy: &mut dyn Read) -> Result<()> {
        let sql = "UPDATE identity SET log = lower(hex(randomblob(16))), epoch = max(epoch, ?) + 1";
        self.database.install(copy, |copy| {
            match self.snapshot(|own| block::leads_to(own, copy))? {
                true => Ok(copy.execute(sql, [self.moment()?.epoch]).map(drop)?),
                false => Err(Error::input("it lacks events that this log has")),
            }
        })
    }

    pub fn bytes(&self) -> Result<u64> {
        database::bytes(&*self.database.connection()?, "main")
    }

    /// False if a reader or writer was in the way.
    pub fn empty_wal(&self) -> Result<bool> {
        self.database.empty_wal()
    }

    pub fn limits(&self) -> Result<Limits> {
        let connection = self.database.connection()?;
        let mut limits = Limits::default();
        let mut statement = connection.prepare_cached("SELECT name, value FROM limits")?;
        for row in statement.query_map([], |row| row.try_into())? {
            let (name, value): (String, u64) = row?;
            limits.set(name.parse()?, value)?;
        }
        Ok(limits)
    }

    pub fn set_limits(&self, changes: &[(Limit, u64)]) -> Result<()> {
        let changes = changes.iter().map(|&(limit, value)| (limit.to_string(), value));
        self.submit(Command::SetLimits(changes.collect()), &[])
    }

    fn set_limits_now(&self, turn: Turn<'_>, changes: &[(String, u64)]) -> Result<()> {
        self.change(turn, |connection| {
            changes.iter().try_for_each(|(name, value)| {
                // A limit that only a newer foldhost knows is no refusal, since that one sets it.
                let limit =
                    name.parse().map_err(|error: Error| Error::Storage(error.to_string()))?;
                Limits::default().set(limit, *value)?;
                connection.execute("REPLACE INTO limits VALUES (?, ?)", (name, value))?;
                Ok(())
            })
        })
    }

    /// Commits all the events that `work` adds, or none. Those without a time take `now`.
    pub fn write<T>(
        &self,
        turn: Turn<'_>,
        now: Timestamp,
        size: Size,
        work: impl FnOnce(&mut Writer) -> Result<T>,
    ) -> Result<T> {
        let limits = self.limits()?;
        let connection = self.database.connection()?;
        if size == Size::Bulk {
            PageCache::Appending.give_to(&connection)?;
        }
        let written = connection.write_sized(turn, size, |connection| {
            let mut writer = Writer::new(connection, &limits, now)?;
            let value = work(&mut writer)?;
            if writer.added() == 0 && !self.is_shared() {
                // SQLite syncs nothing for a repeat, yet the first write may have been killed between
                // its commit record and its sync.
                self.database.sync_wal()?;
            }
            writer.finish()?;
            Ok(value)
        });
        if size == Size::Bulk {
            _ = PageCache::Usual.give_to(&connection);
        }
        written
    }
}
