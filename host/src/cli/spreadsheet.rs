//! CSV for spreadsheets, in which users' text stays text.

use std::io::{BufReader, BufWriter, Seek, Write};

use anyhow::Result;
use foldhost::Entry;
use indexmap::{IndexMap, IndexSet};
use serde_json::value::RawValue;

/// Deeper objects go into one cell as JSON.
const DEEPEST_COLUMN: usize = 8;
/// Excel's limit, which also bounds memory when states use data as keys.
const MOST_COLUMNS: usize = 16_384;

/// A spreadsheet would run text that starts like a formula. An apostrophe makes it text.
///
/// In many countries it splits at semicolons, so a cell can start after one of those too.
pub fn text_cell(text: &str) -> String {
    let guarded = |part: &str| {
        let is_formula =
            part.trim_start().starts_with(['=', '+', '-', '@']) || part.starts_with(['\t', '\r']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    text.split_inclusive(';').map(guarded).collect()
}

pub fn json_cell(json: &str) -> String {
    match json.bytes().next() {
        Some(b'n') => String::new(),
        // Half a surrogate pair is JSON but not text, and stays as it is written.
        Some(b'"') => text_cell(&serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())),
        Some(b'[' | b'{') => text_cell(json),
        _ => json.into(),
    }
}

/// Results with a column for each field. They wait in a file, since the header needs all of them.
pub struct Sheet {
    columns: IndexSet<Vec<String>>,
    rows: BufWriter<std::fs::File>,
}

type Row = (String, Vec<(usize, String)>);

impl Sheet {
    pub fn new() -> Result<Self> {
        Ok(Self { columns: IndexSet::new(), rows: BufWriter::new(tempfile::tempfile()?) })
    }

    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        let mut row: Row = (text_cell(&entry.key), Vec::new());
        self.flatten(&mut Vec::new(), entry.state.as_str(), &mut row.1);
        anyhow::ensure!(
            self.columns.len() < MOST_COLUMNS,
            "these results have too many fields for CSV; use --json"
        );
        Ok(serde_json::to_writer(&mut self.rows, &row)?)
    }

    fn flatten(&mut self, path: &mut Vec<String>, json: &str, cells: &mut Vec<(usize, String)>) {
        let is_spread = json.starts_with("{\"") && path.len() < DEEPEST_COLUMN;
        let members = is_spread
            .then(|| serde_json::from_str::<IndexMap<String, &RawValue>>(json).ok())
            .flatten();
        let Some(members) = members else {
            let column = self
                .columns
                .get_index_of(path)
                .unwrap_or_else(|| self.columns.insert_full(path.clone()).0);
            return cells.push((column, json_cell(json)));
        };
        for (key, value) in members {
            path.push(key);
            self.flatten(path, value.get(), cells);
            path.pop();
        }
    }

    pub fn write(self, out: &mut csv::Writer<impl Write>) -> Result<()> {
        let mut header = IndexSet::from(["key".to_owned()]);
        for path in &self.columns {
            let mut name =
                if path.is_empty() { "state".into() } else { text_cell(&path.join(".")) };
            while header.contains(&name) {
                name.insert_str(0, "state.");
            }
            header.insert(name);
        }
        write_row(out, header)?;
        let mut file = self.rows.into_inner()?;
        file.rewind()?;
        for row in serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter() {
            let (key, cells): Row = row?;
            let mut record = vec![String::new(); 1 + self.columns.len()];
            record[0] = key;
            cells.into_iter().for_each(|(column, cell)| record[1 + column] = cell);
            write_row(out, record)?;
        }
        Ok(out.flush()?)
    }
}

/// Keeps the kind of an I/O error, by which a closed pipe is known.
pub fn write_row(
    out: &mut csv::Writer<impl Write>,
    cells: impl IntoIterator<Item = String>,
) -> Result<()> {
    out.write_record(cells).map_err(|error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error.into(),
        other => anyhow::anyhow!("cannot write CSV: {other:?}"),
    })
}
