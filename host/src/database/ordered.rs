//! A file that several machines keep alike, by making the same writes in the same order.

use std::any::Any;
use std::fs::{self, File};
use std::io::{self, BufRead, BufWriter, Read, Seek, Write};
use std::path::Path;

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, OptionalExtension};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use super::Database;
use crate::model::{Error, Result};

const BODY_IN_MEMORY: usize = 1 << 20;

/// How far a file has got in the order. It commits with each write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Place {
    /// Which order it is.
    pub id: String,
    /// The order goes on in a new stream now and then. This is 0 until the file has begun to follow it.
    pub generation: u64,
    pub sequence: u64,
    /// Of the entry at `sequence`.
    pub digest: String,
    /// Earlier generations are still needed, since this one has no snapshot yet.
    pub lacks_snapshot: bool,
    /// Something has been deleted in this generation.
    pub has_deleted: bool,
    /// About how much this generation's entries hold, and its snapshot.
    pub bytes: u64,
    pub snapshot_bytes: u64,
}

impl Place {
    fn load(connection: &Connection) -> Result<Option<Self>> {
        let mut statement = connection.prepare_cached("SELECT place FROM place")?;
        let text: Option<String> = statement.query_row([], |row| row.get(0)).optional()?;
        text.map(|text| serde_json::from_str(&text).map_err(Error::damaged)).transpose()
    }

    pub fn save(&self, connection: &Connection) -> Result<()> {
        let mut statement = connection.prepare_cached("REPLACE INTO place VALUES (1, ?)")?;
        Ok(statement.execute([serde_json::json!(self).to_string()]).map(drop)?)
    }
}

/// By what right a transaction writes.
#[derive(Clone, Copy)]
pub(crate) enum Turn<'a> {
    /// It changes nothing that other machines have.
    Private,
    /// It is refused if the file follows an order.
    Alone,
    /// Its caller syncs it, together with those that follow.
    Ordered(&'a Place),
}

impl Turn<'_> {
    pub(super) fn take<T>(
        self,
        connection: &Connection,
        transact: impl FnOnce(&dyn Fn() -> Result<()>) -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::Private => transact(&|| Ok(())),
            Self::Alone if Place::load(connection)?.is_some() => Err(not_alone()),
            Self::Alone => transact(&|| Ok(())),
            Self::Ordered(place) => {
                connection.execute_batch("PRAGMA synchronous = NORMAL")?;
                let outcome = transact(&|| place.save(connection));
                connection.execute_batch("PRAGMA synchronous = FULL")?;
                outcome
            }
        }
    }
}

pub(crate) fn not_alone() -> Error {
    Error::input(
        "this data folder is a node's of a cluster, and is written only through `foldhost serve --nats`; \
         `foldhost leave` makes it one machine's again",
    )
}

/// What a command has answered, of whatever type that command's answers are.
pub(crate) type Outcome = Box<dyn Any + Send>;

pub(crate) fn typed<T: 'static>(outcome: Outcome) -> T {
    *outcome.downcast().expect("each command has one type of outcome")
}

pub(crate) fn boxed<T: Send + 'static>(outcome: Result<T>) -> Result<Outcome> {
    outcome.map(|it| Box::new(it) as Outcome)
}

/// Puts commands in the order that all machines follow.
pub(crate) trait Orderer: Send + Sync {
    /// Returns the command's outcome, once this machine has applied it. If it has deleted anything, that is to
    /// leave the order too.
    fn submit(&self, proposal: Proposal, may_delete: bool) -> Result<Outcome>;
}

/// What follows a command, and may not fit in memory.
pub(crate) struct Body(BufWriter<SpooledTempFile>);

fn unspooled(error: io::Error) -> Error {
    Error::Storage(format!("cannot use a temporary file: {error}"))
}

impl Body {
    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes).map_err(unspooled)
    }

    pub fn add_line(&mut self, item: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.0, item).map_err(|error| unspooled(error.into()))?;
        self.add(b"\n")
    }
}

/// The next of what [`Body::add_line`] has written.
pub(crate) fn next_line<T: DeserializeOwned>(lines: &mut dyn BufRead) -> Result<Option<T>> {
    let mut line = String::new();
    lines.read_line(&mut line).map_err(unspooled)?;
    let unknown =
        |_| Error::Storage("a command cannot be read; a newer foldhost may have made it".into());
    (!line.is_empty()).then(|| serde_json::from_str(&line).map_err(unknown)).transpose()
}

/// A line with a command, and then its body.
pub(crate) struct Proposal {
    command: Vec<u8>,
    body: Body,
}

impl Proposal {
    pub fn new(command: &impl Serialize, body: Body) -> Result<Self> {
        let mut command = serde_json::to_vec(command).map_err(Error::input)?;
        command.push(b'\n');
        Ok(Self { command, body })
    }

    /// From the start, each time.
    pub fn reader(&mut self) -> Result<impl Read + '_> {
        self.body.0.rewind().map_err(unspooled)?;
        Ok(self.command.as_slice().chain(self.body.0.get_mut()))
    }
}

impl Database {
    pub fn new_body(&self) -> Body {
        let folder = self.path.parent().unwrap_or(&self.path);
        Body(BufWriter::new(tempfile::spooled_tempfile_in(BODY_IN_MEMORY, folder)))
    }

    /// None unless the file follows an order.
    pub fn place(&self) -> Result<Option<Place>> {
        Place::load(&*self.connection()?)
    }

    pub fn set_place(&self, place: Option<&Place>) -> Result<()> {
        self.write(|connection| match place {
            Some(place) => place.save(connection),
            None => Ok(connection.execute("DELETE FROM place", []).map(drop)?),
        })
    }

    /// Has another machine's [copy](Self::copy) take the place of all that the file holds, in one transaction.
    ///
    /// The copy is checked first, and `adapt` puts this machine's own things into it.
    pub fn install(
        &self,
        copy: &mut dyn Read,
        adapt: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<()> {
        let folder = self.path.with_extension("incoming");
        _ = fs::remove_dir_all(&folder);
        let installed = self.install_through(&folder, copy, adapt);
        _ = fs::remove_dir_all(&folder);
        installed.and_then(|()| self.empty_wal()).map(drop)
    }

    fn install_through(
        &self,
        folder: &Path,
        copy: &mut dyn Read,
        adapt: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<()> {
        let path = folder.join("copy.db");
        let written =
            fs::create_dir(folder).and_then(|()| io::copy(copy, &mut File::create(&path)?));
        written.map_err(|error| Error::file(&path, error))?;
        let source = Self::open(path, self.format, &folder.join("lock"))?;
        source.write(adapt)?;
        let _turn = self.writer.lock();
        self.refuse_if_fenced()?;
        match Backup::new(&*source.connection()?, &mut self.connect()?)?.step(-1)? {
            StepResult::Done => Ok(()),
            _ => Err(Error::file(&self.path, "it is locked")),
        }
    }
}
