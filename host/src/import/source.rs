//! A file to import, and its text.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use super::row::RowLimit;
use crate::model::{Error, Limit, Limits, Progress, Result};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const BUFFER_BYTES: usize = 64 << 10;
/// How much is looked at to tell the format and find a header.
const HEAD_BYTES: u64 = 1 << 20;
pub(super) const BAD_ENCODING: &str = "these bytes are not text in the file's encoding, which is UTF-8 unless \
                                       you name another, for instance with --encoding windows-1252";

/// Bytes that can be read more than once.
pub(crate) struct Source {
    pub(super) name: String,
    file: File,
    /// The rest of a pipe was left unread, so the file's end is an error.
    is_cut: bool,
}

impl Source {
    pub fn open(path: &Path, scratch: &Path, limits: &Limits) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| Error::Input(format!("{name}: {error}")))?;
        if path.is_file() {
            Ok(Self::of_file(&name, file))
        } else {
            Self::spool(&name, file, scratch, limits)
        }
    }

    pub fn of_file(name: &str, file: File) -> Self {
        Self { name: name.into(), file, is_cut: false }
    }

    /// Copies a pipe into a nameless file, so that a slow writer never holds the log's lock.
    ///
    /// A pipe need not end, so this stops at the storage quota, and in what is too long to be a row.
    pub fn spool(name: &str, reader: impl Read, scratch: &Path, limits: &Limits) -> Result<Self> {
        let file = tempfile::tempfile_in(scratch).map_err(|error| Error::file(scratch, error))?;
        let (source, mut reader) =
            (Self::of_file(name, file), BufReader::with_capacity(BUFFER_BYTES, reader));
        let (mut total, mut unbroken) = (0, 0);
        // Room for UTF-16, and for reading ahead, so that the row's reader can tell its line.
        while unbroken <= 4 * RowLimit::new(limits).bytes {
            let chunk = match reader.fill_buf() {
                Ok([]) => return Ok(source),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                chunk => chunk.map_err(|error| source.refusal(error))?,
            };
            let (count, may_end_row) = (chunk.len(), chunk.iter().any(|it| b"\n\r,}".contains(it)));
            total += count as u64;
            unbroken = if may_end_row { 0 } else { unbroken + count };
            if limits.quota(Limit::StorageBytes).is_some_and(|quota| total > quota) {
                return Err(limits.full());
            }
            (&source.file).write_all(chunk).map_err(|error| Error::file(scratch, error))?;
            reader.consume(count);
        }
        Ok(Self { is_cut: true, ..source })
    }

    pub(super) fn refusal(&self, cause: impl Display) -> Error {
        Error::Input(format!("{}: {cause}", self.name))
    }

    /// Two arrays of one document count as two files. It gives up once it `is_needless`.
    pub(super) fn digest(
        &self,
        root: Option<&str>,
        is_needless: &AtomicBool,
    ) -> io::Result<String> {
        let mut hasher = blake3::Hasher::new();
        let (mut buffer, mut offset) = (vec![0; BUFFER_BYTES], 0);
        // At offsets of its own, since the text is being read meanwhile.
        while let count @ 1.. = self.file.read_at(&mut buffer, offset)? {
            if is_needless.load(Relaxed) {
                return Err(io::ErrorKind::Interrupted.into());
            }
            hasher.update(&buffer[..count]);
            offset += count as u64;
        }
        hasher.update(root.unwrap_or_default().as_bytes());
        Ok(hasher.finalize().to_hex().to_string())
    }

    fn rewound(&self) -> Result<&File> {
        (&self.file).rewind().map_err(|error| self.refusal(error))?;
        Ok(&self.file)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    Csv,
}

/// A source as UTF-8 with `\n` for every line break.
pub(super) struct Text<'a> {
    pub source: &'a Source,
    encoding: Option<&'static Encoding>,
    progress: &'a Progress,
}

