//! One SQLite file: its connections and its transactions.

mod damage;
mod opening;
mod ordered;

use std::fs::File;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Row};

pub(crate) use self::damage::IfDamaged;
use self::opening::Custody;
pub(crate) use self::opening::is_in_use;
pub(crate) use self::ordered::{
    Body, Orderer, Outcome, Place, Proposal, Turn, boxed, next_line, not_alone, typed,
};
use crate::model::{Error, Result};

/// Large enough for about fifty small events, small enough for a one-event commit.
pub(crate) const PAGE_BYTES: usize = 8192;
pub(crate) const WAIT_FOR_WRITER: Duration = Duration::from_secs(30);
/// Writers wait for as long as a checkpoint waits for readers.
const WAIT_FOR_READERS: Duration = Duration::from_millis(250);
/// SQLite tries to start a WAL anew long before this.
const LONG_WAL_BYTES: u64 = 64 << 20;
const IDLE_CONNECTIONS: usize = 4;
const FLUSH_EVERY: Duration = Duration::from_millis(20);

/// A kind of file.
pub(crate) struct Format {
    pub application_id: i32,
    /// Each makes the next version of the format from the one before, starting with an empty file.
    pub steps: &'static [&'static str],
    /// Run on every connection.
    pub pragmas: &'static str,
    /// Looks through a file of the present format for damage that SQLite's own check cannot see.
    pub check: fn(&Connection) -> Result<()>,
    pub if_damaged: IfDamaged,
}

/// How much a transaction is expected to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    Small,
    Bulk,
}

type Idle = Mutex<Vec<Connection>>;

pub(crate) struct Database {
    path: PathBuf,
    format: &'static Format,
    is_frozen: bool,
    /// None for a temporary or frozen one.
    custody: Option<Custody>,
    idle: Arc<Idle>,
    /// Queues this process's writers, which SQLite would leave polling.
    writer: Mutex<()>,
}

impl Database {
    fn new(path: PathBuf, format: &'static Format) -> Self {
        let (idle, writer) = Default::default();
        Self { path, format, is_frozen: false, custody: None, idle, writer }
    }

    /// One snapshot of a file that has the present format. It is that of one connection, so its user must
    /// not hold two leases at once.
    pub fn frozen(path: PathBuf, format: &'static Format) -> Self {
        let mut database = Self::new(path, format);
        database.is_frozen = true;
        database
    }

    /// A nameless database, which spills to the system's temporary folder and is gone with its connection.
    ///
    /// It has only that one connection, so its user must not hold two leases at once.
    pub fn temporary(format: &'static Format) -> Result<Self> {
        let database = Self::new(PathBuf::new(), format);
        database.connection()?.execute_batch(&format.steps.concat())?;
        Ok(database)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn is_temporary(&self) -> bool {
        self.path.as_os_str().is_empty()
    }

    pub fn connection(&self) -> Result<Lease<'_>> {
        let idle = self.idle.lock().pop();
        let connection = idle.map_or_else(|| self.connect(), Ok)?;
        Ok(Lease {
            database: self,
            connection: Pooled {
                idle: self.idle.clone(),
                connection: Some(connection),
                is_frozen: self.is_frozen,
            },
        })
    }

    /// A connection that has not yet read the file.
    fn bare_connection(&self) -> Result<Connection> {
        self.refuse_if_lost()?;
        let access = match self.is_frozen {
            true => OpenFlags::SQLITE_OPEN_READ_ONLY,
            false => OpenFlags::SQLITE_OPEN_READ_WRITE,
        };
        let connection =
            Connection::open_with_flags(&self.path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(WAIT_FOR_WRITER)?;
        // Closing must not write to a file that has turned out to be damaged, or not ours.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.pragma_update(None, "page_size", PAGE_BYTES)?;
        Ok(connection)
    }

    fn connect(&self) -> Result<Connection> {
        let connection = self.bare_connection()?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.execute_batch(&format!(
            "PRAGMA journal_size_limit = 33554432;
             PRAGMA fullfsync = ON;
             {}",
            self.format.pragmas
        ))?;
        if self.is_frozen {
            connection.execute_batch("BEGIN")?;
        }
        Ok(connection)
    }

    /// Runs `work` on one snapshot.
    pub fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.connection()?.read(work)
    }

