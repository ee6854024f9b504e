//! Event streams in SQLite, folded by sandboxed Wasm projections.
//!
//! For a given log, a key's state is the fold of that key's inputs, in order. Restarts, rebuilds,
//! threads and batch sizes never change it.
//!
//! ```
//! use foldhost::{Expect, NewEvent, Read, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! let store = Store::open(folder.path())?;
//! let added = NewEvent::new("Add", serde_json::json!({"product_id": "tea"}));
//! store.append("cart-1", Expect::None, &[added])?;
//!
//! for event in store.read(&Read::default())? {
//!     assert_eq!(event?.data.as_str(), r#"{"product_id":"tea"}"#);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod database;
mod files;
mod fold;
mod guest;
mod import;
mod inputs;
mod log;
mod model;
mod project;
mod results;
mod slots;
mod sql;
mod store;

pub use import::{Csv, DecimalMark, Import, Imported, Mapping, parse_time};
pub use inputs::{Events, Read};
pub use jiff::Timestamp;
pub use log::Deleted;
pub use model::{
    Comparison, Conflict, Error, ErrorKind, Event, Expect, Fault, Field, Filter, Freshness, Json,
    Limit, Limits, Link, NewEvent, Operand, Position, Query, Receipt, Result, Revision, Stream,
};
pub use project::build_project;
pub use results::Entry;
pub use sql::SqlRow;
pub use store::{
    Answer, AsOf, Deploy, Deployed, Difference, Info, Phase, SqlAnswer, Status, Store, Verified,
};
