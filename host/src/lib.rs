//! Event streams in SQLite, folded by sandboxed Wasm projections.
//!
//! For a given log, a key's state is the fold of that key's inputs, in order. Restarts, rebuilds,
//! threads and batch sizes never change it.
//!
//! A [`Store`] is one tenant's files. An [`Api`] has all the commands, on the files or through a [`Server`].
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

mod api;
mod backup;
mod child;
mod cluster;
mod database;
mod files;
mod fold;
mod guest;
mod import;
mod inputs;
mod log;
mod model;
mod package;
mod project;
mod protocol;
mod results;
mod scattered;
mod server;
mod slots;
mod sql;
mod store;
mod tenants;
mod trial;
// A module here, since a package cannot bring another crate along. Parts of it are for guests alone.
#[allow(dead_code, unused_imports)]
#[path = "../carried/wire/src/lib.rs"]
mod wire;

pub use api::{Action, Api, Client, Each, Local, Upload};
pub use backup::{Backup, Restore, restore};
pub use cluster::Nats;
pub use import::{Csv, DecimalMark, Import, Imported, Mapping, parse_time};
pub use inputs::{Events, Read};
pub use jiff::Timestamp;
pub use log::Deleted;
pub use model::{
    Append, Comparison, Conflict, Error, ErrorKind, Event, Expect, Fault, Field, Filter, Freshness,
    Json, Limit, Limits, Link, NewEvent, Operand, Position, Query, Receipt, Result, Revision,
    Stream,
};
pub use project::{Language, build_project, new_project};
pub use results::Entry;
pub use server::{Server, leave};
pub use sql::SqlRow;
pub use store::{
    Answer, AsOf, Change, Checked, Deploy, Deployed, Difference, Info, KeyState, Phase, SqlAnswer,
    Status, Store, Update, Verified,
};
pub use tenants::{NewToken, Scope, Token, Usage};
pub use trial::{Mismatch, Test, Tested};

/// What the `foldhost` binary does as a [helper](Store::with_helper): it takes on the limits, does the task
/// from standard input to standard output, and returns its exit code.
#[doc(hidden)]
pub fn run_helper(task: &str, millis: u64, bytes: u64) -> u8 {
    child::serve(millis, bytes, |input, output| match task {
        "compile" => guest::compile_for_parent(input, output),
        "package" => package::component_for_parent(input, output),
        "sql" => sql::run_for_parent(input, output),
        _ => Err(Error::Storage(format!("this helper has no task {task:?}"))),
    })
}
