//! Writing and reading events.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde_json::json;

use super::Store;
use super::waits::Wait;
use crate::database::Size;
use crate::import::{self, Import, Imported, Source};
use crate::inputs::{Events, Read};
use crate::log::Deleted;
use crate::model::{
    Error, Expect, Freshness, NewEvent, Receipt, Result, Revision, Selection, Stream,
};

const STREAMS_PER_PAGE: usize = 1000;

impl Store {
    /// Appends all of `events` or none, and returns once they are on disk.
    ///
    /// An event whose id is in the stream already is not written again. If that goes for all of them,
    /// the answer is the first append's, whatever `expect` says.
    pub fn append(&self, stream: &str, expect: Expect, events: &[NewEvent]) -> Result<Receipt> {
        self.log
            .write(Timestamp::now(), Size::Small, |writer| writer.append(stream, expect, events))
    }

    /// Imports all of a file's rows or none: NDJSON, a JSON array or CSV, gzipped or not.
    pub fn import(&self, file: impl AsRef<Path>, options: &Import) -> Result<Imported> {
        import::run(&self.log, Source::open(file.as_ref(), &self.folder)?, options, &self.progress)
    }

    /// As [`Store::import`], from a reader that errors call `name`.
    pub fn import_from(
        &self,
        name: &str,
        reader: impl io::Read,
        options: &Import,
    ) -> Result<Imported> {
        import::run(&self.log, Source::spool(name, reader, &self.folder)?, options, &self.progress)
    }

    /// Deletes one event, or with no `revision` a whole stream. Numbering carries on after it.
    ///
    /// The next read that waits repairs every projection, and clears the files of the content.
    pub fn delete(&self, stream: &str, revision: Option<Revision>) -> Result<Deleted> {
        self.log.delete(stream, revision)
    }

    /// Reads events. Naming a stream that has none is an error.
    pub fn read(&self, read: &Read) -> Result<Events<'_>> {
        let selection = read.selection()?;
        if !read.stream.as_ref().map_or(Ok(false), |it| self.log.is_written_by_hand(it))? {
            self.wait_for_events(&selection, read.freshness)?;
        }
        Events::new(&self.log, read, self.sources(&self.log.linkers_for("", &selection)?)?)
    }

    /// Waits until projections have emitted and linked for all that has been appended.
    pub fn wait_for_outputs(&self, freshness: Freshness) -> Result<()> {
        self.wait_for_events(&Selection::default(), freshness)
    }

    fn wait_for_events(&self, selection: &Selection, freshness: Freshness) -> Result<()> {
        if let Freshness::At(..) = freshness {
            return Err(Error::input("events cannot be read as of an earlier position"));
        }
        let Some(wait) = Wait::of(freshness) else { return Ok(()) };
        let began = self.log.moment()?;
        let waited = self.wait_for_feeders("", selection, wait);
        self.finish_deletes(began, wait.deadline);
        waited
    }

    /// The lines of an NDJSON file that [`Store::import`] reads back. This folds nothing.
    pub fn export(&self) -> Result<impl Iterator<Item = Result<String>> + '_> {
        let ends = self.log.deleted_ends()?.into_iter().map(|(stream, revision)| {
            Ok(json!({"stream": stream, "revision": revision, "deleted": true}).to_string())
        });
        let events =
            self.read(&Read { raw: true, freshness: Freshness::Stale, ..Read::default() })?;
        Ok(events.map(|event| serde_json::to_string(&event?).map_err(Error::damaged)).chain(ends))
    }

    /// The streams whose names start with `prefix`, in name order. Those that projections write are given
    /// as far as they have been folded; see [`Store::wait_for_outputs`].
    pub fn streams<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = Result<Stream>> + 'a {
        let mut from = Some(prefix.to_owned());
        let pages = std::iter::from_fn(move || {
            Some(match self.page_of_streams(&from.take()?) {
                Ok(mut page) => {
                    page.retain(|stream| stream.name.starts_with(prefix));
                    from = page.get(STREAMS_PER_PAGE - 1).map(|last| format!("{}\0", last.name));
                    page.into_iter().map(Ok).collect()
                }
                Err(error) => vec![Err(error)],
            })
        });
        pages.flatten()
    }

    fn page_of_streams(&self, from: &str) -> Result<Vec<Stream>> {
        let mut page = self.log.streams(from, STREAMS_PER_PAGE)?;
        for source in self.sources(&self.log.linkers()?)?.iter() {
            page.extend(source.links(|links| links.streams(from, STREAMS_PER_PAGE))?);
        }
        page.sort_by(|a, b| a.name.cmp(&b.name));
        page.truncate(STREAMS_PER_PAGE);
        Ok(page)
    }
}
