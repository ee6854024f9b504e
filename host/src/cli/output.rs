//! Printing: JSON lines for programs, and tables, sentences and progress bars for people.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
use comfy_table::{Table, presets};
use foldhost::Each;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

/// A long table is printed in parts, each with its own column widths.
const ROWS_AT_ONCE: usize = 1000;
/// Quick commands show no bar.
const BAR_AFTER: Duration = Duration::from_millis(200);

pub struct Output {
    pub json: bool,
    stdout: BufWriter<Stdout>,
    rows: Vec<Vec<String>>,
    has_header: bool,
    /// A terminal's. Rows are cut to it.
    width: Option<usize>,
    bar: ProgressBar,
}

impl Output {
    pub fn new(json: bool) -> Self {
        let bar = if json { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let style = ProgressStyle::with_template("{wide_bar} {percent:>3}%  {elapsed}");
        bar.set_style(style.expect("a valid template"));
        let width = console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
        let stdout = BufWriter::with_capacity(64 << 10, io::stdout());
        Self { json, stdout, rows: Vec::new(), has_header: false, width, bar }
    }

    /// Draws on standard error, if that is a terminal.
    pub fn progress(&self) -> impl Fn(u64, u64) + Clone + Send + Sync + 'static {
        let bar = self.bar.clone();
        move |done, total| {
            if bar.elapsed() > BAR_AFTER {
                bar.update(|state| {
                    state.set_len(total);
                    state.set_pos(done);
                });
            }
        }
    }

    fn clear_bar(&mut self) {
        if self.bar.length().is_some() && !self.bar.is_finished() {
            self.bar.finish_and_clear();
        }
    }

    /// Lets the next job draw a bar of its own.
    pub fn restart_bar(&mut self) {
        self.bar.unset_length();
        self.bar.reset();
    }

    pub fn json_line(&mut self, value: &impl Serialize) -> Result<()> {
        serde_json::to_writer(&mut self.stdout, value).map_err(io::Error::from)?;
        Ok(self.stdout.write_all(b"\n")?)
    }

    /// Prints text as it is.
    pub fn line(&mut self, text: &str) -> Result<()> {
        Ok(writeln!(self.stdout, "{text}")?)
    }

    pub fn csv(&mut self) -> csv::Writer<impl Write> {
        self.clear_bar();
        csv::Writer::from_writer(&mut self.stdout)
    }

    /// Text for people only.
    pub fn say(&mut self, text: impl Display) -> Result<()> {
        if !self.json {
            self.end_table()?;
            writeln!(self.stdout, "{}", printable(&text.to_string(), true))?;
        }
        Ok(())
    }

    /// Prints the value or the text, whichever is wanted.
    pub fn report(&mut self, value: &impl Serialize, text: impl Display) -> Result<()> {
        if self.json { self.json_line(value) } else { self.say(text) }
    }

    /// Prints the value, or a row of a table.
    pub fn row<const N: usize>(
        &mut self,
        value: &impl Serialize,
        header: [&str; N],
        cells: [&dyn Display; N],
    ) -> Result<()> {
        self.wide_row(value, &header, cells)
    }

    /// As [`Self::row`], with columns that are known only at run time.
    pub fn wide_row<'a>(
        &mut self,
        value: &impl Serialize,
        header: &[impl AsRef<str>],
        cells: impl IntoIterator<Item = &'a dyn Display>,
    ) -> Result<()> {
        if self.json {
            return self.json_line(value);
        }
        if !std::mem::replace(&mut self.has_header, true) {
            self.rows.push(
                header.iter().map(|name| printable(name.as_ref(), false).to_uppercase()).collect(),
            );
        }
        self.rows.push(
            cells
                .into_iter()
                .map(|cell| printable(&cell.to_string(), false).into_owned())
                .collect(),
        );
        if self.rows.len() >= ROWS_AT_ONCE {
            self.print_rows()?;
        }
        Ok(())
    }

    /// Says this if the table that was being made has no rows.
    pub fn or_say(&mut self, text: &str) -> Result<()> {
        if self.has_header { Ok(()) } else { self.say(text) }
    }

    fn print_rows(&mut self) -> Result<()> {
        self.clear_bar();
        // The last column is left out of the layout, which would pad every row to its longest cell.
        let last_cells: Vec<_> = self.rows.iter_mut().filter_map(Vec::pop).collect();
        let mut table = Table::new();
        table.load_style(presets::NOTHING).add_rows(self.rows.drain(..));
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
        let has_others = table.column_count() > 0;
        let lines = table.lines().filter(|_| has_others);
        for (line, last) in lines.chain(std::iter::repeat(String::new())).zip(last_cells) {
            let line = line + &last;
            let cut = self
                .width
                .map_or(Cow::from(&line), |width| console::truncate_str(&line, width, "…"));
            writeln!(self.stdout, "{cut}")?;
        }
        Ok(())
    }

    fn end_table(&mut self) -> Result<()> {
        self.has_header = false;
        self.print_rows()
    }

    pub fn flush(&mut self) -> Result<()> {
        self.print_rows()?;
        Ok(self.stdout.flush()?)
    }

    /// A remark that is no part of the answer.
    pub fn remark(&mut self, text: impl Display) -> Result<()> {
        self.flush()?;
        Ok(writeln!(io::stderr(), "{}", printable(&text.to_string(), true))?)
    }

    /// Asks on a terminal. Elsewhere the command itself is the answer.
    pub fn confirm(&mut self, question: impl Display) -> Result<bool> {
        if !io::stdin().is_terminal() {
            return Ok(true);
        }
        write!(io::stderr(), "{question} [y/N] ")?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }
}

/// Has `read` call `print` for each item, and stops it at the first that cannot be printed.
pub fn printing<T, R>(
    mut print: impl FnMut(T) -> Result<()>,
    read: impl FnOnce(Each<'_, T>) -> foldhost::Result<R>,
) -> Result<R> {
    let mut printed = Ok(());
    let outcome = read(&mut |item| unless_failed(&mut printed, print(item)))?;
    printed.map(|()| outcome)
}

/// Keeps the first failure to print, and stops the read there.
pub fn unless_failed(printed: &mut Result<()>, outcome: Result<()>) -> ControlFlow<()> {
    *printed = outcome;
    if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

/// Has `follow` call `print` for at most `left` items, and flushes whenever it pauses.
pub fn following<T>(
    mut left: u64,
    out: &mut Output,
    print: impl Fn(&T, &mut Output) -> Result<()>,
    follow: impl FnOnce(Each<'_, Option<T>>) -> foldhost::Result<()>,
) -> Result<()> {
    let mut printed = Ok(());
    follow(&mut |item| {
        let outcome = match item.filter(|_| left > 0) {
            Some(item) => print(&item, out).map(|()| left -= 1),
            None => out.flush(),
        };
        unless_failed(&mut printed, outcome)?;
        if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    printed
}

/// Escapes control characters, so that users' text cannot command a terminal.
pub fn printable(text: &str, keep_layout: bool) -> Cow<'_, str> {
    let is_escaped =
        |letter: char| letter.is_control() && !(keep_layout && matches!(letter, '\n' | '\t'));
    if !text.contains(is_escaped) {
        return text.into();
    }
    let escaped = |letter: char| match is_escaped(letter) {
        true => letter.escape_default().to_string(),
        false => letter.into(),
    };
    text.chars().map(escaped).collect::<String>().into()
}

/// "1 event", "8,577 events".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}
