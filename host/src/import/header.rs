//! Finds a CSV file's header row and delimiter.

use std::cmp::Reverse;

use csv::StringRecord;

use super::records::Dialect;
use super::row::listed;
use super::source::{BAD_ENCODING, Text, count_lines};
use crate::model::{Error, Result};

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
const ROWS_SEARCHED: usize = 1000;

#[derive(Clone)]
pub(super) struct Header {
    pub dialect: Dialect,
    pub line: u64,
    pub names: Vec<String>,
    /// A space follows every delimiter, so it is layout and not part of the cells.
    pub is_padded: bool,
}

/// What the user has said, in place of a guess.
pub(super) struct Given {
    pub delimiter: Option<u8>,
    pub line: Option<u64>,
    pub has_quotes: bool,
}

impl Header {
    /// The first row that holds the `required` columns, under the delimiter that suits it best.
    pub fn find(text: &Text<'_>, required: &[&str], given: &Given) -> Result<Self> {
        let head = text.head()?;
        let delimiters = given.delimiter.map_or(DELIMITERS.into(), |delimiter| vec![delimiter]);
        let readings: Vec<_> = (delimiters.into_iter())
            .map(|delimiter| {
                Self::candidates(&head, Dialect { delimiter, has_quotes: given.has_quotes })
            })
            .collect();
        let (header, below) = (readings.iter())
            .flat_map(|rows| (0..rows.len()).filter_map(|index| rows[index..].split_first()))
            .filter(|(row, _)| given.line.is_none_or(|line| line == row.line))
            .min_by_key(|(row, below)| Reverse(row.rank(required, below.first())))
            .ok_or_else(|| text.source.refusal("it has no header row there"))?;

        if let Some(missing) = required.iter().find(|name| header.column(name).is_none()) {
            let cause = match header.filled().any(|name| name.contains(char::REPLACEMENT_CHARACTER))
            {
                true => BAD_ENCODING.into(),
                false => format!(
                    "no header has the column {missing:?}; this row has {}",
                    listed(header.filled())
                ),
            };
            return Err(text.at(header.line, Error::Input(cause)));
        }
        // A title block can mention the columns too. An empty row then parts it from the real header.
        let is_rival = |(above, row): &(&Self, &Self)| {
            row.line > above.line + 1
                && !row.filled().map(str::to_lowercase).eq(header.filled().map(str::to_lowercase))
                && row.holds(required) == required.len()
        };
        match std::iter::once(header).chain(below).zip(below).find(is_rival) {
            Some((_, rival)) if given.line.is_none() && !required.is_empty() => {
                let cause = format!(
                    "this or line {} could be the header; say which with --header-line",
                    rival.line
                );
                Err(text.at(header.line, Error::Input(cause)))
            }
            _ => Ok(header.clone()),
        }
    }

    /// The first rows that are not empty.
    fn candidates(head: &[u8], dialect: Dialect) -> Vec<Self> {
        let records = dialect.parser(head).into_byte_records().map_while(Result::ok);
        let rows = records.take(ROWS_SEARCHED).filter_map(|record| {
            let start = record.position()?;
            let blank = head[start.byte() as usize..].split(|&byte| byte != b'\n').next()?;
            Some(Self {
                dialect,
                line: start.line() + count_lines(blank),
                names: record
                    .iter()
                    .map(|name| String::from_utf8_lossy(name).trim().into())
                    .collect(),
                is_padded: record.len() > 1
                    && record.iter().skip(1).all(|name| name.starts_with(b" ")),
            })
        });
        rows.filter(|row| row.filled().next().is_some()).collect()
    }

    /// Higher is better.
    fn rank(&self, required: &[&str], next: Option<&Self>) -> impl Ord + use<> {
        // With no names to look for, a row of one cell is taken for a title if any row has more.
        let is_no_title = !required.is_empty() || self.filled().nth(1).is_some();
        let is_table =
            self.names.len() > 1 && next.is_none_or(|next| next.names.len() == self.names.len());
        // Commas turn up inside names and numbers far more often than the other delimiters do.
        let is_unlikely_by_chance = is_table && self.dialect.delimiter != b',';
        (
            self.holds(required),
            is_no_title,
            Reverse(self.line),
            is_table,
            is_unlikely_by_chance,
            self.names.len(),
        )
    }

    fn holds(&self, names: &[&str]) -> usize {
        names.iter().filter(|name| self.column(name).is_some()).count()
    }

    fn filled(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        let (lower, names) = (name.to_lowercase(), || self.names.iter());
        names()
            .position(|own| own == name)
            .or_else(|| names().position(|own| own.to_lowercase() == lower))
    }
}

/// The header's own cells, by which its repeats are known.
pub(super) struct WrittenHeader(Vec<String>);

impl WrittenHeader {
    pub fn new(record: &StringRecord) -> Self {
        Self(Self::names(record).map(String::from).collect())
    }

    fn names(record: &StringRecord) -> impl Iterator<Item = &str> {
        // After a byte-order mark, the parser takes a quote for part of the cell.
        record
            .iter()
            .map(|cell| cell.strip_prefix('\u{feff}').map_or(cell, |cell| cell.trim_matches('"')))
            .map(str::trim)
    }

    /// The same names in another order are an error, since the rows below them would be misread.
    pub fn is_repeated_by(&self, record: &StringRecord) -> Result<bool> {
        let own = || self.0.iter().map(String::as_str).filter(|name| !name.is_empty());
        let is_own = |name: &str| name.is_empty() || own().any(|it| it.eq_ignore_ascii_case(name));
        let is_there = |name: &str| Self::names(record).any(|it| it.eq_ignore_ascii_case(name));
        if self.0.len() < 2 || !Self::names(record).all(is_own) || !own().all(is_there) {
            return Ok(false);
        }
        if Self::names(record).zip(&self.0).all(|(name, own)| name.eq_ignore_ascii_case(own)) {
            return Ok(true);
        }
        Err(Error::input(
            "the header comes again here with its columns in another order; import each part by itself",
        ))
    }
}
