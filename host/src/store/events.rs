//! Writing and reading events.

use std::io;
use std::path::Path;

use jiff::Timestamp;

use super::Store;
use crate::database::Size;
use crate::import::{self, Import, Imported, Source};
use crate::log::{Events, Read, Stream};
use crate::model::{Expect, NewEvent, Receipt, Result};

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

    /// Reads events. Naming a stream that does not exist is an error.
    pub fn read(&self, read: &Read) -> Result<Events<'_>> {
        self.log.read(read)
    }

    /// The streams whose names start with `prefix`, in name order.
    pub fn streams<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = Result<Stream>> + 'a {
        let mut from = Some(prefix.to_owned());
        let pages = std::iter::from_fn(move || {
            Some(match self.log.streams(&from.take()?, STREAMS_PER_PAGE) {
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
}
