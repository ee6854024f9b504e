//! One SQLite file: its format stamp, its connections and its transactions.

use std::fs::File;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags, Row};

use crate::files::Lock;
use crate::model::{Error, Result};

/// Large enough for about fifty small events, small enough for a one-event commit.
pub(crate) const PAGE_BYTES: usize = 8192;
pub(crate) const WAIT_FOR_WRITER: Duration = Duration::from_secs(30);
/// Writers wait for as long as a checkpoint waits for readers.
const WAIT_FOR_READERS: Duration = Duration::from_millis(250);
const IDLE_CONNECTIONS: usize = 4;
const FLUSH_EVERY: Duration = Duration::from_millis(20);

/// A kind of file.
pub(crate) struct Format {
    pub application_id: i32,
    /// Each makes the next version of the format from the one before, starting with an empty file.
    pub steps: &'static [&'static str],
    /// Run on every connection.
    pub pragmas: &'static str,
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
    idle: Arc<Idle>,
    /// Queues this process's writers, which SQLite would leave polling.
    writer: Mutex<()>,
}

impl Database {
    fn new(path: PathBuf, format: &'static Format) -> Self {
        Self { path, format, is_frozen: false, idle: Arc::default(), writer: Mutex::default() }
    }

    /// One snapshot of a file that has the present format. It is that of one connection, so its user must
    /// not hold two leases at once.
    pub fn frozen(path: PathBuf, format: &'static Format) -> Self {
        Self { is_frozen: true, ..Self::new(path, format) }
    }

    /// Opens the file. It is created, or brought to the present format, while holding `creation_lock`.
    pub fn open(path: PathBuf, format: &'static Format, creation_lock: &Path) -> Result<Self> {
        let database = Self::new(path, format);
        database.prepare(creation_lock).map_err(|error| Error::file(&database.path, error))?;
        Ok(database)
    }

    /// A nameless database, which spills to the system's temporary folder and is gone with its connection.
    ///
    /// It has only that one connection, so its user must not hold two leases at once.
    pub fn temporary(format: &'static Format) -> Result<Self> {
        let database = Self::new(PathBuf::new(), format);
        database.connection()?.execute_batch(&format.steps.concat())?;
        Ok(database)
    }

    fn prepare(&self, creation_lock: &Path) -> Result<()> {
        let (connection, Format { application_id, steps, .. }) = (self.connection()?, self.format);
        if self.version(&connection)? == steps.len() {
            return Ok(());
        }
        // SQLite does not wait for a rival when it switches a file to WAL.
        let _lock = Lock::wait(creation_lock)?;
        let missing = steps[self.version(&connection)?..].concat();
        Ok(connection.execute_batch(&format!(
            "PRAGMA journal_mode = WAL;
             BEGIN IMMEDIATE;
             {missing}
             PRAGMA application_id = {application_id};
             PRAGMA user_version = {};
             COMMIT;",
            steps.len()
        ))?)
    }

    /// 0 for an empty file, and an error for one that this release must not touch.
    fn version(&self, connection: &Lease<'_>) -> Result<usize> {
        // Not as table-valued functions, which a projection's view of the same name would hide.
        let (application_id, version, has_tables): (i32, usize, bool) = connection.read(|it| {
            Ok((
                it.pragma_query_value(None, "application_id", |row| row.get(0))?,
                it.pragma_query_value(None, "user_version", |row| row.get(0))?,
                it.prepare("SELECT 1 FROM sqlite_schema")?.exists([])?,
            ))
        })?;
        let known = self.format.steps.len();
        if application_id == 0 && !has_tables {
            Ok(0)
        } else if application_id != self.format.application_id || version == 0 {
            Err(Error::Storage("this is not the file that foldhost keeps here".into()))
        } else if version > known {
            Err(Error::Storage(format!(
                "format version {version} is newer than this foldhost reads ({known}); \
                 upgrade foldhost"
            )))
        } else {
            Ok(version)
        }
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

    fn connect(&self) -> Result<Connection> {
        let flags = match self.is_frozen {
            true => OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
            false => OpenFlags::default().difference(OpenFlags::SQLITE_OPEN_URI),
        };
        let connection = Connection::open_with_flags(&self.path, flags)?;
        connection.busy_timeout(WAIT_FOR_WRITER)?;
        connection.set_prepared_statement_cache_capacity(64);
        connection.execute_batch(&format!(
            "PRAGMA page_size = {PAGE_BYTES};
             PRAGMA journal_size_limit = 33554432;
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

    /// Makes every commit so far durable. The caller holds a connection, so the WAL exists.
    ///
    /// SQLite holds no lock on the WAL, so a second descriptor is safe here. On the database it is not.
    pub fn sync_wal(&self) -> Result<()> {
        let mut path = self.path.clone().into_os_string();
        path.push("-wal");
        let wal = File::options().write(true).open(&path);
        wal.and_then(|wal| wal.sync_data()).map_err(|error| Error::file(path.as_ref(), error))
    }

    /// Moves the WAL into the file and cuts it to nothing. False if a reader or writer was in the way.
    pub fn empty_wal(&self) -> Result<bool> {
        let connection = self.connection()?;
        connection.busy_timeout(WAIT_FOR_READERS)?;
        let busy = connection
            .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
        connection.busy_timeout(WAIT_FOR_WRITER)?;
        Ok(!busy?)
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
        let _turn = self.database.writer.lock();
        self.transact("BEGIN IMMEDIATE", work)
    }

    pub fn write_sized<T>(
        &self,
        size: Size,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        if size == Size::Small || self.database.is_temporary() {
            return self.write(work);
        }
        let database = self.database;
        std::thread::scope(|scope| {
            let (_running, ended) = mpsc::channel();
            scope.spawn(|| database.flush_wal_until(ended));
            self.write(work)
        })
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
