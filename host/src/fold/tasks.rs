//! A lane's work, and the order in which it is done.
//!
//! Only the order within a key can show. Taken by slot, a round sweeps once through the guest's memory and
//! finds a large state in the cache from its second event on. Taken as fed, each event waits for memory.

use super::route::Piece;
use crate::scattered;
use crate::wire::{Events, Place};

/// One call's events then fit a core's own cache.
const CALL_BYTES: usize = 128 << 10;

/// One event to fold into one slot.
#[derive(Clone, Copy, Default)]
pub(super) struct Task {
    pub slot: u32,
    /// Indexes into the lane's pieces, and into that one's steps.
    pub piece: u32,
    pub step: u32,
    pub event: Place,
}

/// The events of `tasks`, a copy for each.
pub(super) fn gather(pieces: &[Piece], tasks: &[Task]) -> Events {
    let from = |task: &Task| &pieces[task.piece as usize].events;
    scattered::warm(tasks.iter().map(|task| scattered::lines::<5>(from(task).at(task.event))));
    let mut events = Events::with_capacity(tasks.iter().map(|task| task.event.bytes()).sum());
    for task in tasks {
        // SAFETY: a task has a place in its own piece.
        unsafe { events.copy(from(task), task.event, &[]) };
    }
    events
}

/// Keeps each slot's tasks in order. Where slots outnumber tasks, neighbours count as one.
pub(super) fn by_slot(tasks: &[Task], slots: usize) -> Vec<Task> {
    let shift = (slots / tasks.len().max(1)).checked_ilog2().unwrap_or(0);
    let tasks = tasks.iter().map(|task| (task.slot as usize >> shift, *task));
    scattered::grouped(tasks, (slots >> shift) + 1).0
}

/// Cuts tasks into calls to the guest.
pub(super) fn calls(mut tasks: &[Task]) -> impl Iterator<Item = &[Task]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = tasks.iter().take_while(|task| {
            bytes += task.event.bytes();
            bytes <= CALL_BYTES
        });
        tasks.split_off(..fitting.count().max(1))
    })
}

#[cfg(test)]
mod tests {
    use super::{Task, by_slot};

    #[test]
    fn each_slot_keeps_its_tasks_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for slots in [1, 7, 500, 100_000] {
            let task = |step| Task { slot: random.u32(..slots), step, ..Task::default() };
            let tasks: Vec<_> = (0..500).map(task).collect();
            let of_slots = |tasks: &[Task]| {
                let mut pairs: Vec<_> = tasks.iter().map(|task| (task.slot, task.step)).collect();
                pairs.sort_by_key(|pair| pair.0);
                pairs
            };
            let sorted = by_slot(&tasks, slots as usize);
            assert_eq!(of_slots(&sorted), of_slots(&tasks));
            assert!(slots > 500 || sorted.is_sorted_by_key(|task| task.slot));
        }
    }
}
