//! Kills and power cuts lose nothing that was acknowledged, and repeat nothing.
//!
//! A `host` runs the real binary through `steps`, a `ledger` notes what it has acknowledged, and after each
//! crash `check` compares a copy of its folder with that. For power cuts, a `recorder` inside the binary
//! tells a simulated `disk` what has been written and what has been synced.

mod check;
mod copy;
mod disk;
mod host;
mod ledger;
mod projections;
mod recorder;
mod steps;
mod trial;

mod at_random;
mod checkpoints;
mod creations;
mod erasures;
mod faults_are_noticed;
mod results_ahead;
mod retries;
mod upgrades;
