//! The only way to change a build: states and their checkpoint go in together.
//!
//! Changes that match no checkpoint yet are staged in temporary tables. Those spill to disk and take no
//! lock on the results file, so a long refold neither fills memory nor holds up other projections.

use std::collections::BTreeSet;

use compact_str::CompactString;
use parking_lot::Mutex;
use rusqlite::Connection;

use super::changes::{Changes, Stamp};
use super::links::Links;
use super::preload::Preload;
use super::tables::Tables;
use super::{Build, Results, fields, outbox, stored_printed, vanished};
use crate::database::{self, Lease, PageCache, Size, Turn};
use crate::model::{Output, Position, Result};

/// How much of what a projection prints is kept, counted from the end.
const PRINTED_BYTES: usize = 256 << 10;
const BULK_CHANGES: u64 = 20_000;
const PAGE_OF_KEYS_BYTES: usize = 8 << 20;

/// What a fold needs to carry on with a key.
#[derive(Debug, Default)]
pub(crate) struct Recalled {
    pub state: Option<String>,
    /// The time of the key's latest input. `i64::MAX` for a key that waits to be refolded.
    pub latest: Option<i64>,
}

pub(crate) struct Draft<'a> {
    pub(super) connection: Mutex<Lease<'a>>,
    pub(super) build: &'a mut Build,
    skips: &'a BTreeSet<u64>,
    stored: Tables,
    preload: Mutex<Preload>,
    staged: Option<Tables>,
    has_late_keys: bool,
    is_large: bool,
    printed: String,
    outputs: Vec<Output>,
}

impl Results {
    /// The caller must be the only one folding `build`.
    pub fn draft<'a>(
        &'a self,
        build: &'a mut Build,
        skips: &'a BTreeSet<u64>,
    ) -> Result<Draft<'a>> {
        Ok(Draft {
            connection: Mutex::new(self.database.connection()?),
            is_large: false,
            stored: build.folded_tables()?,
            preload: Mutex::default(),
            build,
            skips,
            staged: None,
            has_late_keys: false,
            printed: String::new(),
            outputs: Vec::new(),
        })
    }
}

