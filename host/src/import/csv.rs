//! Cuts CSV into rows. A first pass finds what kind each column is, and a second gives the rows.

use std::borrow::Cow;

use csv::StringRecord;

use super::columns::{Columns, DecimalMark};
use super::header::{Given, Header, WrittenHeader};
use super::mapping::Needs;
use super::records;
use super::row::{EachRow, Row, RowLimit};
use super::source::Text;
use crate::model::{Error, Result, json};

/// Settles what is otherwise found out from a CSV file itself.
#[derive(Clone, Debug, Default)]
pub struct Csv {
    /// What stands between cells.
    pub delimiter: Option<char>,
    /// The line of the header, from 1.
    pub header_line: Option<u64>,
    /// Quotes are characters like any other.
    pub literal_quotes: bool,
    /// What stands before a number's fraction. The other mark then separates thousands.
    pub decimal_mark: Option<DecimalMark>,
    /// Columns that stay text, whatever they hold.
    pub text_columns: Vec<String>,
}

pub(super) struct Table<'a> {
    text: &'a Text<'a>,
    limit: &'a RowLimit<'a>,
    header: Header,
    /// The names that the mapping uses, each with its column.
    wanted: Vec<(String, usize)>,
    columns: Columns,
    /// What was assumed, for the summary.
    pub notes: Vec<String>,
}

impl<'a> Table<'a> {
    pub fn survey(
        text: &'a Text<'a>,
        needs: &Needs<'_>,
        options: &Csv,
        limit: &'a RowLimit<'a>,
    ) -> Result<Self> {
        let ascii = |letter: char| {
            u8::try_from(letter)
                .ok()
                .filter(u8::is_ascii)
                .ok_or_else(|| Error::input("--delimiter must be an ASCII character"))
        };
        let given = Given {
            delimiter: options.delimiter.map(ascii).transpose()?,
            line: options.header_line,
            has_quotes: !options.literal_quotes,
        };
        let required: Vec<_> = needs
            .required
            .iter()
            .copied()
            .chain(options.text_columns.iter().map(String::as_str))
            .collect();
        let mut header =
            Header::find(text, &required, &given).map_err(|error| needs.advise(error))?;
        // Spreadsheets leave nameless, empty columns at the end, and pandas a nameless index at the start.
        header.names.truncate(
            header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
        );
        let mut seen = foldhash::HashSet::default();
        if let Some(twice) =
            header.names.iter().find(|name| !name.is_empty() && !seen.insert(*name))
        {
            return Err(
                text.at(header.line, Error::Input(format!("two columns are called {twice:?}")))
            );
        }
        let wanted = (needs.required.iter().chain(&needs.optional))
            .filter_map(|&name| Some((name.to_owned(), header.column(name)?)))
            .collect();
        let mut columns = Columns::new(header.names.len(), options.decimal_mark);
        options
            .text_columns
            .iter()
            .filter_map(|name| header.column(name))
            .for_each(|column| columns.keep_as_text(column));

        let mut table =
            Self { text, limit, header, wanted, columns: Columns::new(0, None), notes: Vec::new() };
        let repeat = table.records(|record, line| {
            columns.see(record, line);
            Ok(())
        })?;
        table.notes.extend(
            repeat.map(|line| format!("Passed over repeats of the header, from line {line} on.")),
        );
        let Header { names, line, dialect, .. } = &mut table.header;
        for index in 0..names.len() {
            if names[index].is_empty() && !columns.is_empty(index) {
                names[index] = format!("column_{}", index + 1);
                while names.iter().filter(|name| **name == names[index]).count() > 1 {
                    names[index].push('_');
                }
            }
        }
        if given.line.is_none() && (*line > 1 || required.is_empty()) {
            table
                .notes
                .push(format!("Took line {line} as the header; --header-line names another."));
        }
        if needs.is_mapped {
            let notes = columns
                .settle(names, dialect.delimiter)
                .map_err(|(line, cause)| text.at(line, cause))?;
            table.notes.extend(notes);
        }
        Ok(Self { columns, ..table })
    }

    /// Calls `each` with every record below the header that is not empty, and its line. Returns the line of
    /// the header's first repeat, which files have that were joined end to end.
    fn records(
        &self,
        mut each: impl FnMut(&StringRecord, u64) -> Result<()>,
    ) -> Result<Option<u64>> {
        let (mut written, mut repeat) = (None, None);
        let take = |record: &StringRecord, line| {
            let Some(header) = &written else {
                written = Some(WrittenHeader::new(record));
                return Ok(());
            };
            if record.as_slice().trim().is_empty() {
                return Ok(());
            }
            if header.is_repeated_by(record)? {
                repeat.get_or_insert(line);
                return Ok(());
            }
            self.check_width(record)?;
            each(record, line)
        };
        records::read(self.text, self.header.dialect, self.header.line, self.limit, take)?;
        Ok(repeat)
    }

    fn check_width(&self, record: &StringRecord) -> Result<()> {
        let (cells, columns) = (record.len(), self.header.names.len());
        if cells < columns || record.iter().skip(columns).any(|cell| !cell.trim().is_empty()) {
            return Err(Error::Input(format!(
                "the header has {columns} cells, and this row has {cells}"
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
                self.columns.write(
                    index,
                    if self.header.is_padded { cell.trim() } else { cell },
                    &mut whole,
                )?;
            }
            whole.extend_from_slice(if whole.is_empty() { b"{}" } else { b"}" });
            let whole = str::from_utf8(&whole).expect("made of text");
            each(&Record { table: self, record, whole }, line)
        })?;
        Ok(())
    }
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