    /// Commits all that `work` writes, or nothing if it fails.
    pub fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.connection()?.write(work)
    }

    /// Makes every commit so far durable. The caller has used a connection, so the WAL exists.
    ///
    /// SQLite holds no lock on the WAL, so a second descriptor is safe here. On the database it is not.
    pub fn sync_wal(&self) -> Result<()> {
        let path = self.wal_path();
        let wal = File::options().write(true).open(&path);
        wal.and_then(|wal| wal.sync_data()).map_err(|error| Error::file(&path, error))
    }

    fn wal_path(&self) -> PathBuf {
        self.path.with_extension("db-wal")
    }

    pub fn has_long_wal(&self) -> bool {
        self.wal_path().metadata().is_ok_and(|wal| wal.len() > LONG_WAL_BYTES)
    }

    /// Moves the WAL into the file and cuts it to nothing. False if a reader or writer was in the way.
    pub fn empty_wal(&self) -> Result<bool> {
        self.refuse_if_fenced()?;
        let connection = self.connection()?;
        connection.busy_timeout(WAIT_FOR_READERS)?;
        let busy = connection
            .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
        connection.busy_timeout(WAIT_FOR_WRITER)?;
        // Or a power cut could bring back what the WAL held.
        Ok(!busy? && self.sync_wal().map(|()| true)?)
    }

    /// Writes the file anew, with nothing in it but its rows.
    pub fn vacuum(&self) -> Result<()> {
        let _turn = self.writer.lock();
        Ok(self.connection()?.execute_batch("VACUUM")?)
    }

    /// Has the disk take the WAL while it is still being written, so that SQLite's own fsync is short.
    fn flush_wal_until(&self, ended: Receiver<()>) {
        while ended.recv_timeout(FLUSH_EVERY) == Err(RecvTimeoutError::Timeout) {
            _ = self.sync_wal();
        }
    }
}

/// A column's text, without a copy.
pub(crate) fn text<'a>(row: &'a Row<'_>, column: usize) -> rusqlite::Result<&'a str> {
    Ok(row.get_ref(column)?.as_str()?)
}

/// How much of one of the connection's databases is in use.
pub(crate) fn bytes(connection: &Connection, schema: &str) -> Result<u64> {
    let ask = |name| connection.pragma_query_value(Some(schema), name, |row| row.get::<_, u64>(0));
    Ok(ask("page_count")?.saturating_sub(ask("freelist_count")?) * ask("page_size")?)
}

/// How many pages a connection keeps. Memory is taken only as pages are read.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PageCache {
    Usual,
    /// For a transaction that appends more than any cache holds. A page that is changed again after it has
    /// left the cache makes the commit read and write the whole WAL once more, and this keeps the
    /// inner pages of a table until it has grown past them.
    Appending,
    /// For one long job that works on an index of millions of keys in no order. The job's owner
    /// goes back to the usual one at its end.
    Wide,
}

impl PageCache {
    pub fn give_to(self, connection: &Connection) -> Result<()> {
        Ok(connection.execute_batch(match self {
            Self::Usual => "PRAGMA cache_size = -2000",
            Self::Appending => "PRAGMA cache_size = -32768",
            Self::Wide => "PRAGMA cache_size = -196608",
        })?)
    }
}

/// A connection that goes back to its database when dropped.
pub(crate) struct Lease<'a> {
    database: &'a Database,
    connection: Pooled,
}

impl Lease<'_> {
    /// A transaction that takes no write lock on the file. It may write temporary tables.
    pub fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        if self.database.is_frozen { work(self) } else { self.transact("BEGIN", work) }
    }

    /// Keeps to the snapshot of its next read for as long as the result lives.
    pub fn hold(self) -> Result<Held> {
        self.prepare_cached("BEGIN")?.execute([])?;
        Ok(Held(self.connection))
    }

    pub fn write<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        self.write_in(Turn::Private, work)
    }

    pub fn write_in<T>(
        &self,
        turn: Turn<'_>,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        let _alone = self.database.writer.lock();
        self.database.refuse_if_lost()?;
        self.database.refuse_if_fenced()?;
        turn.take(self, |finish| {
            self.transact("BEGIN IMMEDIATE", |it| {
                work(it).and_then(|value| finish().map(|()| value))
            })
        })
    }

    pub fn write_sized<T>(
        &self,
        turn: Turn<'_>,
        size: Size,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        if size == Size::Small || self.database.is_temporary() {
            return self.write_in(turn, work);
        }
        let database = self.database;
        std::thread::scope(|scope| {
            let (_running, ended) = mpsc::channel();
            scope.spawn(|| database.flush_wal_until(ended));
            self.write_in(turn, work)
        })
        // What was rolled back would stay in the WAL, and take up the disk.
        .inspect_err(|_| _ = database.empty_wal())
    }

    fn transact<T>(&self, begin: &str, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        // rusqlite's own transactions parse these words anew, which costs as much as a small read.
        // If `work` panics, the connection is closed and not reused, and that rolls back.
        let run = |sql| Ok::<_, Error>(self.prepare_cached(sql)?.execute([])?);
        run(begin)?;
        let outcome = work(self).and_then(|value| run("COMMIT").map(|_| value));
        if !self.is_autocommit() {
            _ = run("ROLLBACK");
        }
        outcome
    }
}

impl Deref for Lease<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.get()
    }
}

/// A connection inside a transaction that only reads.
pub(crate) struct Held(Pooled);

impl Deref for Held {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.0.get()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        _ = self.prepare_cached("ROLLBACK").and_then(|mut end| end.execute([]));
    }
}

struct Pooled {
    idle: Arc<Idle>,
    connection: Option<Connection>,
    is_frozen: bool,
}

impl Pooled {
    fn get(&self) -> &Connection {
        self.connection.as_ref().expect("taken only on drop")
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        let mut idle = self.idle.lock();
        if idle.len() < IDLE_CONNECTIONS {
            idle.extend(self.connection.take().filter(|it| self.is_frozen || it.is_autocommit()));
        }
    }
}
