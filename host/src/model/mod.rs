//! The types and rules that every other module shares.

mod definition;
mod error;
mod event;
pub(crate) mod json;
mod limits;
pub(crate) mod names;
mod query;

pub(crate) use definition::{Definition, Fields, Keying, Order, Selection};
pub(crate) use error::clipped;
pub use error::{Conflict, Error, ErrorKind, Fault, Result};
pub use event::{Event, Expect, NewEvent, Position, Receipt, Revision};
pub use json::Json;
pub use limits::{Limit, Limits};
pub use query::{Comparison, Field, Filter, Operand, Query};

/// Hears how far a long job has got: the amount done, and the total.
pub(crate) type Progress = dyn Fn(u64, u64) + Send + Sync;
