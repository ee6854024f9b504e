//! Decides whether a CSV column is numbers, booleans or text. Whatever would lose something stays text.

use std::borrow::Cow;
use std::str::FromStr;

use csv::StringRecord;

use crate::model::{Error, Result, clipped};

/// What stands between a number's whole part and its fraction.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    /// `12.50`
    Point,
    /// `12,50`
    Comma,
}

impl FromStr for DecimalMark {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "point" | "." => Ok(Self::Point),
            "comma" | "," => Ok(Self::Comma),
            _ => Err("give point or comma"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Kind {
    #[default]
    Empty,
    Boolean,
    Integer,
    Decimal(DecimalMark),
    Text,
}

impl Kind {
    /// The kind of a trimmed cell.
    fn of(cell: &str) -> Self {
        if cell.is_empty() {
            return Self::Empty;
        }
        if cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false") {
            return Self::Boolean;
        }
        let unsigned = cell.strip_prefix('-').unwrap_or(cell);
        let (whole, rest) =
            unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
        if whole.is_empty() || (whole.len() > 1 && whole.starts_with('0')) {
            return Self::Text;
        }
        if rest.is_empty() {
            return if cell.parse::<i64>().is_ok() { Self::Integer } else { Self::Text };
        }
        let (fraction, exponent) =
            rest.split_once(['e', 'E']).map_or((rest, None), |(a, b)| (a, Some(b)));
        let mark = match fraction.split_at_checked(1) {
            Some((".", digits)) if is_digits(digits) => DecimalMark::Point,
            Some((",", digits)) if is_digits(digits) => DecimalMark::Comma,
            // Programs write 1e-05 and 1E+20. 12E3 is more likely a code.
            None if exponent.is_some_and(|exponent| exponent.starts_with(['+', '-'])) => {
                return Self::exponent(exponent, Self::Integer);
            }
            _ => return Self::Text,
        };
        Self::exponent(exponent, Self::Decimal(mark))
    }

    /// `kind`, unless the exponent is none that a double can have.
    fn exponent(exponent: Option<&str>, kind: Self) -> Self {
        let fits = exponent
            .is_none_or(|digits| digits.parse::<i16>().is_ok_and(|it| it.unsigned_abs() < 308));
        if fits { kind } else { Self::Text }
    }

    /// The narrowest kind that holds both.
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Empty, kind) | (kind, Self::Empty) => kind,
            (Self::Integer, kind @ Self::Decimal(_)) | (kind @ Self::Decimal(_), Self::Integer) => {
                kind
            }
            _ if self == other => self,
            _ => Self::Text,
        }
    }
}

/// A cell and its line.
type Sighting = Option<(String, u64)>;

fn remember(sighting: &mut Sighting, cell: &str, line: u64) {
    sighting.get_or_insert_with(|| (clipped(cell, 60).into(), line));
}

/// What a column's cells have shown so far.
#[derive(Clone, Debug, Default)]
struct Column {
    kind: Kind,
    /// Some cell is a number, or looks like one.
    has_numbers: bool,
    /// The cell that made it text.
    odd: Sighting,
    first_decimal: Sighting,
    first_grouped: Sighting,
    /// Some decimal cannot be read as thousands, as `1.5` and `0.125` cannot and `1.234` can.
    is_sure: bool,
}

pub(super) struct Columns {
    columns: Vec<Column>,
    given_mark: Option<DecimalMark>,
}

impl Columns {
    pub fn new(count: usize, given_mark: Option<DecimalMark>) -> Self {
        Self { columns: vec![Column::default(); count], given_mark }
    }

    pub fn keep_as_text(&mut self, column: usize) {
        self.columns[column].kind = Kind::Text;
    }

    pub fn is_empty(&self, column: usize) -> bool {
        self.columns[column].kind == Kind::Empty
    }

    pub fn see(&mut self, record: &StringRecord, line: u64) {
        for (column, cell) in self.columns.iter_mut().zip(record) {
            if column.kind == Kind::Text && (column.has_numbers || column.odd.is_none()) {
                continue;
            }
            let cell = cell.trim();
            let plain = ungrouped(cell, self.given_mark);
            if plain != cell {
                remember(&mut column.first_grouped, cell, line);
            }
            let kind = Kind::of(&plain);
            column.kind = column.kind.with(kind);
            column.has_numbers |=
                matches!(kind, Kind::Integer | Kind::Decimal(_)) || looks_like_number(cell);
            if column.kind == Kind::Text {
                remember(&mut column.odd, cell, line);
            } else if let Kind::Decimal(_) = kind {
                remember(&mut column.first_decimal, cell, line);
                column.is_sure |= !is_grouped(cell.trim_start_matches('-'), &['.', ',']);
            }
        }
    }