impl Draft<'_> {
    pub fn build(&self) -> &Build {
        self.build
    }

    /// Gives the fold a page cache that suits many keys.
    pub fn expect_many_keys(&mut self) -> Result<()> {
        self.is_large = true;
        // A first commit writes in key order, and is quicker for reusing a few pages.
        match self.checkpoint() {
            0 => Ok(()),
            _ => PageCache::Wide.give_to(self.connection.get_mut()),
        }
    }

    pub fn checkpoint(&self) -> u64 {
        self.build.position.0
    }

    /// How much is staged, or is in a database that is temporary as a whole.
    pub fn temporary_bytes(&mut self) -> Result<u64> {
        let connection = self.connection.get_mut();
        let is_temporary = connection.path().is_none_or(str::is_empty);
        let schemas = [("main", is_temporary), ("temp", self.staged.is_some())];
        schemas
            .into_iter()
            .filter(|&(_, counts)| counts)
            .map(|(it, _)| database::bytes(connection, it))
            .sum()
    }

    /// True if there is nothing to recall.
    pub fn is_blank(&self) -> bool {
        self.checkpoint() == 0 && self.staged.is_none()
    }

    /// While this is true, [`Self::commit`] only stages.
    pub fn has_late_keys(&self) -> bool {
        self.has_late_keys
    }

    /// Looks keys up, stopping early once their states pass `most_bytes`.
    pub fn recall(
        &self,
        keys: &[CompactString],
        timed: bool,
        most_bytes: u64,
    ) -> Result<Vec<Recalled>> {
        self.connection.lock().read(|connection| {
            let (mut all, mut bytes) = (Vec::with_capacity(keys.len()), 0);
            for key in keys {
                if bytes > most_bytes {
                    break;
                }
                let recalled = self.recall_one(connection, key, timed, most_bytes)?;
                bytes += recalled.state.as_ref().map_or(0, String::len) as u64;
                all.push(recalled);
            }
            Ok(all)
        })
    }

    fn recall_one(
        &self,
        connection: &Connection,
        key: &str,
        timed: bool,
        most_bytes: u64,
    ) -> Result<Recalled> {
        let late = "SELECT 1 FROM temp._late WHERE key = ?";
        if timed && self.has_late_keys && connection.prepare_cached(late)?.exists([key])? {
            return Ok(Recalled { state: None, latest: Some(i64::MAX) });
        }
        let state = match self.staged.as_ref().map_or(Ok(None), |it| it.state(connection, key))? {
            None if self.checkpoint() > 0 => {
                self.preload.lock().state((connection, &self.stored), key, 2 * most_bytes)?
            }
            staged => staged.flatten(),
        };
        let mut latest = None;
        for tables in self.layers().filter(|_| timed) {
            latest = latest.max(tables.latest_time(connection, key)?);
        }
        Ok(Recalled { state, latest })
    }

    /// Newest first.
    fn layers(&self) -> impl Iterator<Item = &Tables> {
        self.staged.iter().chain((self.checkpoint() > 0).then_some(&self.stored))
    }

    pub fn add_printed(&mut self, text: &str) {
        self.printed.push_str(text);
        keep_end(&mut self.printed);
    }

    /// The first of `outputs`, which are in order, to take a row of links past `most` bytes.
    pub fn overfilling<'o>(&self, outputs: &'o [Output], most: u64) -> Result<Option<&'o Output>> {
        let links = Links { connection: &self.connection.lock(), build: self.build.id };
        links.overfilling(outputs, self.checkpoint(), most)
    }

    /// Sets what the next [`Self::publish`] links and emits, in order.
    pub fn set_outputs(&mut self, outputs: Vec<Output>) {
        self.outputs = outputs;
    }

    /// Saves changes that complete the fold up to `position`, unless a key is late.
    pub fn commit(&mut self, changes: &[Changes], position: u64) -> Result<()> {
        if self.has_late_keys || changes.iter().any(Changes::has_late_keys) {
            self.stage(changes)
        } else {
            self.publish(changes, position)
        }
    }

    /// Keeps changes for [`Self::recall`] and the next [`Self::publish`].
    pub fn stage(&mut self, changes: &[Changes]) -> Result<()> {
        let staged = Tables::staged();
        self.connection.get_mut().read(|connection| {
            if self.staged.is_none() {
                drop_staged(connection)?;
                staged.create(connection)?;
                connection
                    .execute("CREATE TABLE temp._late (key TEXT PRIMARY KEY) WITHOUT ROWID", [])?;
            }
            staged.write(connection, changes)?;
            let mut mark_late =
                connection.prepare_cached("INSERT OR IGNORE INTO temp._late VALUES (?)")?;
            for change in Changes::merged(changes).filter(|change| change.late) {
                mark_late.execute([change.key])?;
                self.has_late_keys = true;
            }
            Ok(())
        })?;
        self.staged = Some(staged);
        Ok(())
    }

    /// Forgets what is staged.
    pub fn discard(&mut self) {
        self.has_late_keys = false;
        if self.staged.take().is_some() {
            // This only frees space early: `stage` starts by doing the same.
            _ = drop_staged(self.connection.get_mut());
        }
    }

    /// Saves what is staged, then `changes`, with `position` as the checkpoint, in one transaction.
    pub fn publish(&mut self, changes: &[Changes], position: u64) -> Result<()> {
        self.publish_with(changes, position, |_| Ok(()))
    }

    pub(super) fn publish_with(
        &mut self,
        changes: &[Changes],
        position: u64,
        more: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<()> {
        let (skipped, outputs) =
            (self.skips.range(..=position).count(), std::mem::take(&mut self.outputs));
        self.preload.get_mut().outdate();
        let staged = self.staged.as_ref().map_or(Ok(0), |it| it.rows(self.connection.get_mut()))?;
        let count = staged + changes.iter().map(|it| it.len() as u64).sum::<u64>();
        let size = if count < BULK_CHANGES { Size::Small } else { Size::Bulk };
        self.connection.get_mut().write_sized(Turn::Private, size, |connection| {
            let moved = connection
                .prepare_cached(
                    "UPDATE _builds SET position = ?, skipped = ?, commits = commits + 1 WHERE id = ? AND position = ?",
                )?
                .execute((position, skipped, self.build.id, self.build.position.0))?;
            if moved == 0 {
                return Err(vanished(self.build));
            }
            let write = || {
                if let Some(staged) = &self.staged {
                    self.stored.take_in(connection, staged)?;
                }
                self.stored.write(connection, changes)
            };
            // An index is quicker to make than to change in half of its rows.
            if size == Size::Bulk && 2 * count >= self.stored.rows(connection)? {
                fields::anew(connection, &self.build.tables().states, &self.build.fields()?, write)?;
            } else {
                write()?;
            }
            if !outputs.is_empty() {
                Links { connection, build: self.build.id }.append(&outputs)?;
                outbox::add(connection, self.build, &outputs)?;
            }
            more(connection)?;
            save_printed(connection, self.build, &mut self.printed)
        })?;
        let was_first = self.checkpoint() == 0;
        (self.build.position, self.build.skipped) = (Position(position), skipped);
        self.discard();
        if was_first && self.is_large {
            self.expect_many_keys()?;
        }
        Ok(())
    }

    /// Saves what a fold printed on its way to a fault.
    pub fn publish_printed(&mut self) -> Result<()> {
        self.connection
            .get_mut()
            .write(|connection| save_printed(connection, self.build, &mut self.printed))
    }

    /// Up to `count` late keys in order, from `from` on.
    pub fn late_keys(&mut self, from: &str, count: usize) -> Result<Vec<String>> {
        self.keys_in("temp._late", from, count)
    }

    pub(super) fn keys_in(&mut self, table: &str, from: &str, count: usize) -> Result<Vec<String>> {
        let sql = format!("SELECT key FROM {table} WHERE key >= ? ORDER BY key LIMIT ?");
        let mut statement = self.connection.get_mut().prepare_cached(&sql)?;
        let (mut keys, mut bytes) = (Vec::<String>::new(), 0);
        let mut rows = statement.query((from, count))?;
        while bytes < PAGE_OF_KEYS_BYTES
            && let Some(row) = rows.next()?
        {
            keys.push(row.get(0)?);
            bytes += keys[keys.len() - 1].len();
        }
        Ok(keys)
    }

    /// Calls `each` for every input of `key`, in no order. An input may come twice.
    pub fn inputs(&self, key: &str, mut each: impl FnMut(Stamp)) -> Result<()> {
        let connection = self.connection.lock();
        self.layers().try_for_each(|tables| tables.read_inputs(&connection, key, &mut each))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        self.discard();
        if self.is_large {
            _ = PageCache::Usual.give_to(self.connection.get_mut());
        }
    }
}

fn drop_staged(connection: &Connection) -> Result<()> {
    Tables::staged().drop(connection)?;
    Ok(connection.execute_batch("DROP TABLE IF EXISTS temp._late")?)
}

fn save_printed(connection: &Connection, build: &Build, new: &mut String) -> Result<()> {
    if !new.is_empty() {
        let mut text = stored_printed(connection, build)? + &std::mem::take(new);
        keep_end(&mut text);
        connection.execute("REPLACE INTO _output VALUES (?, ?)", (build.id, text))?;
    }
    Ok(())
}

fn keep_end(text: &mut String) {
    text.drain(..text.ceil_char_boundary(text.len().saturating_sub(PRINTED_BYTES)));
}
