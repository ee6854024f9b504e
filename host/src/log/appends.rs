//! Appends that share a commit.

use jiff::Timestamp;

use super::command::Command;
use super::{Log, Part};
use crate::database::{Size, Turn};
use crate::model::{Append, Error, Receipt, Result};

/// For each append, a receipt for each of its parts.
type Outcomes = Vec<Result<Vec<Receipt>>>;

pub(crate) fn part(append: &Append) -> Part<'_> {
    (&append.stream, append.expect, &append.events)
}

impl Log {
    /// Makes appends that have nothing to do with each other. Events without a time take `now`.
    pub fn append(&self, now: Timestamp, appends: &[Vec<Part<'_>>]) -> Result<Outcomes> {
        if !self.is_shared() {
            return self.append_now(Turn::Alone, now, appends);
        }
        let owned = |&(stream, expect, events): &Part<'_>| Append {
            stream: stream.into(),
            expect,
            events: events.into(),
        };
        let appends = appends.iter().map(|parts| parts.iter().map(owned).collect()).collect();
        self.submit(Command::Append { now, appends }, &[])
    }

    pub(super) fn append_now(
        &self,
        turn: Turn<'_>,
        now: Timestamp,
        appends: &[Vec<Part<'_>>],
    ) -> Result<Outcomes> {
        let mut refusals: Vec<Option<Error>> = appends.iter().map(|_| None).collect();
        loop {
            // The writer cannot take events back, so one that fails half-way has the rest done again without it.
            let (mut outcomes, mut is_spoiled) = (Vec::new(), false);
            self.write(turn, now, Size::Small, |writer| {
                for (parts, refusal) in
                    appends.iter().zip(&mut refusals).filter(|(_, it)| it.is_none())
                {
                    let added = writer.added();
                    match writer.append(parts) {
                        Err(error @ (Error::Damaged(_) | Error::Storage(_))) => return Err(error),
                        Err(error) if writer.added() > added => {
                            (*refusal, is_spoiled) = (Some(error), true)
                        }
                        outcome => outcomes.push(outcome),
                    }
                    if is_spoiled {
                        writer.abandon();
                        break;
                    }
                }
                Ok(())
            })?;
            if !is_spoiled {
                return Ok(among(refusals, outcomes));
            }
        }
    }
}

/// The refusals, with `outcomes` in the places of those that were not refused.
pub(crate) fn among(refusals: Vec<Option<Error>>, outcomes: Outcomes) -> Outcomes {
    let mut outcomes = outcomes.into_iter();
    refusals.into_iter().filter_map(|it| it.map(Err).or_else(|| outcomes.next())).collect()
}
