//! The two spellings of a link event.

use serde::Deserialize;

use super::error::{Error, Result};
use super::event::Revision;

pub(crate) const SHORT_LINK: &str = "$>";
pub(crate) const LONG_LINK: &str = "$link";

#[inline]
pub(crate) fn is_link(kind: &str) -> bool {
    kind == SHORT_LINK || kind == LONG_LINK
}

/// The stream and revision that a link points to.
#[derive(Debug, Deserialize)]
pub(crate) struct Aim {
    pub stream: String,
    #[serde(rename = "sequence")]
    pub revision: u64,
}

impl Aim {
    /// Reads the data of an event whose type is a link's.
    pub fn parse(kind: &str, data: &str) -> Result<Self> {
        let (aim, example) = if kind == SHORT_LINK {
            let text = serde_json::from_str::<String>(data).ok();
            (text.as_deref().and_then(Self::from_text), r#""19@foo""#)
        } else {
            // serde would also read a struct from an array.
            let aim = serde_json::from_str(data).ok().filter(|_| data.starts_with('{'));
            (aim, r#"{"stream":"foo","sequence":19}"#)
        };
        aim.ok_or_else(|| {
            Error::Input(format!(
                "type {kind} is a link, so its data must name a revision and a stream, as in {example}"
            ))
        })
    }

    fn from_text(text: &str) -> Option<Self> {
        let (digits, stream) = text.split_once('@')?;
        let revision = digits.parse().ok().filter(|_| !digits.starts_with('+'))?;
        Some(Self { stream: stream.into(), revision })
    }
}

/// The data of a [`SHORT_LINK`].
pub(crate) fn short_data(stream: &str, revision: Revision) -> serde_json::Value {
    format!("{revision}@{stream}").into()
}
