//! What a projection's `describe` returns.

use foldhash::HashSet;

use serde::{Deserialize, Serialize};

use super::error::{Error, Result};
use super::names::category;
use super::query::Field;

const LONGEST_DEFINITION: usize = 1 << 20;
const MOST_FIELDS: usize = 32;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Definition {
    pub from: Selection,
    pub key: Keying,
    pub order: Order,
    /// Whether it emits or links, if it says.
    pub outputs: Option<bool>,
    shows: Option<Field>,
    index: Vec<Field>,
    search: Vec<Field>,
}

/// The field of a state that readers see, if not all of it, and those in there that are indexed and searched.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Fields {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shows: Option<Field>,
    pub index: Vec<Field>,
    pub search: Vec<Field>,
}

/// Which events are read. Streams and categories add up, types narrow, and nothing means all.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Selection {
    pub streams: HashSet<String>,
    pub categories: HashSet<String>,
    pub types: HashSet<String>,
    pub results: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Keying {
    #[default]
    Stream,
    Single,
    Computed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Order {
    #[default]
    Arrival,
    Time,
}

impl Definition {
    pub fn parse(json: &str) -> Result<Self> {
        let refused = |cause: &str| Error::Input(format!("the module's definition {cause}"));
        if json.len() > LONGEST_DEFINITION {
            return Err(refused("is longer than 1 MiB"));
        }
        // serde would also read a struct from an array, field by field.
        let shape: serde_json::Value = serde_json::from_str(json)
            .map_err(|error| refused(&format!("is not JSON: {error}")))?;
        if !shape.is_object() || shape.get("from").is_some_and(|from| !from.is_object()) {
            return Err(refused("must be a JSON object, and so must its `from`"));
        }
        let mut definition: Self =
            serde_json::from_str(json).map_err(|error| refused(&format!("is wrong: {error}")))?;
        let from = &mut definition.from;
        if !from.results.is_empty() && from.names_sources() {
            return Err(refused(
                "names both results and events, and can read only one or the other",
            ));
        }
        let mut seen = HashSet::default();
        from.results.retain(|name| seen.insert(name.clone()));
        if let (Some(true), Some(reason)) = (definition.outputs, definition.bar_to_outputs()) {
            return Err(refused(&format!("declares outputs, but {reason}")));
        }
        for fields in [&definition.index, &definition.search] {
            if fields.len() > MOST_FIELDS {
                return Err(refused(&format!(
                    "can index {MOST_FIELDS} fields at most, and search as many"
                )));
            }
        }
        // Each becomes a column of a view.
        let mut seen = HashSet::default();
        let mut names = definition.index.iter().map(ToString::to_string);
        if let Some(twice) = names.find(|name| !seen.insert(name.to_ascii_lowercase())) {
            return Err(refused(&format!(
                "indexes {twice:?} twice, since SQL ignores letter case"
            )));
        }
        definition.from.check()?;
        Ok(definition)
    }

    /// Why it cannot emit or link, if it cannot.
    pub fn bar_to_outputs(&self) -> Option<&'static str> {
        if !self.from.results.is_empty() {
            Some("a fold over results cannot emit or link")
        } else if self.order == Order::Time {
            Some("a fold in time order cannot emit or link")
        } else if self.outputs == Some(false) {
            Some(
                "the definition declares no outputs; set its `outputs` to true, or in Rust add `.with_outputs()`",
            )
        } else {
            None
        }
    }

    pub fn may_write(&self) -> bool {
        self.bar_to_outputs().is_none()
    }

    /// For results that are only compared, or read by key.
    pub fn drop_indexes(&mut self) {
        (self.index, self.search) = Default::default();
    }

    pub fn fields(&self) -> Fields {
        Fields { shows: self.shows.clone(), index: self.index.clone(), search: self.search.clone() }
    }
}

impl Selection {
    /// Refuses a category that would silently match nothing.
    pub fn check(&self) -> Result<()> {
        match self.categories.iter().find(|name| name.contains('-')) {
            Some(name) => Err(Error::Input(format!(
                "no stream can be in category {name:?}: a category is a stream's name up to the \
                 first `-`, such as {:?}",
                category(name)
            ))),
            None => Ok(()),
        }
    }

    /// What it selects of these streams, which must be among its own.
    pub fn of_streams(&self, streams: HashSet<String>) -> Self {
        Self { streams, types: self.types.clone(), ..Self::default() }
    }

    pub fn names_sources(&self) -> bool {
        !(self.streams.is_empty() && self.categories.is_empty())
    }

    #[inline]
    pub fn has_stream(&self, stream: &str) -> bool {
        !self.names_sources()
            || self.categories.contains(category(stream))
            || self.streams.contains(stream)
    }

    #[inline]
    pub fn has_type(&self, kind: &str) -> bool {
        self.types.is_empty() || self.types.contains(kind)
    }

    #[inline]
    pub fn matches(&self, stream: &str, kind: &str) -> bool {
        self.has_type(kind) && self.has_stream(stream)
    }
}
