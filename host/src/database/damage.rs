//! Finding damage, what is done about it, and copies that have none.

use std::fs::{self, File};
use std::path::PathBuf;

use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};
use rusqlite::config::DbConfig;

use super::Database;
use crate::files::Lock;
use crate::model::{Error, Result, clipped};

const CAUSE_BYTES: usize = 300;

/// What becomes of a damaged file.
#[derive(Clone, Copy)]
pub(crate) enum IfDamaged {
    /// No process writes to it again, until it passes a check. Errors give this advice.
    Fence(&'static str),
    /// It is emptied, and this is run on it.
    Reset(&'static str),
}

impl Database {
    fn check_snapshot(&self, connection: &Connection) -> Result<()> {
        let version = self.version(connection)?;
        let verdict: String =
            connection.query_row("PRAGMA main.integrity_check(1)", [], |row| row.get(0))?;
        if verdict != "ok" {
            return Err(Error::Damaged(verdict.lines().last().unwrap_or_default().into()));
        }
        if version == self.format.steps.len() { (self.format.check)(connection) } else { Ok(()) }
    }

    /// Reads the whole file, on a connection of its own, since the others remember pages as they once were.
    pub(super) fn check(&self) -> Result<()> {
        self.check_snapshot(&self.fresh_snapshot()?)
    }

    fn fresh_snapshot(&self) -> Result<Connection> {
        let connection = self.connect()?;
        connection.execute_batch("BEGIN")?;
        Ok(connection)
    }

    /// Checks the file, and deals with any damage. True if that has emptied it.
    pub fn mend(&self) -> Result<bool> {
        match self.check() {
            Ok(()) => {
                self.lift_fence();
                Ok(false)
            }
            Err(Error::Damaged(cause)) => {
                let _alone = self.custody.as_ref().map(|it| Lock::wait(&it.lock)).transpose()?;
                let is_reset = self.give_up(&cause)?;
                self.refuse_if_fenced().map(|()| is_reset)
            }
            Err(error) => Err(error),
        }
    }

    /// True if it has been emptied. The caller holds the custody's lock.
    pub(super) fn give_up(&self, cause: &str) -> Result<bool> {
        match self.format.if_damaged {
            IfDamaged::Fence(_) => self.put_fence(cause).map(|()| false),
            IfDamaged::Reset(more) => {
                tracing::warn!(file = %self.path.display(), "it is damaged, and will be rebuilt");
                self.reset(more).map(|()| true).map_err(|error| Error::file(&self.path, error))
            }
        }
    }

    /// In place and under SQLite's locks, since other processes may have the file open.
    fn reset(&self, more: &str) -> Result<()> {
        let _turn = self.writer.lock();
        let connection = self.bare_connection()?;
        // Reading the schema, if that can be done, is what keeps the file in WAL mode.
        _ = connection.prepare("SELECT 1 FROM sqlite_schema");
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_RESET_DATABASE, true)?;
        connection.execute_batch("VACUUM")?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_RESET_DATABASE, false)?;
        // A connection takes the schema that it knows for the present one if this number is the same.
        let more = format!("{more}; PRAGMA schema_version = {};", fastrand::u32(1 << 28..1 << 30));
        self.idle.lock().clear();
        self.migrate(&self.connect()?, 0, &more)
    }

    pub(super) fn fence_path(&self) -> PathBuf {
        self.path.with_extension("damaged")
    }

    /// What was found wrong with the file, if it must not be written to.
    pub(super) fn fence(&self) -> Option<String> {
        let can_be =
            self.custody.is_some() && matches!(self.format.if_damaged, IfDamaged::Fence(_));
        can_be.then(|| fs::read_to_string(self.fence_path()).ok()).flatten()
    }

    fn put_fence(&self, cause: &str) -> Result<()> {
        let path = self.fence_path();
        fs::write(&path, clipped(cause, CAUSE_BYTES)).map_err(|error| Error::file(&path, error))
    }

    pub(super) fn lift_fence(&self) {
        _ = fs::remove_file(self.fence_path());
    }

    pub fn refuse_if_fenced(&self) -> Result<()> {
        match (self.fence(), self.format.if_damaged) {
            (Some(cause), IfDamaged::Fence(advice)) => Err(Error::Storage(format!(
                "{} is damaged, and nothing is written to it: {cause}\n{advice}",
                self.path.display()
            ))),
            _ => Ok(()),
        }
    }

    /// One moment of the file, checked, in a file without a name. Writers go on meanwhile.
    pub fn copy(&self) -> Result<File> {
        self.refuse_if_fenced()?;
        let source = self.fresh_snapshot()?;
        self.check_snapshot(&source)?;
        let folder = self.path.parent().unwrap_or(&self.path);
        let named =
            tempfile::NamedTempFile::new_in(folder).map_err(|error| Error::file(folder, error))?;
        let mut copy = Connection::open(named.path())?;
        copy.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
        // Before it holds anything, so that no crash leaves a copy of events that are later deleted.
        let file = named.into_file();
        match Backup::new(&source, &mut copy)?.step(-1)? {
            StepResult::Done => Ok(file),
            _ => Err(Error::file(&self.path, "it is locked; try again")),
        }
    }
}
