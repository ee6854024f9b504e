//! What a waited read waits for: its projection, and before that all that can feed it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Store;
use super::locks::Latch;
use super::serving::is_build_of;
use crate::fold::{End, has_passed};
use crate::log::{Feeders, Moment, Node, Tie, Wiring, tied};
use crate::model::{Error, Freshness, Position, Result, Selection};
use crate::results::Build;

/// The share of a wait that goes to projections which neither declare outputs nor have had any.
const BENEFIT_OF_DOUBT: u32 = 10;

/// How long one read may take.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub deadline: Option<Instant>,
    doubt_ends: Option<Instant>,
}

impl Wait {
    /// None for a stale read.
    pub fn of(freshness: Freshness) -> Option<Self> {
        match freshness {
            Freshness::Wait(time) | Freshness::At(_, time) => Some(Self::lasting(time)),
            Freshness::Stale => None,
        }
    }

    fn lasting(time: Duration) -> Self {
        let now = Instant::now();
        Self {
            deadline: now.checked_add(time),
            doubt_ends: now.checked_add(time / BENEFIT_OF_DOUBT),
        }
    }

    /// For a deploy and the like, which take as long as they take.
    pub fn endless() -> Self {
        Self { deadline: None, ..Self::lasting(Freshness::USUAL_WAIT) }
    }
}

impl Store {
    /// Returns the id of the serving build, once it includes all that the log had at `began`, and all
    /// that other projections have made of that.
    pub(super) fn wait_for_results(&self, name: &str, began: Moment, wait: Wait) -> Result<u64> {
        if let Some(&(moment, build)) = self.settled.lock().get(name)
            && moment == began
        {
            return Ok(build);
        }
        let settle = || loop {
            let mut wiring = self.log.wiring()?;
            let from = wiring.node(name)?.definition.from.clone();
            let writers = self.wait_for_writers(&mut wiring, name, &from, wait);
            let node = wiring.node(name)?;
            if writers.as_ref().err().is_none_or(Error::is_halt) {
                self.catch_up_chain(&wiring, node, wait.deadline)?;
            }
            writers?;
            match self.current_build(node, began)? {
                Ok(build) => return Ok(build.id),
                Err(position) if has_passed(wait.deadline) => {
                    return Err(Error::Behind { name: name.into(), position, target: began.head });
                }
                Err(_) => {}
            }
        };
        let build = settle();
        if self.finish_deletes(began, wait.deadline)
            && let Ok(build) = build
        {
            self.settled.lock().insert(name.into(), (began, build));
        }
        build
    }

    /// Waits for all that a reader of `from` is fed by. It has a name if it is a projection's new version.
    pub(super) fn wait_for_feeders(
        &self,
        reader: &str,
        from: &Selection,
        wait: Wait,
    ) -> Result<()> {
        let mut wiring = self.log.wiring()?;
        let feeders = self.wait_for_writers(&mut wiring, reader, from, wait)?;
        let holders = wiring.in_order(tied(&feeders, Tie::Links), Tie::Links)?;
        self.catch_up_all(&wiring, &holders, wait.deadline)
    }

    /// Catches up the writers in rounds, until their order has proved right, and returns the reader's feeders.
    ///
    /// First outputs can show it to be wrong, and so can a stored link that was waiting for an emitted event.
    fn wait_for_writers(
        &self,
        wiring: &mut Arc<Wiring>,
        reader: &str,
        from: &Selection,
        wait: Wait,
    ) -> Result<Feeders> {
        if !wiring.nodes().any(|node| node.definition.may_write()) {
            return self.log.feeders(wiring, reader, from);
        }
        loop {
            let (feeders, head) = (self.log.feeders(wiring, reader, from)?, self.log.head()?);
            if !self.catch_up_writers(wiring, reader, &feeders, wait)?
                || (std::mem::replace(wiring, self.log.wiring()?).has_same_ties(wiring)
                    && feeders == self.log.feeders(wiring, reader, from)?
                    && !self.log.has_emits_awaited(head)?)
            {
                return Ok(feeders);
            }
        }
    }

    /// Catches up every projection that could write to what `reader` reads, since none says where it will.
    /// Only the faults of those that are known to write to a source that it names are its concern.
    ///
    /// False if there are none.
    fn catch_up_writers(
        &self,
        wiring: &Wiring,
        reader: &str,
        feeders: &Feeders,
        wait: Wait,
    ) -> Result<bool> {
        let needed = wiring.in_order(tied(feeders, Tie::NamedEmits), Tie::NamedEmits)?;
        let mut writers: Vec<&Node> = Vec::new();
        for node in wiring.nodes().filter(|node| node.definition.may_write()) {
            let chain = wiring.in_order([&node.version.name], Tie::AnyEmits).unwrap_or_default();
            if chain.iter().all(|node| node.version.name != reader) {
                for node in chain.into_iter().filter(|node| node.definition.may_write()) {
                    if !writers.contains(&node) {
                        writers.push(node);
                    }
                }
            }
        }
        for &node in &writers {
            let deadline = if node.is_writer() { wait.deadline } else { wait.doubt_ends };
            match self.catch_up_chain(wiring, node, deadline) {
                Err(error) if error.is_halt() && !needed.contains(&node) => {}
                // If it has had its first output meanwhile, the next round waits for it in full.
                Err(Error::Behind { .. }) if !node.is_writer() => {}
                Err(Error::NotFound(_) | Error::Interrupted(_)) => {}
                outcome => outcome?,
            }
        }
        Ok(!writers.is_empty())
    }

