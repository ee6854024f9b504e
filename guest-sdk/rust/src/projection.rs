//! What an author implements.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Definition, Event, Result};

/// The state of one key, and how events change it. A key starts from `Default`.
///
/// The state is saved as JSON and loaded again at moments that the host chooses, so it must come
/// back from JSON as it was: keep nothing in `#[serde(skip)]` fields or in statics.
pub trait Projection: Default + Serialize + DeserializeOwned + 'static {
    /// An event's data. An enum picks its variant by the event's type, and `()` ignores the data.
    type Data: DeserializeOwned;

    /// Which events are read, how they are keyed and in which order they are folded.
    fn define() -> Definition<Self::Data> {
        Definition::new()
    }

    /// Folds one event into the state. The outcome may depend on nothing but the arguments.
    fn fold(&mut self, event: &Event<'_, Self::Data>, context: &mut Context<'_>) -> Result;
}

/// The key being folded.
#[derive(Debug)]
pub struct Context<'a> {
    key: &'a str,
    removed: bool,
}

impl<'a> Context<'a> {
    /// The key whose state this is.
    pub fn key(&self) -> &'a str {
        self.key
    }

    /// Removes the key from the results. A later event starts it again from `Default`.
    pub fn remove(&mut self) {
        self.removed = true;
    }
}

/// One step of the fold, for both interfaces.
#[inline]
pub(crate) fn step<P: Projection>(
    key: &str,
    state: &mut Option<P>,
    event: &Event<'_, P::Data>,
) -> Result {
    let mut context = Context { key, removed: false };
    state.get_or_insert_default().fold(event, &mut context)?;
    if context.removed {
        *state = None;
    }
    Ok(())
}
