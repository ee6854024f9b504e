//! The types and rules that every other module shares.

mod definition;
mod error;
mod event;
mod freshness;
pub(crate) mod json;
mod limits;
pub(crate) mod link;
pub(crate) mod names;
mod output;
mod query;
pub(crate) mod segment;
mod stream;

pub(crate) use definition::{Definition, Fields, Keying, Order, Selection};
pub(crate) use error::clipped;
pub use error::{Conflict, Error, ErrorKind, Fault, Result};
pub use event::{Append, Event, Expect, Link, NewEvent, Position, Receipt, Revision};
pub use freshness::Freshness;
pub use json::Json;
pub use limits::{Limit, Limits};
pub(crate) use output::{Emit, Output};
pub use query::{Comparison, Field, Filter, Operand, Query};
pub use stream::Stream;
pub(crate) use stream::{Chunk, Via};

/// Hears how far a long job has got: the amount done, and the total.
pub(crate) type Progress = dyn Fn(u64, u64) + Send + Sync;
