//! The events file: everything about a tenant that cannot be computed again.
//!
//! Writes read no clock and no results, so the same commands give the same log anywhere.

mod block;
mod catalog;
mod ids;
mod read;
mod scan;
mod stream_index;
mod tag_index;
mod writer;

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::Connection;

pub(crate) use self::block::{Block, Cursor, parse_line};
pub(crate) use self::catalog::{Role, Target, Version};
pub use self::read::{Events, Read};
pub(crate) use self::scan::Candidates;
pub use self::stream_index::Stream;
pub(crate) use self::writer::{Incoming, Writer};
use crate::database::{Database, Format, PageCache, Size};
use crate::model::{Limit, Limits, Position, Result};

/// `secure_delete`, because the last block is rewritten as it grows and would leave copies behind.
static FORMAT: Format = Format {
    application_id: i32::from_be_bytes(*b"FHev"),
    version: 1,
    schema: include_str!("schema.sql"),
    pragmas: "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON;",
};

pub(crate) struct Log {
    database: Database,
}

impl Log {
    pub fn open(path: PathBuf, creation_lock: &Path) -> Result<Self> {
        Ok(Self { database: Database::open(path, &FORMAT, creation_lock)? })
    }

    pub fn path(&self) -> &Path {
        self.database.path()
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
        self.database.write(|connection| {
            changes.iter().try_for_each(|&(limit, value)| {
                Limits::default().set(limit, value)?;
                connection
                    .execute("REPLACE INTO limits VALUES (?, ?)", (limit.to_string(), value))?;
                Ok(())
            })
        })
    }

    /// Commits all the events that `work` adds, or none. Those without a time take `now`.
    pub fn write<T>(
        &self,
        now: Timestamp,
        size: Size,
        work: impl FnOnce(&mut Writer) -> Result<T>,
    ) -> Result<T> {
        let limits = self.limits()?;
        let connection = self.database.connection()?;
        let written = connection.write_sized(size, |connection| {
            let mut writer = Writer::new(connection, &limits, now)?;
            let value = work(&mut writer)?;
            if writer.added() == 0 {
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
