//! Has one lane fold its share of a round.

use std::time::{Duration, Instant};

use super::job::{Calls, Stop, Stumble};
use super::lane::Lane;
use super::route::Piece;
use super::tasks;
use crate::guest::Failure;
use crate::results::Draft;

const LONGEST_ROUND: Duration = Duration::from_secs(2);

pub(super) fn fold(
    lane: &mut Lane<'_>,
    mut pieces: Vec<Piece>,
    draft: &Draft<'_>,
    calls: Calls,
) -> Result<(), Stop> {
    let began = Instant::now();
    let attempt = |stumble: Stumble, work: &mut dyn FnMut() -> Result<(), Failure>| {
        // Slow inputs have come after quick ones. Starting over slowly keeps timeouts and pauses prompt.
        if began.elapsed() > LONGEST_ROUND {
            return Err(Stop::Stumble(stumble));
        }
        work().map_err(|failure| stumble.or_error(failure))
    };
    pieces.retain(|piece| !piece.steps.is_empty());
    if calls != Calls::ByKey || pieces.is_empty() || pieces.iter().any(Piece::fans_out) {
        return pieces.into_iter().try_for_each(|piece| {
            attempt(Stumble::at(piece.marks()), &mut || lane.apply(&piece, draft))
        });
    }
    let mut tasks = Vec::with_capacity(pieces.iter().map(|piece| piece.steps.len()).sum());
    for (nth, piece) in pieces.iter().enumerate() {
        attempt(Stumble::at(piece.marks()), &mut || lane.enlist((nth, piece), draft, &mut tasks))?;
    }
    let all = *pieces[0].marks().start()..=*pieces[pieces.len() - 1].marks().end();
    tasks::calls(&tasks::by_slot(&tasks, lane.keys())).try_for_each(|tasks| {
        let stumble = Stumble { next: Calls::AsFed, ..Stumble::at(all.clone()) };
        attempt(stumble, &mut || lane.fold(&pieces, tasks))
    })
}
