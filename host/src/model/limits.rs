//! A tenant's limits. Each has a unit, a default and a range.

use std::fmt::{self, Display};
use std::ops::{Index, RangeInclusive};
use std::str::FromStr;

use super::error::{Error, Result};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

macro_rules! limits {
    ($($(#[$doc:meta])* $limit:ident $name:literal $unit:literal = $default:expr, $range:expr;)*) => {
        /// One of a tenant's limits.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Limit {
            $($(#[$doc])* $limit,)*
        }

        const RULES: &[Rule] = &[
            $(Rule { limit: Limit::$limit, name: $name, unit: $unit, default: $default, range: $range },)*
        ];
    };
}

struct Rule {
    limit: Limit,
    name: &'static str,
    unit: &'static str,
    default: u64,
    range: RangeInclusive<u64>,
}

// The upper ends keep values inside SQLite's 1 GB rows, Wasm's 4 GiB memories and the 128 levels
// that common JSON parsers read.
limits! {
    /// Bytes of one event's data and metadata.
    EventBytes "event_bytes" "bytes" = MIB, 1..=256 * MIB;
    /// How deeply an event's data or metadata nests.
    EventDepth "event_depth" "levels" = 100, 1..=120;
    /// Bytes of one append. An import has no such limit.
    AppendBytes "append_bytes" "bytes" = 16 * MIB, 1..=1024 * MIB;
    /// Bytes of a stream name, type, id or key.
    NameBytes "name_bytes" "bytes" = 4 * KIB, 1..=64 * KIB;
    /// Bytes of a module.
    ModuleBytes "module_bytes" "bytes" = 64 * MIB, 1..=512 * MIB;
    /// Projections of one tenant.
    Projections "projections" "projections" = 100, 0..=10_000;
    /// Bytes of one state, as JSON.
    StateBytes "state_bytes" "bytes" = 16 * MIB, 1..=512 * MIB;
    /// Keys of one event.
    KeysPerEvent "keys_per_event" "keys" = 10_000, 1..=1_000_000;
    /// Milliseconds of CPU time for folding one event into one key.
    CpuMillis "cpu_ms" "ms" = 1000, 10..=3_600_000;
    /// Bytes of guest memory, over all instances of one projection.
    MemoryBytes "memory_bytes" "bytes" = 256 * MIB, MIB..=4096 * MIB;
    /// Emitted events and links that one event causes.
    OutputsPerEvent "outputs_per_event" "outputs" = 10_000, 0..=1_000_000;
    /// Milliseconds for compiling a module in a child process.
    CompileMillis "compile_ms" "ms" = 120_000, 1..=3_600_000;
    /// Bytes of memory for that.
    CompileBytes "compile_bytes" "bytes" = 2048 * MIB, 64 * MIB..=65_536 * MIB;
    /// Milliseconds for one SQL query over HTTP.
    SqlMillis "sql_ms" "ms" = 10_000, 1..=3_600_000;
    /// Bytes of its rows, as JSON.
    SqlBytes "sql_bytes" "bytes" = 64 * MIB, 1..=1024 * MIB;
    /// Bytes of memory for it.
    SqlMemoryBytes "sql_memory_bytes" "bytes" = 512 * MIB, 64 * MIB..=65_536 * MIB;
    /// Bytes of a file that is imported over HTTP.
    ImportBytes "import_bytes" "bytes" = 4096 * MIB, 1..=1 << 53;
    /// Bytes in use in the tenant's two SQLite files. 0 is no limit.
    StorageBytes "storage_bytes" "bytes" = 0, 0..=1 << 53;
    /// Appends a second. 0 is no limit.
    AppendsPerSecond "appends_per_second" "appends a second" = 0, 0..=1_000_000_000;
}

impl Limit {
    fn rule(self) -> &'static Rule {
        &RULES[self as usize]
    }
}

impl Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.rule().name)
    }
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        RULES.iter().find(|rule| rule.name == name).map(|rule| rule.limit).ok_or_else(|| {
            let names: Vec<_> = RULES.iter().map(|rule| rule.name).collect();
            Error::Input(format!("no limit is called {name:?}; there are {}", names.join(", ")))
        })
    }
}

/// The value of every [`Limit`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits([u64; RULES.len()]);

impl Default for Limits {
    fn default() -> Self {
        Self(std::array::from_fn(|index| RULES[index].default))
    }
}

impl Index<Limit> for Limits {
    type Output = u64;

    fn index(&self, limit: Limit) -> &u64 {
        &self.0[limit as usize]
    }
}

impl Limits {
    /// Each limit with its value.
    pub fn iter(&self) -> impl Iterator<Item = (Limit, u64)> {
        RULES.iter().map(|rule| rule.limit).zip(self.0)
    }

    pub(crate) fn highest() -> Self {
        Self(std::array::from_fn(|index| *RULES[index].range.end()))
    }

    /// A limit for which 0 stands for none.
    pub(crate) fn quota(&self, limit: Limit) -> Option<u64> {
        Some(self[limit]).filter(|&quota| quota > 0)
    }

    /// The limit that a file meets first when it is sent to a server.
    pub(crate) fn on_uploads(&self) -> Limit {
        match self.quota(Limit::StorageBytes) {
            Some(quota) if quota < self[Limit::ImportBytes] => Limit::StorageBytes,
            _ => Limit::ImportBytes,
        }
    }

    pub(crate) fn full(&self) -> Error {
        Error::Full(self.exceeded(Limit::StorageBytes, "the tenant's storage").to_string())
    }

    /// For the links into one stream from one segment of the log, which are read and written as one SQLite row.
    pub(crate) fn link_row_bytes(&self) -> u64 {
        (self[Limit::MemoryBytes] / 4).min(512 * MIB)
    }

    /// The limits that decide whether a fold faults.
    pub(crate) fn of_folds(&self) -> Vec<u64> {
        self.0[..=Limit::OutputsPerEvent as usize].into()
    }

    pub(crate) fn set(&mut self, limit: Limit, value: u64) -> Result<()> {
        let range = &limit.rule().range;
        if !range.contains(&value) {
            let (least, most) = (range.start(), range.end());
            return Err(Error::Input(format!("{limit} must be from {least} to {most}")));
        }
        self.0[limit as usize] = value;
        Ok(())
    }

    /// Refuses an `amount` of `what` that is past the limit.
    #[inline]
    pub(crate) fn check(&self, limit: Limit, amount: usize, what: &str) -> Result<()> {
        if amount as u64 > self[limit] {
            return Err(self.exceeded(limit, what));
        }
        Ok(())
    }

    #[cold]
    pub(crate) fn exceeded(&self, limit: Limit, what: &str) -> Error {
        Error::Input(format!(
            "{what} is over the limit of {} {}; raise it with `foldhost tenant limits {limit}=N`",
            self[limit],
            limit.rule().unit,
        ))
    }
}
