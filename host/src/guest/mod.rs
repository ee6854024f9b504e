//! The sandbox: compiles components and runs them within limits, behind one trait.

mod batch;
mod bindings;
mod cache;
mod compile;
mod engine;
mod instance;
mod memory;
mod plain;
mod program;
mod script;
mod spares;
mod wasi;
mod workers;

use std::borrow::Cow;

pub(crate) use self::bindings::Written;
pub(crate) use self::cache::{Cache, Programs};
pub(crate) use self::compile::compile_for_parent;
pub(crate) use self::engine::Sandbox;
pub(crate) use self::memory::Memory;
pub(crate) use self::program::{Interface, Program};
pub(crate) use self::script::{Script, digest};
pub(crate) use self::spares::{Owner, Spare, Spares, StoreId};
pub(crate) use self::workers::{Meter, Workers};
use crate::model::{Error, Limit, Limits, json};
use crate::wire::Events;

/// SQLite's JSON functions, which index and filter states, give up at 1,000.
pub(crate) const DEEPEST_STATE: u64 = 900;

/// Why a guest could not go on. Its instance is of no use afterwards.
#[derive(Debug)]
pub(crate) enum Failure {
    /// An error, trap or exceeded limit, in the guest's own words where it has any.
    Guest(String),
    /// Not the guest's doing, so never a fault.
    Host(Error),
}

impl Failure {
    pub fn guest(message: impl ToString) -> Self {
        Self::Guest(message.to_string())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Host(error)
    }
}

/// One instance, with the functions of `batch.wit` whichever interface it exports.
///
/// Each call has the CPU time of one event, and must be made through [`Workers`].
/// Replies are the guest's own bytes, and may be malformed.
pub(crate) trait Guest: Send {
    fn route(&mut self, events: &Events) -> Result<Vec<u8>, Failure>;
    fn load(&mut self, slots: &[u8]) -> Result<(), Failure>;
    fn apply(&mut self, events: &Events, work: &[[u32; 2]])
    -> Result<Vec<(u32, Written)>, Failure>;
    fn save(&mut self, slots: &[u32]) -> Result<Vec<u8>, Failure>;
    /// What it has printed since this was last called.
    fn take_printed(&mut self) -> String;
}

/// A state as it is stored: valid JSON, compact and within the limits.
pub(crate) fn checked_state<'a>(state: &'a str, limits: &Limits) -> Result<Cow<'a, str>, Failure> {
    let state = json::checked(state)
        .map_err(|error| Failure::Guest(format!("the state is not JSON: {error}")))?;
    limits.check(Limit::StateBytes, state.len(), "the state").map_err(Failure::guest)?;
    if json::is_deeper(&state, DEEPEST_STATE) {
        return Err(Failure::Guest(format!(
            "the state nests more than {DEEPEST_STATE} levels deep"
        )));
    }
    Ok(state)
}
