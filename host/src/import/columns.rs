//! Decides whether a CSV column is numbers, booleans or text. Whatever would lose something stays text.

use std::str::FromStr;

use serde::Serialize;

use crate::model::{Error, Result};

/// What stands between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
pub(super) enum Kind {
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
        let is_digits =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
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

    /// Appends a cell of a column of this kind as JSON.
    pub fn write(self, cell: &str, json: &mut Vec<u8>) -> Result<()> {
        let trimmed = cell.trim();
        match self {
            _ if trimmed.is_empty() => json.extend_from_slice(b"null"),
            Self::Text => serde_json::to_writer(json, cell).expect("memory takes any write"),
            _ if self.with(Self::of(trimmed)) != self => {
                return Err(Error::input("the file changed while it was read"));
            }
            _ => json.extend(trimmed.bytes().map(|byte| match byte {
                b',' => b'.',
                _ if self == Self::Boolean => byte.to_ascii_lowercase(),
                _ => byte,
            })),
        }
        Ok(())
    }
}

/// What a column's cells have shown so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Survey {
    kind: Kind,
    /// Some decimal cannot be read as thousands, as `1.5` and `0.125` cannot.
    is_sure: bool,
    /// The first that can, as `1.234`, with its line.
    doubtful: Option<(String, u64)>,
    /// The cell that made text of what looked like numbers, with its line.
    odd: Option<(String, u64)>,
}

impl Survey {
    pub fn see(&mut self, cell: &str, line: u64) {
        if self.kind == Kind::Text {
            return;
        }
        let cell = cell.trim();
        let kind = Kind::of(cell);
        let was_numbers = matches!(self.kind, Kind::Integer | Kind::Decimal(_));
        self.kind = self.kind.with(kind);
        if self.kind == Kind::Text && (was_numbers || is_formatted_number(cell)) {
            self.odd = Some((cell[..cell.floor_char_boundary(60)].into(), line));
        }
        if let (Kind::Decimal(_), Some((whole, fraction))) =
            (kind, cell.trim_start_matches('-').split_once(['.', ',']))
        {
            if whole.len() <= 3
                && whole != "0"
                && fraction.len() == 3
                && !fraction.contains(['e', 'E'])
            {
                self.doubtful.get_or_insert_with(|| (cell.into(), line));
            } else {
                self.is_sure = true;
            }
        }
    }

    pub fn kept_as_text(self, column: &str) -> Option<KeptAsText> {
        self.odd.map(|(cell, line)| KeptAsText { column: column.into(), cell, line })
    }
}

/// As a spreadsheet shows one: `1,234.50`, `$5`, `(7)`, `12%`.
fn is_formatted_number(cell: &str) -> bool {
    let digits = cell.trim_matches(['-', '−', '(', ')', '$', '€', '£', '¥', '%', ' ', '\u{a0}']);
    digits.contains(char::is_numeric)
        && digits
            .chars()
            .all(|next| next.is_numeric() || next.is_whitespace() || ".,'".contains(next))
}

/// A CSV column that looks like numbers, but stays text because of a cell that is no plain number.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct KeptAsText {
    /// The column's name.
    pub column: String,
    /// The first such cell.
    pub cell: String,
    /// Its line.
    pub line: u64,
}

/// A number that could be read two ways.
pub(super) struct Doubt {
    pub column: usize,
    pub cell: String,
    pub line: u64,
}

pub(super) fn kinds(
    surveys: &[Survey],
    delimiter: u8,
    given: Option<DecimalMark>,
) -> Result<Vec<Kind>, Doubt> {
    use DecimalMark::{Comma, Point};
    let shown =
        |mark| surveys.iter().any(|survey| survey.kind == Kind::Decimal(mark) && survey.is_sure);
    // In a comma-separated file, a quoted "1,5" is as likely a list as a number.
    let given = given.or((delimiter == b',').then_some(Point));
    let likely = match (shown(Point), shown(Comma)) {
        (true, true) => None,
        (false, false) if delimiter == b';' => Some(Comma),
        (_, false) => Some(Point),
        (false, true) => Some(Comma),
    };
    let kind = |(column, survey): (usize, &Survey)| match (survey.kind, given, &survey.doubtful) {
        (Kind::Decimal(mark), Some(given), _) if mark != given => Ok(Kind::Text),
        (Kind::Decimal(mark), None, Some((cell, line)))
            if !survey.is_sure && likely != Some(mark) =>
        {
            Err(Doubt { column, cell: cell.clone(), line: *line })
        }
        (kind, ..) => Ok(kind),
    };
    surveys.iter().enumerate().map(kind).collect()
}
