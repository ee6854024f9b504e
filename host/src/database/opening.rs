//! Opening and closing a file: its format, its migrations, and whether anything else has touched it.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::{Database, Format, IfDamaged};
use crate::files::{self, Lock};
use crate::model::{Error, Result};

pub(super) struct Custody {
    /// Held while the file is opened, closed or reset.
    pub lock: PathBuf,
    /// Tells how the file was when foldhost last closed it.
    stamp: PathBuf,
    inode: u64,
    /// It has been opened whole, so closing may checkpoint it.
    is_accepted: bool,
    may_have_gone_back: bool,
}

/// Changes with any write to the file, and with a copy of it.
fn stamp(file: &Metadata) -> String {
    format!("{} {} {}.{:09}", file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

impl Database {
    /// Opens the file, which is created, checked or brought to the present format as need be.
    pub fn open(path: PathBuf, format: &'static Format, lock: &Path) -> Result<Self> {
        // SQLite does not wait for a rival when it switches a file to WAL.
        let opening = Lock::wait(lock)?;
        let mut database = Self::new(path, format);
        // By SQLite, since closing any other descriptor of the file would drop this process's locks on it.
        let created = match database.path.exists() {
            true => Ok(()),
            false => Connection::open(&database.path).map(|_| database.lift_fence()),
        };
        let file = database.path.metadata();
        created.map_err(|error| Error::file(&database.path, error))?;
        let file = file.map_err(|error| Error::file(&database.path, error))?;
        let name = database.path.with_extension("closed");
        let stamp_file = lock.with_file_name(name.file_name().unwrap_or_default());
        let wal_bytes = database.wal_path().metadata().ok().map(|wal| wal.len());
        let has_wal = wal_bytes.is_some();
        let is_alone = || !(has_wal && is_in_use(&database.path));
        // No stamp is up to date while the file is in use, or after a crash.
        let is_touched = file.len() > 0
            && fs::read_to_string(&stamp_file).ok() != Some(stamp(&file))
            && (database.fence_path().exists() || wal_bytes.unwrap_or(0) == 0 && is_alone());
        let may_have_gone_back = matches!(format.if_damaged, IfDamaged::Reset(_))
            && (is_touched || has_wal && is_alone());
        let (lock, stamp, inode) = (lock.into(), stamp_file, file.ino());
        database.custody =
            Some(Custody { lock, stamp, inode, is_accepted: false, may_have_gone_back });
        database.prepare(is_touched)?;
        if has_wal {
            // A writer may have been killed between its commit record and its sync, and readers now see that.
            database.sync_wal()?;
        }
        drop(opening);
        database.custody.iter_mut().for_each(|custody| custody.is_accepted = true);
        Ok(database)
    }

    fn prepare(&self, is_touched: bool) -> Result<()> {
        let found = match is_touched {
            true => self.check().map(|()| self.lift_fence()),
            false => self.read(|it| self.version(it)).map(drop),
        };
        match found {
            Err(Error::Damaged(cause)) => _ = self.give_up(&cause)?,
            Err(error) => return Err(Error::file(&self.path, error)),
            Ok(()) => {}
        }
        // What is left of a damaged file can be read, if it needs no migration.
        let present = self.format.steps.len();
        match self.read(|it| self.version(it)) {
            Ok(version) if version == present && (!is_touched || self.fence().is_some()) => Ok(()),
            // A copy that `VACUUM INTO` has made is not in WAL mode.
            Ok(version) if version == present => {
                Ok(self.connection()?.execute_batch("PRAGMA journal_mode = WAL")?)
            }
            version => {
                self.refuse_if_fenced()?;
                // Whoever made the folders may have been killed before syncing them.
                self.path.ancestors().skip(1).take(4).for_each(|it| _ = files::sync_folder(it));
                let migrated = version.and_then(|it| self.migrate(&*self.connection()?, it, ""));
                migrated.map_err(|error| Error::file(&self.path, error))
            }
        }
    }

    /// Brings the file from `version` to the present format and runs `more`, all in one transaction.
    pub(super) fn migrate(
        &self,
        connection: &Connection,
        version: usize,
        more: &str,
    ) -> Result<()> {
        let Format { application_id, steps, .. } = self.format;
        Ok(connection.execute_batch(&format!(
            "PRAGMA journal_mode = WAL;
             BEGIN IMMEDIATE;
             {}
             {more}
             PRAGMA application_id = {application_id};
             PRAGMA user_version = {};
             COMMIT;",
            steps[version..].concat(),
            steps.len()
        ))?)
    }

    /// 0 for an empty file, and an error for one that this release must not touch.
    pub(super) fn version(&self, connection: &Connection) -> Result<usize> {
        // Not as table-valued functions, which a projection's view of the same name would hide.
        let ask = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        let (application_id, version) = (ask("application_id")?, ask("user_version")? as usize);
        let has_tables = connection.prepare("SELECT 1 FROM sqlite_schema")?.exists([])?;
        let known = self.format.steps.len();
        let can_go = matches!(self.format.if_damaged, IfDamaged::Reset(_));
        let or_remove = if can_go { ". If it is removed, it is made anew" } else { "" };
        if application_id == 0 && !has_tables {
            Ok(0)
        } else if application_id != self.format.application_id || version == 0 {
            Err(Error::Storage(format!("this is not the file that foldhost keeps here{or_remove}")))
        } else if version > known {
            Err(Error::Storage(format!(
                "format version {version} is newer than this foldhost reads ({known}); \
                 upgrade foldhost{or_remove}"
            )))
        } else {
            Ok(version)
        }
    }

    /// Whether a file that can be made anew was found after a crash, or changed by something else. Commits
    /// that readers have seen may then be gone.
    pub fn may_have_gone_back(&self) -> bool {
        self.custody.as_ref().is_some_and(|custody| custody.may_have_gone_back)
    }

    /// Whether the file has been removed or replaced since it was opened.
    pub fn is_lost(&self) -> bool {
        let inode = || self.path.metadata().ok().map(|file| file.ino());
        self.custody.as_ref().is_some_and(|custody| inode() != Some(custody.inode))
    }

    /// SQLite would go on writing to the file that has lost its name.
    pub(super) fn refuse_if_lost(&self) -> Result<()> {
        match self.is_lost() {
            true => Err(Error::file(&self.path, "it was removed or replaced while it was open")),
            false => Ok(()),
        }
    }

    fn close(&self, custody: &Custody) -> Result<()> {
        self.refuse_if_lost()?;
        let _closing = Lock::wait(&custody.lock)?;
        let is_fenced = self.fence().is_some();
        for connection in self.idle.lock().drain(..) {
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, is_fenced)?;
        }
        if (is_fenced || !self.wal_path().exists())
            && let Ok(now) = self.path.metadata().as_ref().map(stamp)
            && fs::read_to_string(&custody.stamp).ok().as_ref() != Some(&now)
        {
            fs::write(&custody.stamp, now).map_err(|error| Error::file(&custody.stamp, error))?;
        }
        Ok(())
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some(custody) = self.custody.as_ref().filter(|custody| custody.is_accepted) {
            // At worst the WAL stays, or the next opening makes a needless check.
            _ = self.close(custody);
        }
    }
}

/// Whether any process has the file open. It is not written to.
pub(crate) fn is_in_use(path: &Path) -> bool {
    let lock_out_others = || {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.busy_timeout(std::time::Duration::ZERO)?;
        connection.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
    };
    lock_out_others().is_err_and(|error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
}
