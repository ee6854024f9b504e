//! Write a foldhost projection as a typed event, a typed state and a fold.
//!
//! ```
//! use foldhost_sdk::{Context, Definition, Event, Projection, Result, testing::Log};
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Deserialize)]
//! enum Transaction {
//!     Credit { cents: i64 },
//!     Debit { cents: i64 },
//! }
//!
//! #[derive(Default, Serialize, Deserialize)]
//! struct Account {
//!     balance_cents: i64,
//! }
//!
//! impl Projection for Account {
//!     type Data = Transaction;
//!
//!     fn define() -> Definition<Transaction> {
//!         Definition::new().categories(["account"])
//!     }
//!
//!     fn fold(&mut self, event: &Event<Transaction>, _: &mut Context) -> Result {
//!         match event.data {
//!             Transaction::Credit { cents } => self.balance_cents += cents,
//!             Transaction::Debit { cents } => self.balance_cents -= cents,
//!         }
//!         Ok(())
//!     }
//! }
//!
//! foldhost_sdk::export!(Account);
//!
//! let accounts = Log::new()
//!     .append("account-1", "Credit", foldhost_sdk::json!({"cents": 500}))
//!     .append("account-1", "Debit", foldhost_sdk::json!({"cents": 120}))
//!     .fold::<Account>()?;
//! assert_eq!(accounts["account-1"].balance_cents, 380);
//! # Ok::<(), foldhost_sdk::Error>(())
//! ```

#![warn(missing_docs)]

#[cfg(target_family = "wasm")]
mod allocator;
mod data;
mod definition;
mod event;
mod json;
mod mute;
mod projection;
mod runtime;
mod state;
mod tape;
pub mod testing;
mod text;

pub use definition::{Definition, Keys};
pub use event::{Event, Link};
pub use foldhost_wire::Output;
pub use jiff::{self, Timestamp};
pub use projection::{Context, Projection};
pub use serde_json::{Value, json};
pub use text::text;

/// Why an event could not be folded. Any error or text converts to it with `?` or `.into()`.
pub type Error = Box<dyn std::error::Error>;

/// The result of a fold. An error stops the projection at that event.
pub type Result<T = ()> = std::result::Result<T, Error>;

#[doc(hidden)]
pub use {foldhost_wire::Exports, runtime::exports};

/// Makes a [`Projection`] the one that this crate's component runs.
#[macro_export]
macro_rules! export {
    ($projection:ty) => {
        const _: fn() -> Box<dyn $crate::Exports> = {
            #[cfg_attr(target_family = "wasm", unsafe(no_mangle))]
            fn foldhost_exported_projection() -> Box<dyn $crate::Exports> {
                $crate::exports::<$projection>()
            }
            foldhost_exported_projection
        };
    };
}
