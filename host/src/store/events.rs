//! Writing and reading events.

use std::io;
use std::path::Path;

use jiff::Timestamp;

use super::Store;
use super::waits::Wait;
use crate::import::{self, Import, Imported, Source};
use crate::inputs::{Events, Read};
use crate::log::{Deleted, Part, among, part};
use crate::model::{
    Append, Error, Expect, Freshness, NewEvent, Receipt, Result, Revision, Selection, Stream,
};
use crate::results;

const STREAMS_PER_PAGE: usize = 1000;

impl Store {
    /// Appends all of `events` or none, and returns once they are on disk.
    ///
    /// An event whose id is in the stream already is not written again. If that goes for all of them,
    /// the answer is the first append's, whatever `expect` says.
    pub fn append(&self, stream: &str, expect: Expect, events: &[NewEvent]) -> Result<Receipt> {
        let mut outcomes = self.append_group(&[vec![(stream, expect, events)]]);
        Ok(outcomes.remove(0)?[0])
    }

    /// Appends to several streams, all or nothing. There is a receipt for each part.
    pub fn append_all(&self, parts: &[Append]) -> Result<Vec<Receipt>> {
        self.append_each(&[parts]).remove(0)
    }

    /// Makes appends that have nothing to do with each other, in one commit.
    pub(crate) fn append_each(&self, appends: &[&[Append]]) -> Vec<Result<Vec<Receipt>>> {
        self.append_group(
            &appends.iter().map(|parts| parts.iter().map(part).collect()).collect::<Vec<_>>(),
        )
    }

    fn append_group(&self, appends: &[Vec<Part<'_>>]) -> Vec<Result<Vec<Receipt>>> {
        self.retrying(|| self.try_append_group(appends)).unwrap_or_else(|error| {
            let again = |_| match &error {
                Error::Full(message) => Err(Error::Full(message.clone())),
                Error::Input(message) => Err(Error::Input(message.clone())),
                error => Err(Error::Storage(error.to_string())),
            };
            appends.iter().map(again).collect()
        })
    }

    fn try_append_group(&self, appends: &[Vec<Part<'_>>]) -> Result<Vec<Result<Vec<Receipt>>>> {
        let limits = self.log.limits()?;
        self.check_storage(&limits, 0)?;
        let refusals: Vec<_> = appends.iter().map(|_| self.check_rate(&limits).err()).collect();
        let allowed = appends.iter().zip(&refusals).filter(|(_, refusal)| refusal.is_none());
        let allowed: Vec<_> = allowed.map(|(parts, _)| parts.clone()).collect();
        let outcomes = match allowed.is_empty() {
            true => Vec::new(),
            false => self.log.append(Timestamp::now(), &allowed)?,
        };
        Ok(among(refusals, outcomes))
    }

    /// Imports all of a file's rows or none: NDJSON, a JSON array or CSV, gzipped or not.
    pub fn import(&self, file: impl AsRef<Path>, options: &Import) -> Result<Imported> {
        self.import_source(Source::open(file.as_ref(), &self.folder, &self.limits()?)?, options)
    }

    /// As [`Store::import`], from a reader that errors call `name`.
    pub fn import_from(
        &self,
        name: &str,
        reader: impl io::Read,
        options: &Import,
    ) -> Result<Imported> {
        self.import_source(Source::spool(name, reader, &self.folder, &self.limits()?)?, options)
    }

    pub(crate) fn import_source(&self, source: Source, options: &Import) -> Result<Imported> {
        let room = self.retrying(|| self.room_for_events(&self.log.limits()?))?;
        import::run(&self.log, source, options, room, self.clock, &self.progress)
            .map_err(|error| self.explained(error))
    }

    /// Deletes one event, or with no `revision` a whole stream. Numbering carries on after it.
    ///
    /// The next read that waits repairs every projection, and clears the files of the content.
    pub fn delete(&self, stream: &str, revision: Option<Revision>) -> Result<Deleted> {
        self.retrying(|| self.log.delete(stream, revision))
    }

    /// Reads events. Naming a stream that has none is an error.
    pub fn read(&self, read: &Read) -> Result<Events<'_>> {
        let events = self.retrying(|| {
            self.wait_for_read(read)?;
            let sources = self.sources(&self.log.linkers_for("", &read.selection()?)?)?;
            Events::new(&self.log, read, sources)
        })?;
        Ok(events.explaining(|error| self.explained(error)))
    }

    pub(super) fn wait_for_read(&self, read: &Read) -> Result<()> {
        match read.stream.as_ref().map_or(Ok(false), |it| self.log.is_written_by_hand(it))? {
            true => Ok(()),
            false => self.wait_for_events(&read.selection()?, read.freshness),
        }
    }

    /// Waits until projections have emitted and linked for all that has been appended.
    pub fn wait_for_outputs(&self, freshness: Freshness) -> Result<()> {
        self.retrying(|| self.wait_for_events(&Selection::default(), freshness))
    }

    fn wait_for_events(&self, selection: &Selection, freshness: Freshness) -> Result<()> {
        let (Freshness::Wait(_), Some(wait)) = (freshness, Wait::of(freshness)) else {
            return Ok(());
        };
        let began = self.log.moment()?;
        let waited = self.wait_for_feeders("", selection, wait);
        self.finish_deletes(began, wait.deadline);
        waited
    }

    /// The streams whose names start with `prefix`, in name order. Those that projections write are given
    /// as far as they have been folded; see [`Store::wait_for_outputs`].
    pub fn streams<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = Result<Stream>> + 'a {
        self.streams_from(prefix, "")
    }

    /// As [`Store::streams`], from the name `from` on.
    pub(crate) fn streams_from<'a>(
        &'a self,
        prefix: &'a str,
        from: &str,
    ) -> impl Iterator<Item = Result<Stream>> + use<'a> {
        let mut from = Some(prefix.max(from).to_owned());
        let pages = std::iter::from_fn(move || {
            let first = from.take()?;
            Some(match self.retrying(|| self.page_of_streams(&first)) {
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

    /// The streams that a projection has linked into, in name order.
    pub(crate) fn link_streams(&self, name: &str) -> Result<Vec<Stream>> {
        let all =
            |source: results::Source| source.links(|links| links.streams("", u32::MAX as usize));
        self.results.source(name)?.map_or(Ok(Vec::new()), all)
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
