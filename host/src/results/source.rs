//! A serving build, held at one commit for as long as something reads its links or results.

use parking_lot::Mutex;
use rusqlite::Connection;

use super::links::Links;
use super::{Build, Results};
use crate::database::Held;
use crate::model::{Position, Result};

/// The results file's WAL cannot shrink until this is dropped.
pub(crate) struct Source {
    connection: Mutex<Held>,
    pub build: Build,
}

impl Results {
    pub fn source(&self, name: &str) -> Result<Option<Source>> {
        let connection = self.database.connection()?.hold()?;
        let build = Build::serving(&connection, name)?;
        Ok(build.map(|build| Source { connection: Mutex::new(connection), build }))
    }
}

impl Source {
    /// How far towards `head` all of `sources` have been folded.
    pub fn reach(sources: &[Self], head: Position) -> Position {
        sources.iter().map(|source| source.build.position).fold(head, Position::min)
    }

    pub fn links<T>(&self, read: impl FnOnce(Links<'_>) -> Result<T>) -> Result<T> {
        self.read(|connection| read(Links { connection, build: self.build.id }))
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        read(&self.connection.lock())
    }
}