    /// Catches up the projections whose links or results `node` reads, however far up, and then `node`.
    pub(super) fn catch_up_chain(
        &self,
        wiring: &Wiring,
        node: &Node,
        deadline: Option<Instant>,
    ) -> Result<()> {
        self.catch_up_all(wiring, &wiring.in_order([&node.version.name], Tie::Links)?, deadline)
    }

    /// After a fault the rest still go as far as they can, for the sake of stale reads.
    fn catch_up_all(
        &self,
        wiring: &Wiring,
        chain: &[&Node],
        deadline: Option<Instant>,
    ) -> Result<()> {
        let (goal, mut outcome) = (self.log.moment()?, Ok(()));
        for node in chain {
            match self.catch_up(node, goal, None, deadline) {
                // The next round finds its reader an orphan.
                Err(Error::NotFound(_) | Error::Interrupted(_)) if chain.last() != Some(node) => {}
                Err(halt) if halt.is_halt() => outcome = outcome.and(Err(halt)),
                other => other?,
            }
            if let Some(removed) = node.feeders.keys().find(|name| wiring.node(name).is_err()) {
                let (name, removed) = (node.version.name.clone(), removed.clone());
                outcome = outcome.and(Err(Error::Orphaned { name, removed }));
            }
        }
        outcome
    }

    /// Unless the serving build has reached `goal`, folds it or waits while somebody else does.
    pub(super) fn catch_up(
        &self,
        node: &Node,
        goal: Moment,
        upto: Option<Position>,
        deadline: Option<Instant>,
    ) -> Result<()> {
        let (name, mut has_tried) = (&node.version.name, false);
        while let Err(position) = self.current_build(node, goal)? {
            if std::mem::replace(&mut has_tried, true) && has_passed(deadline) {
                return Err(Error::Behind { name: name.clone(), position, target: goal.head });
            }
            let fold = || match upto.is_none() && self.log.is_paused(name)? {
                true => Err(Error::Paused(name.clone())),
                false => Ok(self.advance_serving(name, upto, deadline, true)?.0),
            };
            match self.if_free_to_fold(name, fold) {
                Ok(Some(End::Fault(fault))) if self.current_build(node, goal)?.is_err() => {
                    return Err(Error::Faulted { name: name.clone(), fault: fault.into() });
                }
                Ok(None | Some(End::OutOfTime)) => {}
                Err(Error::Interrupted(_)) if !self.is_held(name, Latch::Stop)? => {}
                outcome => return outcome.map(drop),
            }
        }
        Ok(())
    }

    /// The serving build if it has reached `goal`, and otherwise its position.
    pub(super) fn current_build(
        &self,
        node: &Node,
        goal: Moment,
    ) -> Result<Result<Build, Position>> {
        let Some(build) = self.results.serving(&node.version.name)? else {
            return Ok(Err(Position(0)));
        };
        let (results, mut origins) = (&node.definition.from.results, Vec::new());
        let holders: Vec<_> = match results.is_empty() {
            true => tied(&node.feeders, Tie::Links).collect(),
            false => results.iter().collect(),
        };
        for name in holders {
            origins.extend(self.results.serving(name)?.map(|it| it.as_origin(!results.is_empty())));
        }
        let is_current = build.position >= goal.head
            && build.deletions >= goal.deletions
            && is_build_of(&build, &node.version)
            && build.origins()? == origins
            && !(node.definition.may_write() && self.results.has_emits(&build)?);
        Ok(if is_current { Ok(build) } else { Err(build.position) })
    }

    /// Whether the projection, and all that feed the sources that it names, have reached `now`.
    pub(super) fn is_settled(&self, name: &str, now: Moment) -> Result<bool> {
        if self.settled.lock().get(name).is_some_and(|&(moment, _)| moment == now) {
            return Ok(true);
        }
        let wiring = self.log.wiring()?;
        let Ok(chain) = wiring.in_order([&wiring.node(name)?.version.name], Tie::NamedEmits) else {
            return Ok(false);
        };
        chain.iter().try_fold(true, |all, node| Ok(all && self.current_build(node, now)?.is_ok()))
    }
}
