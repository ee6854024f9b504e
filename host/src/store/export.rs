//! Exports. Damage is passed over and told at the end, since an export is what saves the rest of a damaged log.

use std::ops::RangeInclusive;

use itertools::Itertools;
use serde_json::json;

use super::{PAGE_BYTES, Store};
use crate::log::{Block, owned};
use crate::model::{Error, Result};

/// If the log's end cannot be read, so many positions in a row that cannot either are taken for it.
const MOST_MISSES: u64 = 100_000;

/// How far an export has got.
pub(crate) struct Export {
    next: u64,
    head: Option<u64>,
    /// The lines that follow the events, until they have been given.
    ending: Option<Vec<String>>,
    lost: Vec<RangeInclusive<u64>>,
    damage: Option<Error>,
}

impl Export {
    fn unless_damaged<T>(&mut self, read: Result<T>) -> Result<Option<T>> {
        match read {
            Err(damage @ Error::Damaged(_)) => _ = self.damage.insert(damage),
            read => return read.map(Some),
        }
        Ok(None)
    }

    fn has_more(&self) -> bool {
        let has_given_up =
            || self.lost.last().is_some_and(|it| it.end() - it.start() >= MOST_MISSES);
        self.head.map_or_else(|| !has_given_up(), |head| self.next <= head)
    }

    fn miss(&mut self) {
        let first =
            self.lost.pop_if(|it| it.end() + 1 == self.next).map_or(self.next, |it| *it.start());
        self.lost.push(first..=self.next);
        self.next += 1;
    }
}

impl Store {
    /// The lines of an NDJSON file that [`Store::import`] reads back. This folds nothing.
    ///
    /// Of a damaged log it gives every event that can be read, and then an error that names the others.
    pub fn export(&self) -> Result<impl Iterator<Item = Result<String>> + '_> {
        let mut export = Some(self.start_export()?);
        let pages = std::iter::from_fn(move || {
            let page = self.export_page(export.as_mut()?).transpose()?;
            export.take_if(|_| page.is_err());
            Some(page)
        });
        Ok(pages.flatten_ok())
    }

    pub(crate) fn start_export(&self) -> Result<Export> {
        let mut export =
            Export { next: 1, head: None, ending: None, lost: Vec::new(), damage: None };
        let line =
            |(stream, revision)| json!({"stream": stream, "revision": revision, "deleted": true});
        let ends = export.unless_damaged(self.log.deleted_ends())?.unwrap_or_default();
        export.ending = Some(ends.into_iter().map(|end| line(end).to_string()).collect());
        export.head = export.unless_damaged(self.log.head())?.map(|head| head.0);
        Ok(export)
    }

    /// None at the end.
    pub(crate) fn export_page(&self, export: &mut Export) -> Result<Option<Vec<String>>> {
        let (connection, mut lines, mut bytes) = (self.log.connection()?, Vec::new(), 0);
        while export.has_more() && bytes < PAGE_BYTES {
            let read = Block::holding(&connection, export.next).and_then(|block| {
                let (last, mut events) =
                    (block.last().min(export.head.unwrap_or(u64::MAX)), Vec::new());
                block.events(&(export.next..=last), |event| events.push(owned(&event)))?;
                let line =
                    |event: Result<_>| serde_json::to_string(&event?).map_err(Error::damaged);
                Ok((last, block.bytes(), events.into_iter().map(line).collect::<Result<Vec<_>>>()?))
            });
            match export.unless_damaged(read)? {
                Some((last, size, more)) => {
                    (export.next, bytes) = (last + 1, bytes + size);
                    lines.extend(more);
                }
                None => export.miss(),
            }
        }
        if bytes > 0 {
            return Ok(Some(lines));
        } else if export.ending.is_some() {
            return Ok(export.ending.take());
        }
        match export.damage.take() {
            None => Ok(None),
            Some(damage) => {
                let ranges =
                    export.lost.iter().take(20).map(|it| format!("{} to {}", it.start(), it.end()));
                let lost = if export.lost.is_empty() {
                    "none".into()
                } else {
                    ranges.collect_vec().join(", ")
                };
                Err(Error::Storage(format!(
                    "{}\nPositions that this export lacks: {lost}",
                    self.explained(damage)
                )))
            }
        }
    }
}
