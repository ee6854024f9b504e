//! What a fold is given, and the ways in which it ends.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::time::Instant;

use super::outlet::Outlet;
use crate::guest::{Failure, Owner, Program, Spares, Workers};
use crate::inputs::Inputs;
use crate::model::{Definition, Error, Fault, Limits, Result};

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub inputs: &'a Inputs<'a>,
    pub outlet: &'a Outlet<'a>,
    pub program: &'a Program,
    pub definition: &'a Definition,
    pub skips: &'a BTreeSet<u64>,
    pub limits: &'a Limits,
    /// The most instances to run side by side.
    pub threads: usize,
    /// Whether each input is folded alone, on a fresh instance and from stored states.
    pub is_one_by_one: bool,
    pub workers: &'a Workers,
    /// Where a short fold finds an instance, and leaves it.
    pub spares: Option<(&'a Spares, Owner)>,
    pub deadline: Option<Instant>,
    /// Asked after each commit, with the size of the fold's temporary files. Its error ends the fold.
    pub go_on: &'a (dyn Fn(u64) -> Result<()> + Sync),
    /// Hears the position reached.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

impl Job<'_> {
    pub(super) fn is_out_of_time(&self) -> bool {
        has_passed(self.deadline)
    }
}

pub(crate) fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

pub(crate) struct Run {
    /// Every input up to this mark has been committed to the draft.
    pub reached: u64,
    pub end: End,
    pub cure: Cure,
}

/// What may get a fold past its fault, beside other limits and the loss of some of its input.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cure {
    pub by_input: bool,
    /// A delete, or a change to another projection.
    pub by_change: bool,
}

#[derive(Debug)]
pub(crate) enum End {
    Done,
    OutOfTime,
    Fault(Fault),
}

/// What is done about inputs' times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Timing {
    /// Nothing: they are folded as the feed gives them.
    AsFed,
    /// They are noted, and a key is folded for as long as its times do not go back.
    WhileInOrder,
    /// They are noted, and every key is left to be refolded.
    AllLate,
}

/// Why a pass ended without a commit.
#[derive(Debug)]
pub(super) enum Stop {
    Stumble(Stumble),
    Error(Error),
}

/// A guest failed somewhere among several inputs. It is a fault only if one of them fails alone.
#[derive(Debug)]
pub(super) struct Stumble {
    pub marks: RangeInclusive<u64>,
    /// It failed to give up a state, which any input since the last commit may have spoiled.
    pub on_save: bool,
    /// How they are to be folded next, to find the one that failed.
    pub next: Calls,
}

/// How a pass hands inputs to its guests, from the fastest way to the most telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Calls {
    /// A whole round, sorted by key.
    ByKey,
    /// A parcel at a time.
    AsFed,
    /// One mark at a time.
    Singly,
}

impl Stumble {
    pub fn at(marks: RangeInclusive<u64>) -> Self {
        Self { marks, on_save: false, next: Calls::Singly }
    }

    /// What a failure among its marks comes to.
    pub fn or_error(self, failure: Failure) -> Stop {
        match failure {
            Failure::Guest(_) => Stop::Stumble(self),
            Failure::Host(error) => Stop::Error(error),
        }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}
