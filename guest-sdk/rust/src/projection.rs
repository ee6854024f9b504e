//! What an author implements.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Definition, Event, Output, Result, state};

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

/// The key being folded, and the way to write beside its state.
#[derive(Debug)]
pub struct Context<'a> {
    key: &'a str,
    removed: bool,
    outputs: &'a mut Vec<Output>,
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

    /// Adds a link to the event being folded to `stream`. It needs [`Definition::with_outputs`].
    pub fn link(&mut self, stream: impl Into<String>) {
        self.outputs.push(Output::Link(stream.into()));
    }

    /// Appends an event to `stream`, exactly once, with the time of the event being folded. It needs
    /// [`Definition::with_outputs`].
    pub fn emit(&mut self, stream: impl Into<String>, kind: &str, data: impl Serialize) -> Result {
        self.emit_with_metadata(stream, kind, data, ())
    }

    /// As [`Context::emit`], with metadata.
    pub fn emit_with_metadata(
        &mut self,
        stream: impl Into<String>,
        kind: &str,
        data: impl Serialize,
        metadata: impl Serialize,
    ) -> Result {
        let metadata = Some(state::to_text(&metadata)?).filter(|json| json != "null");
        let (stream, kind, data) = (stream.into(), kind.into(), state::to_text(&data)?);
        self.outputs.push(Output::Emit { stream, kind, data, metadata });
        Ok(())
    }
}

/// One step of the fold, for both interfaces.
#[inline]
pub(crate) fn step<P: Projection>(
    key: &str,
    state: &mut Option<P>,
    event: &Event<'_, P::Data>,
    outputs: &mut Vec<Output>,
) -> Result {
    let mut context = Context { key, removed: false, outputs };
    state.get_or_insert_default().fold(event, &mut context)?;
    if context.removed {
        *state = None;
    }
    Ok(())
}
