//! CSV for spreadsheets, in which users' text stays text.

use std::borrow::Cow;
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
pub fn text_cell(text: &str) -> Cow<'_, str> {
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    if is_formula { format!("'{text}").into() } else { text.into() }
}

pub fn json_cell(json: &str) -> Result<String> {
    Ok(match json {
        "null" => String::new(),
        _ if json.starts_with('"') => text_cell(&serde_json::from_str::<String>(json)?).into(),
        _ => json.into(),
    })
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
        let mut row: Row = (text_cell(&entry.key).into(), Vec::new());
        self.flatten(&mut Vec::new(), entry.state.as_str(), &mut row.1)?;
        anyhow::ensure!(
            self.columns.len() < MOST_COLUMNS,
            "these results have too many fields for CSV; use --json"
        );
        Ok(serde_json::to_writer(&mut self.rows, &row)?)
    }

    fn flatten(
        &mut self,
        path: &mut Vec<String>,
        json: &str,
        cells: &mut Vec<(usize, String)>,
    ) -> Result<()> {
        if !json.starts_with("{\"") || path.len() == DEEPEST_COLUMN {
            let column = self
                .columns
                .get_index_of(path)
                .unwrap_or_else(|| self.columns.insert_full(path.clone()).0);
            cells.push((column, json_cell(json)?));
            return Ok(());
        }
        for (key, value) in serde_json::from_str::<IndexMap<String, &RawValue>>(json)? {
            path.push(key);
            self.flatten(path, value.get(), cells)?;
            path.pop();
        }
        Ok(())
    }

    pub fn write(self, out: &mut csv::Writer<impl Write>) -> Result<()> {
        let name = |path: &Vec<String>| match path.join(".").as_str() {
            "" => "state".to_owned(),
            name @ ("key" | "state") => format!("state.{name}"),
            name => text_cell(name).into(),
        };
        let header = std::iter::once("key".to_owned()).chain(self.columns.iter().map(name));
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
