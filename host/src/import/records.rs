//! CSV records with their lines. The parser forgives any quoting, so the text of each is checked here too:
//! a stray quote would otherwise vanish, or swallow the rows after it.

use std::io::{self, Read};

use csv::{ReaderBuilder, StringRecord};

use super::row::RowLimit;
use super::source::{BAD_ENCODING, Text, count_lines};
use crate::model::{Error, Result};

const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// False if a quote is a character like any other.
    pub has_quotes: bool,
}

impl Dialect {
    pub fn parser<R: Read>(self, text: R) -> csv::Reader<R> {
        let mut builder = ReaderBuilder::new();
        builder
            .delimiter(self.delimiter)
            .quoting(self.has_quotes)
            .has_headers(false)
            .flexible(true);
        builder.buffer_capacity(BUFFER_BYTES).from_reader(text)
    }
}

/// Calls `each` for every record from line `first_line` on.
pub(super) fn read(
    text: &Text<'_>,
    dialect: Dialect,
    first_line: u64,
    limit: &RowLimit<'_>,
    mut each: impl FnMut(&StringRecord, u64) -> Result<()>,
) -> Result<()> {
    let mut parser =
        dialect.parser(Kept { inner: text.open()?, bytes: Vec::new(), used: 0, most: limit.bytes });
    let mut record = StringRecord::new();
    loop {
        let start = parser.position().clone();
        let outcome = parser.read_record(&mut record);
        let length = (parser.position().byte() - start.byte()) as usize;
        let written = parser.get_mut().use_up(length);
        let blank = written.iter().take_while(|&&byte| byte == b'\n').count();
        let line = start.line() + count_lines(&written[..blank]);
        let taken = match outcome {
            Ok(false) => return Ok(()),
            Ok(true) if line < first_line => Ok(()),
            Ok(true) if !dialect.has_quotes => each(&record, line),
            Ok(true) => check_quotes(&written[blank..], dialect.delimiter)
                .map_err(|cause| {
                    Error::Input(format!(
                        "{cause} (if quotes are plain text here, pass --literal-quotes)"
                    ))
                })
                .and_then(|()| each(&record, line)),
            Err(error) => match error.kind() {
                csv::ErrorKind::Io(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                    Err(limit.exceeded("or close the quote that opens here"))
                }
                csv::ErrorKind::Utf8 { .. } => Err(Error::input(BAD_ENCODING)),
                _ => return Err(text.source.refusal(error)),
            },
        };
        taken.map_err(|cause| text.at(line, cause))?;
    }
}

fn check_quotes(mut rest: &[u8], delimiter: u8) -> Result<(), &'static str> {
    while let Some(quote) = memchr::memchr(b'"', rest) {
        let before = rest[..quote].rsplit(|&byte| byte == delimiter).next().unwrap_or_default();
        rest = &rest[quote + 1..];
        if before.is_empty() {
            loop {
                let close =
                    memchr::memchr(b'"', rest).ok_or("a quote that opens here is never closed")?;
                rest = &rest[close + 1..];
                let Some(after_pair) = rest.strip_prefix(b"\"") else { break };
                rest = after_pair;
            }
        } else if before.trim_ascii().is_empty() {
            return Err(
                "a space stands before an opening quote, which makes the quote part of the text",
            );
        }
        let (cell_end, later) =
            rest.split_at(memchr::memchr(delimiter, rest).unwrap_or(rest.len()));
        if before.is_empty() && !cell_end.trim_ascii().is_empty() {
            return Err(
                "text follows a closing quote; quote the whole cell, and double the quotes inside it",
            );
        }
        rest = later;
    }
    Ok(())
}

/// Keeps what the parser has taken until its record is known, up to a limit.
struct Kept<R> {
    inner: R,
    bytes: Vec<u8>,
    /// How much of `bytes` belongs to earlier records.
    used: usize,
    most: usize,
}

impl<R> Kept<R> {
    fn use_up(&mut self, length: usize) -> &[u8] {
        self.used += length;
        &self.bytes[self.used - length..self.used]
    }
}

impl<R: Read> Read for Kept<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.drain(..std::mem::take(&mut self.used));
        if self.bytes.len() > self.most {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let count = self.inner.read(buffer)?;
        self.bytes.extend_from_slice(&buffer[..count]);
        Ok(count)
    }
}
