//! Cuts CSV into rows. A first pass finds what kind each column is, and a second gives the rows.

use std::borrow::Cow;

use csv::StringRecord;

use super::columns::{self, DecimalMark, KeptAsText, Kind, Survey};
use super::mapping::Columns;
use super::records;
use super::row::{EachRow, Row, RowLimit, listed};
use super::source::{NOT_UTF8, Text, count_lines};
use crate::model::{Error, Result, json};

const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];

pub(super) struct Table<'a> {
    text: &'a Text<'a>,
    limit: &'a RowLimit<'a>,
    header: Header,
    /// The names that the mapping uses, each with its column.
    wanted: Vec<(String, usize)>,
    kinds: Vec<Kind>,
    pub kept_as_text: Vec<KeptAsText>,
}

struct Header {
    delimiter: u8,
    line: u64,
    names: Vec<String>,
    /// A space follows every delimiter, so it is layout and not part of the cells.
    is_padded: bool,
}

impl Header {
    /// The first row that holds the `required` columns, under the delimiter that gives it the most.
    fn find(text: &Text<'_>, required: &[&str]) -> Result<Self> {
        let head = text.head()?;
        let score = |header: &Self| {
            let found = required.iter().filter(|name| header.column(name).is_some()).count();
            let filled = header.names.iter().filter(|name| !name.is_empty()).count();
            // With no names to look for, a row of one cell is taken for a title if any row has more.
            (found, if required.is_empty() { filled.min(2) } else { filled.min(1) })
        };
        let mut best: Option<Self> = None;
        for delimiter in DELIMITERS {
            let mut reader = records::parser(delimiter, head.as_slice());
            for record in reader.byte_records().map_while(Result::ok).take(1000) {
                let names =
                    record.iter().map(|name| String::from_utf8_lossy(name).trim().into()).collect();
                let start = record.position().map_or(0, |position| position.byte() as usize);
                let blank = head[start..].iter().take_while(|&&byte| byte == b'\n').count();
                let header = Self {
                    delimiter,
                    is_padded: record.len() > 1
                        && record.iter().skip(1).all(|name| name.starts_with(b" ")),
                    line: count_lines(&head[..start + blank]) + 1,
                    names,
                };
                let rank = |header: &Self| {
                    (score(header), std::cmp::Reverse(header.line), header.names.len())
                };
                if best.as_ref().is_none_or(|best| rank(&header) > rank(best)) {
                    best = Some(header);
                }
            }
        }
        let header = best.ok_or_else(|| text.source.refusal("it has no header row"))?;
        let Some(missing) = required.iter().find(|name| header.column(name).is_none()) else {
            return Ok(header);
        };
        let names = header.names.iter().map(String::as_str).filter(|name| !name.is_empty());
        let cause = match header.names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER))
        {
            true => NOT_UTF8.into(),
            false => {
                format!("no header has the column {missing:?}; this row has {}", listed(names))
            }
        };
        Err(text.at(header.line, Error::Input(cause)))
    }

    fn column(&self, name: &str) -> Option<usize> {
        let lower = name.to_lowercase();
        let names = || self.names.iter();
        names()
            .position(|own| own == name)
            .or_else(|| names().position(|own| own.to_lowercase() == lower))
    }
}

impl<'a> Table<'a> {
    pub fn survey(
        text: &'a Text<'a>,
        columns: &Columns<'_>,
        mark: Option<DecimalMark>,
        limit: &'a RowLimit<'a>,
    ) -> Result<Self> {
        let header =
            Header::find(text, &columns.required).map_err(|error| columns.advise(error))?;
        let wanted = (columns.required.iter().chain(&columns.optional))
            .filter_map(|&name| Some((name.to_owned(), header.column(name)?)))
            .collect();
        let mut table =
            Self { text, limit, header, wanted, kinds: Vec::new(), kept_as_text: Vec::new() };
        let mut surveys = vec![Survey::default(); table.header.names.len()];
        table.records(|record, line| {
            surveys.iter_mut().zip(record).for_each(|(survey, cell)| survey.see(cell, line));
            Ok(())
        })?;
        let names = &mut table.header.names;
        table.kinds = columns::kinds(&surveys, table.header.delimiter, mark).map_err(|doubt| {
            let (name, cell) = (&names[doubt.column], doubt.cell);
            let cause = format!(
                "{cell} in column {name:?} could be a decimal or a number of thousands; \
                 settle it with --decimal-mark point or --decimal-mark comma"
            );
            text.at(doubt.line, Error::Input(cause))
        })?;
        // Spreadsheets leave nameless, empty columns behind, and pandas a nameless index.
        for (index, name) in names.iter_mut().enumerate() {
            if name.is_empty() && table.kinds[index] != Kind::Empty {
                *name = format!("column_{}", index + 1);
            }
        }
        let mut seen = foldhash::HashSet::default();
        if let Some(twice) = names.iter().find(|name| !name.is_empty() && !seen.insert(*name)) {
            return Err(text
                .at(table.header.line, Error::Input(format!("two columns are called {twice:?}"))));
        }
        let reasons = surveys.into_iter().zip(&table.header.names);
        table.kept_as_text =
            reasons.filter_map(|(survey, name)| survey.kept_as_text(name)).collect();
        Ok(table)
    }

