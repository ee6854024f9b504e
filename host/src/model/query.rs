//! Which results to read.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::error::{Error, Result, clipped};

const LONGEST_FIELD: usize = 1024;

/// A place in a state: the keys of nested objects, with dots between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Field(String);

impl Field {
    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.split('.')
    }
}

impl FromStr for Field {
    type Err = Error;

    fn from_str(path: &str) -> Result<Self> {
        if path.len() > LONGEST_FIELD
            || path.split('.').any(str::is_empty)
            || path.contains(char::is_control)
        {
            return Err(Error::Input(format!(
                "{:?} is no field: write up to {LONGEST_FIELD} bytes of keys with dots between them, as in customer.name",
                clipped(path, 100)
            )));
        }
        Ok(Self(path.into()))
    }
}

impl TryFrom<String> for Field {
    type Error = Error;

    fn try_from(path: String) -> Result<Self> {
        path.parse()
    }
}

impl Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How a field is compared with a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// `=`
    Equal,
    /// `!=`: every result that `=` leaves out, those without the field too.
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    AtMost,
    /// `>`
    Greater,
    /// `>=`
    AtLeast,
}

impl Comparison {
    /// Each with its sign, the longer signs first.
    const SIGNS: [(&str, Self); 7] = [
        ("!=", Self::NotEqual),
        ("<=", Self::AtMost),
        (">=", Self::AtLeast),
        ("==", Self::Equal),
        ("=", Self::Equal),
        ("<", Self::Less),
        (">", Self::Greater),
    ];
}

/// What a field is compared with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    /// Compared with text only, byte by byte.
    Text(String),
    /// Compared with text as text. If it spells a JSON number, `true`, `false` or `null`, it is also
    /// compared with those; `null` matches a missing field too.
    Word(String),
}

/// A condition on a state's field. It parses from text such as `total_cents>=1000`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    /// The field.
    pub field: Field,
    /// The comparison.
    pub comparison: Comparison,
    /// The value.
    pub operand: Operand,
}

impl Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = Comparison::SIGNS.iter().find(|(_, comparison)| *comparison == self.comparison);
        // Or the `!` would be read as part of the sign.
        let space = if self.field.to_string().ends_with('!') { " " } else { "" };
        write!(f, "{}{space}{}", self.field, sign.map_or("=", |(sign, _)| sign))?;
        match &self.operand {
            Operand::Text(text) => serde_json::json!(text).fmt(f),
            Operand::Word(word) => f.write_str(word),
        }
    }
}

impl FromStr for Filter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refused = |cause: &str| Error::Input(format!("{text:?} is no filter: {cause}"));
        let sign_at = |(at, _)| {
            let mut signs = Comparison::SIGNS.iter();
            signs.find_map(|&(sign, comparison)| {
                Some((&text[..at], comparison, text[at..].strip_prefix(sign)?))
            })
        };
        let (field, comparison, value) = (text.char_indices().find_map(sign_at))
            .ok_or_else(|| refused("write FIELD=VALUE, or use one of != < <= > >="))?;
        let operand = match value.trim() {
            quoted if quoted.starts_with('"') => Operand::Text(
                serde_json::from_str(quoted)
                    .map_err(|_| refused("a value in quotes must be one JSON string"))?,
            ),
            // `=>` and `<>` would otherwise be read as something that was not meant.
            word if word.starts_with(['=', '<', '>']) => {
                return Err(refused(
                    "its sign is none of = != < <= > >=; put such a value in quotes",
                ));
            }
            word => Operand::Word(word.into()),
        };
        Ok(Self { field: field.trim().parse()?, comparison, operand })
    }
}

/// Which results to read. The default is all of them, in key order.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Only keys that start with this.
    pub prefix: String,
    /// Only states that pass all of these.
    pub filters: Vec<Filter>,
    /// Only states that have all of these words in the fields that the projection searches.
    pub search: Option<String>,
    /// Sort by this field, and then by key.
    pub order_by: Option<Field>,
    /// Reverse the order.
    pub descending: bool,
    /// Stop after this many.
    pub limit: Option<u64>,
}
