//! One row of a file, whatever its format.

use std::borrow::Cow;

use crate::model::{Error, Limit, Limits, Result, clipped};

pub(super) trait Row {
    /// The whole row as JSON.
    fn whole(&self) -> &str;

    /// Why a field has no value, as the end of a sentence about it.
    fn lack(&self, name: &str) -> String;

    /// A field that is none of `known`, or that comes twice.
    fn stray_field(&self, known: &[&str]) -> Option<&str>;

    /// A field as text: a string's content, or a number or boolean as written. None if absent or empty.
    fn text(&self, name: &str) -> Result<Option<Cow<'_, str>>>;

    /// A field as valid JSON.
    fn json(&self, name: &str) -> Result<Option<&str>>;
}

/// Takes each row in turn, with its line.
pub(super) type EachRow<'a> = dyn FnMut(&dyn Row, u64) -> Result<()> + 'a;

/// How much text one row may take. It bounds memory, whatever a file holds.
pub(super) struct RowLimit<'a> {
    pub bytes: usize,
    limits: &'a Limits,
}

impl<'a> RowLimit<'a> {
    /// Leaves room for an event of the largest size to be pretty-printed.
    pub fn new(limits: &'a Limits) -> Self {
        Self { bytes: 4 * limits[Limit::EventBytes] as usize + (1 << 20), limits }
    }

    pub fn exceeded(&self, other_cause: &str) -> Error {
        Error::Input(format!(
            "{}, {other_cause}",
            self.limits.exceeded(Limit::EventBytes, "the row")
        ))
    }
}

/// Names for a message: enough of them to recognise the file by.
pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> =
        names.by_ref().take(30).map(|name| format!("{:?}", clipped(name, 60))).collect();
    match (shown.is_empty(), names.next()) {
        (true, _) => "nothing".into(),
        (_, Some(_)) => shown.join(", ") + ", …",
        (_, None) => shown.join(", "),
    }
}