impl<'a> Text<'a> {
    pub fn new(source: &'a Source, label: Option<&str>, progress: &'a Progress) -> Result<Self> {
        let named = label.map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
                Error::Input(format!(
                    "no encoding is called {label:?}; try windows-1252, utf-16le or shift_jis"
                ))
            })
        });
        // The decoder would patch over bad UTF-8, which the readers refuse.
        let encoding = named.transpose()?.filter(|&encoding| encoding != encoding_rs::UTF_8);
        Ok(Self { source, encoding, progress })
    }

    /// Reads from the start. Only one reader may be in use at a time.
    pub fn open(&self) -> Result<impl Read + use<'a>> {
        let file = self.source.rewound()?;
        let total = file.metadata().map_or(0, |metadata| metadata.len());
        let mut bytes = BufReader::with_capacity(
            BUFFER_BYTES,
            Watched { file, is_cut: self.source.is_cut, done: 0, total, progress: self.progress },
        );
        let is_gzip =
            bytes.fill_buf().map_err(|error| self.source.refusal(error))?.starts_with(GZIP_MAGIC);
        let bytes: Box<dyn Read> =
            if is_gzip { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
        let mut bytes = BufReader::new(bytes);
        let marked =
            Encoding::for_bom(bytes.fill_buf().map_err(|error| self.source.refusal(error))?);
        let encoding = marked.map(|(encoding, _)| encoding).or(self.encoding);
        let is_decoded = encoding.is_some_and(|encoding| encoding != encoding_rs::UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(self.encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        Ok(Tidied { inner: decoder.build(bytes), is_decoded, after_return: false })
    }

    pub fn head(&self) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.open()?
            .take(HEAD_BYTES)
            .read_to_end(&mut head)
            .map_err(|error| self.source.refusal(error))?;
        Ok(head)
    }

    pub fn format(&self) -> Result<Format> {
        let head = self.head()?;
        if let Some(nul) = memchr::memchr(0, &head) {
            let cause = "this is not text, for it has a NUL byte; unpack an archive, save a spreadsheet as CSV, \
                         or pass --encoding utf-16le for UTF-16 with no byte-order mark";
            return Err(self.at(count_lines(&head[..nul]) + 1, Error::input(cause)));
        }
        let mut marks = head.iter().filter(|byte| !byte.is_ascii_whitespace());
        let name = self.source.name.to_ascii_lowercase();
        let is_named_json = [".json", ".ndjson", ".jsonl"]
            .iter()
            .any(|end| name.trim_end_matches(".gz").ends_with(end));
        Ok(match (marks.next(), marks.next()) {
            _ if is_named_json => Format::Json,
            // A title or a column's name can start with a bracket too.
            (Some(b'['), Some(b'A'..=b'Z' | b'a'..=b'z')) => Format::Csv,
            (Some(b'['), Some(b'0'..=b'9')) if name.ends_with(".csv") => Format::Csv,
            (None | Some(b'{' | b'['), _) => Format::Json,
            _ => Format::Csv,
        })
    }

    pub fn at(&self, line: u64, cause: Error) -> Error {
        Error::in_file(&self.source.name, line, cause)
    }
}

struct Watched<'a> {
    file: &'a File,
    is_cut: bool,
    done: u64,
    total: u64,
    progress: &'a Progress,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        if count == 0 && self.is_cut {
            return Err(io::Error::other(
                "it goes on for too long without a row; is it CSV or JSON?",
            ));
        }
        self.done += count as u64;
        (self.progress)(self.done, self.total);
        Ok(count)
    }
}

/// Turns CRLF and CR into LF, so that line numbers and quoted line breaks come out the same for all.
///
/// A decoder patches over bad bytes with U+FFFD. That is made bad UTF-8, which the readers refuse by line.
struct Tidied<R> {
    inner: R,
    is_decoded: bool,
    after_return: bool,
}

impl<R: Read> Read for Tidied<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.inner.read(buffer)?;
            if self.is_decoded
                && let Some(patch) = memchr::memmem::find(&buffer[..count], "\u{fffd}".as_bytes())
            {
                buffer[patch] = 0xff;
            }
            if count == 0
                || (!self.after_return && memchr::memchr(b'\r', &buffer[..count]).is_none())
            {
                return Ok(count);
            }
            let mut kept = 0;
            for index in 0..count {
                let byte = buffer[index];
                if !(byte == b'\n' && self.after_return) {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}

pub(super) fn count_lines(text: &[u8]) -> u64 {
    match text {
        [] => 0,
        [byte] => u64::from(*byte == b'\n'),
        // Most rows have none, and a search is quicker than a count.
        _ => memchr::memchr(b'\n', text)
            .map_or(0, |first| memchr::memchr_iter(b'\n', &text[first..]).count() as u64),
    }
}