    /// Calls `each` with every record below the header that is not empty, and its line.
    fn records(&self, mut each: impl FnMut(&StringRecord, u64) -> Result<()>) -> Result<()> {
        let mut header = None;
        records::read(
            self.text,
            self.header.delimiter,
            self.header.line,
            self.limit,
            |record, line| {
                let Some(header) = &header else {
                    header = Some(record.clone());
                    return Ok(());
                };
                // Files that were joined end to end repeat their header.
                if is_same_header(header, record) || record.as_slice().trim().is_empty() {
                    return Ok(());
                }
                self.check_width(record)?;
                each(record, line)
            },
        )
    }

    fn check_width(&self, record: &StringRecord) -> Result<()> {
        let names = &self.header.names;
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        if record.len() < named
            || record.iter().skip(names.len()).any(|cell| !cell.trim().is_empty())
        {
            let (cells, columns) = (record.len(), names.len());
            return Err(Error::Input(format!(
                "this row has {cells} cells, and the header has {columns}"
            )));
        }
        Ok(())
    }

    pub fn rows(&self, each: &mut EachRow<'_>) -> Result<()> {
        let keys: Vec<_> =
            self.header.names.iter().map(|name| serde_json::json!(name).to_string()).collect();
        let mut whole = Vec::new();
        self.records(|record, line| {
            whole.clear();
            for (index, key) in keys.iter().enumerate().filter(|(_, key)| *key != "\"\"") {
                whole.push(if whole.is_empty() { b'{' } else { b',' });
                whole.extend_from_slice(key.as_bytes());
                whole.push(b':');
                let cell = record.get(index).unwrap_or_default();
                self.kinds[index]
                    .write(if self.header.is_padded { cell.trim() } else { cell }, &mut whole)?;
            }
            whole.extend_from_slice(if whole.is_empty() { b"{}" } else { b"}" });
            let whole = str::from_utf8(&whole).expect("made of text");
            each(&Record { table: self, record, whole }, line)
        })
    }
}

fn is_same_header(header: &StringRecord, record: &StringRecord) -> bool {
    header.len() > 1 && record.iter().map(|cell| cell.trim_start_matches('\u{feff}')).eq(header)
}

struct Record<'a> {
    table: &'a Table<'a>,
    record: &'a StringRecord,
    whole: &'a str,
}

impl Record<'_> {
    fn cell(&self, name: &str) -> Option<&str> {
        let (_, column) = self.table.wanted.iter().find(|(wanted, _)| wanted == name)?;
        Some(self.record.get(*column)?.trim()).filter(|cell| !cell.is_empty())
    }
}

impl Row for Record<'_> {
    fn whole(&self) -> &str {
        self.whole
    }

    fn lack(&self, _: &str) -> String {
        "is empty in this row".into()
    }

    fn stray_field(&self, _: &[&str]) -> Option<&str> {
        let Table { header, wanted, .. } = self.table;
        let is_wanted = |column| wanted.iter().any(|&(_, wanted)| wanted == column);
        let mut names = header.names.iter().enumerate();
        names
            .find(|&(column, name)| !name.is_empty() && !is_wanted(column))
            .map(|(_, name)| name.as_str())
    }

    fn text(&self, name: &str) -> Result<Option<Cow<'_, str>>> {
        Ok(self.cell(name).map(Cow::from))
    }

    fn json(&self, name: &str) -> Result<Option<&str>> {
        let cell = self.cell(name);
        if let Some(Err(error)) = cell.map(json::checked) {
            return Err(Error::Input(format!(
                "column {name:?} is not JSON: {}",
                json::cause(&error)
            )));
        }
        Ok(cell)
    }
}