    /// Decides what marks decimals, once every row has been seen. Returns what the user should know.
    pub fn settle(&mut self, names: &[String], delimiter: u8) -> Result<Vec<String>, (u64, Error)> {
        use DecimalMark::{Comma, Point};
        let shown = |mark| {
            self.columns.iter().any(|column| column.kind == Kind::Decimal(mark) && column.is_sure)
        };
        let likely = match (shown(Point), shown(Comma)) {
            (true, true) => None,
            (false, false) if delimiter == b';' => Some(Comma),
            (_, false) => Some(Point),
            (false, true) => Some(Comma),
        };
        // In a comma-separated file, a quoted "1,5" is as likely a list as a number.
        let settled = self.given_mark.or((delimiter == b',').then_some(Point));
        let mut notes = Vec::new();
        for (column, name) in self.columns.iter_mut().zip(names) {
            if let (Kind::Decimal(mark), Some((cell, line))) = (column.kind, &column.first_decimal)
            {
                let advice = "--decimal-mark point or --decimal-mark comma settles it";
                match settled {
                    Some(settled) if mark != settled => {
                        (column.kind, column.odd) = (Kind::Text, column.first_decimal.take())
                    }
                    None if !column.is_sure && likely == Some(mark) => {
                        notes.push(format!(
                            "Took {cell} in column {name:?} as a decimal, not as thousands; {advice}."
                        ));
                    }
                    None if !column.is_sure => {
                        let cause = format!(
                            "{cell} in column {name:?} could be a decimal or thousands; {advice}"
                        );
                        return Err((*line, Error::Input(cause)));
                    }
                    _ => {}
                }
            }
            if let (Kind::Integer, Some((cell, _))) = (column.kind, &column.first_grouped) {
                notes.push(format!(
                    "Took {cell} in column {name:?} as a number with thousands; \
                     --text keeps it as text."
                ));
            }
            if let Some((cell, line)) = column.odd.as_ref().filter(|_| column.has_numbers) {
                let is_number_with = |mark| match Kind::of(&ungrouped(cell, Some(mark))) {
                    Kind::Integer => !is_digits(cell.trim_start_matches('-')),
                    kind => kind == Kind::Decimal(mark),
                };
                let may_help =
                    self.given_mark.is_none() && [Point, Comma].into_iter().any(is_number_with);
                let advice = if may_help { "; --decimal-mark may change that" } else { "" };
                notes.push(format!(
                    "Column {name:?} is text, not numbers, because of {cell:?} on line {line}{advice}."
                ));
            }
        }
        Ok(notes)
    }

    /// Appends a cell of a column as JSON.
    pub fn write(&self, column: usize, cell: &str, json: &mut Vec<u8>) -> Result<()> {
        match (self.columns[column].kind, cell.trim()) {
            (_, "") => json.extend_from_slice(b"null"),
            (Kind::Text, _) => serde_json::to_writer(json, cell).expect("memory takes any write"),
            (kind, cell) => {
                let cell = ungrouped(cell, self.given_mark);
                if kind.with(Kind::of(&cell)) != kind {
                    return Err(Error::input("the file changed while it was read"));
                }
                json.extend(cell.bytes().map(|byte| match byte {
                    b',' => b'.',
                    _ if kind == Kind::Boolean => byte.to_ascii_lowercase(),
                    _ => byte,
                }));
            }
        }
        Ok(())
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether digits are in groups of three, as thousands are written.
fn is_grouped(digits: &str, separators: &[char]) -> bool {
    let mut groups = digits.split(separators);
    let is_group = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    groups.next().is_some_and(|first| {
        (1..=3).contains(&first.len()) && !first.starts_with('0') && is_group(first)
    }) && groups.all(|group| group.len() == 3 && is_group(group))
}

/// A number without what separates its thousands, which is known only once the decimal mark is given.
fn ungrouped(cell: &str, mark: Option<DecimalMark>) -> Cow<'_, str> {
    let (mark, other) = match mark {
        Some(DecimalMark::Point) => ('.', ','),
        Some(DecimalMark::Comma) => (',', '.'),
        None => return cell.into(),
    };
    let separators = [other, ' ', '\u{a0}', '\u{202f}', '\''];
    let (whole, fraction) = cell.split_at(cell.find(mark).unwrap_or(cell.len()));
    match whole.contains(separators) && is_grouped(whole.trim_start_matches('-'), &separators) {
        true => (whole.replace(separators, "") + fraction).into(),
        false => cell.into(),
    }
}

/// As a spreadsheet shows one: `1,234.50`, `$5`, `(7)`, `12%`.
fn looks_like_number(cell: &str) -> bool {
    let digits = cell.trim_matches(['-', '−', '(', ')', '$', '€', '£', '¥', '%', ' ', '\u{a0}']);
    digits.starts_with(char::is_numeric)
        && digits
            .chars()
            .all(|next| next.is_numeric() || next.is_whitespace() || ".,'".contains(next))
}
