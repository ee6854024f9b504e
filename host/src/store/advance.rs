//! Brings one build up to date: repairs it for deletes and for changed sources, then folds what is new.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashSet;

use super::Store;
use super::locks::Latch;
use crate::child;
use crate::fold::{self, Cure, End, Job, Outlet, Run, has_passed};
use crate::guest::{Owner, Program};
use crate::inputs::{Inputs, Linking};
use crate::log::{Early, Moment, Version};
use crate::model::{Definition, Error, Freshness, Keying, Position, Result, Selection};
use crate::results::{Build, Halt, Origin, Results, Source};

pub(super) type Sources = Arc<[Source]>;

/// What a fold may do to the log.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// Claim streams, and emit for new input.
    Follow,
    /// Claim streams.
    Patch,
    /// Nothing, since its results are thrown away.
    Look,
}

/// Folds builds of one version.
pub(super) struct Folder<'a> {
    store: &'a Store,
    results: &'a Results,
    version: &'a Version,
    pub definition: Definition,
    /// The version's, and those that it adds as it goes.
    skips: RefCell<BTreeSet<u64>>,
    /// Set for a version that is not in the log.
    pub program: Option<Arc<Program>>,
    /// Set if no other key's result is wanted.
    pub only_key: Option<&'a str>,
    /// To whoever wants the fold lock.
    pub gives_way: bool,
    purpose: Purpose,
    started: Instant,
    deadline: Option<Instant>,
}

/// How a fold ended.
pub(super) struct Advanced {
    pub end: End,
    /// It ran the guest.
    pub has_folded: bool,
}

impl Advanced {
    fn idle(end: End) -> Self {
        Self { end, has_folded: false }
    }
}

impl Store {
    /// The serving builds of those projections that have one.
    pub(super) fn sources<'n>(
        &self,
        names: impl IntoIterator<Item = &'n String>,
    ) -> Result<Sources> {
        names.into_iter().filter_map(|name| self.results.source(name).transpose()).collect()
    }
}

impl<'a> Folder<'a> {
    pub fn new(
        store: &'a Store,
        results: &'a Results,
        version: &'a Version,
        purpose: Purpose,
        deadline: Option<Instant>,
    ) -> Result<Self> {
        let definition = Definition::parse(&version.definition)?;
        Ok(Self {
            store,
            results,
            version,
            definition,
            skips: version.skips.clone().into(),
            program: None,
            only_key: None,
            gives_way: false,
            purpose,
            started: Instant::now(),
            deadline,
        })
    }

    pub fn start(&self) -> Result<Build> {
        let (Version { name, id, module, .. }, now) = (self.version, self.store.log.moment()?);
        self.results.start(name, id.0, module, &self.definition.fields(), now.deletions)
    }

    pub fn reads_results(&self) -> bool {
        !self.definition.from.results.is_empty()
    }

    /// The serving builds whose results or links the version reads, as they are now.
    pub fn stored_sources(&self) -> Result<Sources> {
        let from = &self.definition.from;
        match self.reads_results() {
            true => self.store.sources(&from.results),
            false => self.store.sources(&self.store.log.linkers_for(&self.version.name, from)?),
        }
    }

    /// As [`Self::advance`], for a build that nobody reads yet. An outdated one is started anew.
    pub fn advance_or_restart(
        &self,
        build: &mut Build,
        sources: impl Fn() -> Result<Sources>,
        upto: Option<Position>,
    ) -> Result<Advanced> {
        loop {
            if let Some(advanced) = self.advance(build, &sources, upto)? {
                return Ok(advanced);
            }
            self.results.drop_build(build)?;
            *build = self.start()?;
        }
    }

    /// Folds to `upto` or the log's end, but not past any source. None if the build is beyond repair.
    ///
    /// A build over results goes as far as its sources, whatever `upto` is.
    pub fn advance(
        &self,
        build: &mut Build,
        sources: impl Fn() -> Result<Sources>,
        upto: Option<Position>,
    ) -> Result<Option<Advanced>> {
        if self.reads_results() {
            return self.advance_over_results(build, sources);
        }
        loop {
            let advanced = self.advance_over_events(build, &sources, upto)?;
            let position = match &advanced {
                Some(Advanced { end: End::Fault(fault), .. })
                    if self.version.terms.skips_faults =>
                {
                    fault.position
                }
                _ => return Ok(advanced),
            };
            if self.purpose == Purpose::Follow {
                self.store.log.add_skip(self.version.id, position)?;
            }
            self.skips.borrow_mut().insert(position.0);
            // A late event has made an old one fail, and that one is in the states.
            if position <= build.position {
                return Ok(None);
            }
            self.go_on()(0)?;
            if has_passed(self.deadline) {
                self.results.set_halt(build, None)?;
                return Ok(Some(Advanced { end: End::OutOfTime, has_folded: true }));
            }
        }
    }

    /// Tells a fold whether it has to stop.
    fn go_on(&self) -> impl Fn(u64) -> Result<()> + Sync + 'a {
        let (store, name, gives_way) = (self.store, &self.version.name, self.gives_way);
        // A delete must get through, all the more for a tenant that is full.
        let has_quota = self.purpose != Purpose::Patch;
        move |temporary_bytes| {
            if store.is_held(name, Latch::Stop)?
                || (gives_way && store.is_held(name, Latch::Yield)?)
            {
                return Err(Error::Interrupted(name.clone()));
            }
            if has_quota {
                store.check_storage(&store.log.limits()?, temporary_bytes as usize)
            } else {
                Ok(())
            }
        }
    }

    fn advance_over_events(
        &self,
        build: &mut Build,
        sources: impl Fn() -> Result<Sources>,
        upto: Option<Position>,
    ) -> Result<Option<Advanced>> {
        let (now, sources) = (self.store.log.moment()?, sources()?);
        if !self.fits_links(build, &sources)? {
            return Ok(None);
        }
        if build.deletions < now.deletions {
            match self.repair(build, &sources, now)? {
                Some(End::Done) => {}
                Some(End::OutOfTime) if !self.has_tried_long() => {
                    return Ok(Some(Advanced::idle(End::OutOfTime)));
                }
                _ => return Ok(None),
            }
        }
        let head = upto.map_or(now.head, |upto| upto.min(now.head));
        let head = Source::reach(&sources, head);
        self.fold(build, self.selection(), sources, (head, now.epoch)).map(Some)
    }

    /// What has to be read for the keys that are wanted.
    pub fn selection(&self) -> Selection {
        let Definition { from, key, .. } = &self.definition;
        // A skip takes all that arrives at its position, which through links can be of other keys too.
        let is_apart =
            *key == Keying::Stream && !(self.version.terms.skips_faults && from.names_sources());
        match self.only_key.filter(|_| is_apart) {
            Some(key) if from.has_stream(key) => from.of_streams(HashSet::from_iter([key.into()])),
            // No stream has an empty name.
            Some(_) => from.of_streams(HashSet::from_iter([String::new()])),
            None => from.clone(),
        }
    }

    /// A repair that runs out of time keeps nothing. One that no usual read would see the end of gives way
    /// to a rebuild, so that the deleted events go all the same.
    fn has_tried_long(&self) -> bool {
        self.started.elapsed() > Freshness::USUAL_WAIT / 2
    }

    pub fn origins(&self, sources: &Sources) -> Vec<Origin> {
        sources.iter().map(|source| source.build.as_origin(self.reads_results())).collect()
    }

    /// Whether the links that the build has read are still all that its sources have up to there.
    fn fits_links(&self, build: &mut Build, sources: &Sources) -> Result<bool> {
        let (before, origins) = (build.origins()?, self.origins(sources));
        if before == origins {
            return Ok(true);
        }
        if before.iter().any(|origin| !origins.contains(origin)) {
            return Ok(false);
        }
        for (source, origin) in sources.iter().zip(&origins) {
            let read = 1..=build.position.0;
            if !before.contains(origin)
                && !build.is_blank()
                && (source.build.position < build.position
                    || source.links(|links| links.has_any(&self.definition.from, &read))?)
            {
                return Ok(false);
            }
        }
        // The new links may be the input that a fault was for want of.
        self.results.set_halt(build, None)?;
        self.results.set_origins(build, &origins)?;
        Ok(true)
    }

    /// Refolds the keys that have lost events. None if it cannot be told which those are.
    fn repair(&self, build: &mut Build, sources: &Sources, now: Moment) -> Result<Option<End>> {
        let (from, deletions) = (&self.definition.from, now.deletions);
        let (mut streams, mut first, mut has_seen) = (HashSet::default(), u64::MAX, false);
        self.store.log.deletions(build.deletions, deletions, |lost| {
            if from.has_stream(&lost.stream)
                && lost.kind.map_or(from.names_sources(), |kind| from.has_type(&kind))
            {
                has_seen = true;
                if lost.position <= build.position.0 {
                    first = first.min(lost.position);
                    streams.insert(lost.stream);
                }
            }
        })?;
        if streams.is_empty() {
            return self.results.note_repair(build, deletions, has_seen).map(|()| Some(End::Done));
        }
        if self.definition.key != Keying::Stream {
            return Ok(None);
        }
        let aside = Results::temporary()?;
        let purpose = if self.purpose == Purpose::Look { Purpose::Look } else { Purpose::Patch };
        let folder = Folder {
            skips: self.skips.clone(),
            program: self.program.clone(),
            gives_way: self.gives_way,
            ..Folder::new(self.store, &aside, self.version, purpose, self.deadline)?
        };
        let mut patch = aside.start(
            &build.name,
            build.version,
            &build.module,
            &Default::default(),
            deletions,
        )?;
        let touched = from.of_streams(streams.clone());
        let end =
            folder.fold(&mut patch, touched, sources.clone(), (build.position, now.epoch))?.end;
        if matches!(end, End::Done) {
            // Only a fold of all keys can tell at which event a row of links gets too large.
            let row_bytes = self.results.most_link_row_bytes(build, first)?
                + aside.most_link_row_bytes(&patch, first)?;
            if row_bytes > self.store.log.limits()?.link_row_bytes() {
                return Ok(None);
            }
            self.results.graft(build, (&aside, &patch), &streams, first)?;
        }
        Ok(Some(end))
    }

    fn advance_over_results(
        &self,
        build: &mut Build,
        open: impl Fn() -> Result<Sources>,
    ) -> Result<Option<Advanced>> {
        let now = self.store.log.moment()?;
        let repaired = |sources: &Sources| {
            sources.iter().map(|source| source.build.deletions).min().unwrap_or(now.deletions)
        };
        let mut sources = open()?;
        while build.origins()? != self.origins(&sources) {
            if !build.is_blank() {
                return Ok(None);
            }
            self.results.subscribe(build, &self.origins(&sources), repaired(&sources))?;
            // Only changes after the subscription are noted, so an earlier view would miss some.
            sources = open()?;
        }
        let deletions = repaired(&sources);
        let is_repair = build.deletions < deletions;
        // Results that cannot be brought up to date must not stay, if deleted events are in them.
        if is_repair && build.is_blank() {
            return Ok(None);
        }
        let is_orphan = sources.len() < self.definition.from.results.len();
        let head = sources.iter().map(|source| source.build.position).min().filter(|_| !is_orphan);
        let advanced =
            self.fold(build, Selection::default(), sources, (head.unwrap_or_default(), now.epoch))?;
        match advanced.end {
            End::Fault(_) if is_repair => return Ok(None),
            End::OutOfTime if is_repair && self.has_tried_long() => return Ok(None),
            End::Done if is_repair => self.results.note_repair(build, deletions, true)?,
            _ => {}
        }
        Ok(Some(advanced))
    }

    pub fn inputs(
        &self,
        selection: Selection,
        sources: Sources,
        head: Position,
    ) -> Result<Inputs<'a>> {
        let linking = match self.definition.from.names_sources() {
            true => Linking::Followed(Early::AtItsTarget),
            false => Linking::Ignored,
        };
        Inputs::new(&self.store.log, Some(&self.version.name), selection, linking, sources, head.0)
    }

    /// Has `work` run the version's guest over `inputs`.
    pub fn with_job<T>(
        &self,
        inputs: &Inputs<'_>,
        is_serving: bool,
        progress: &(dyn Fn(u64) + Sync),
        work: impl FnOnce(&Job<'_>) -> Result<T>,
    ) -> Result<T> {
        let (Self { store, version, definition, .. }, limits) = (self, self.store.log.limits()?);
        let stored =
            || store.program(&version.module, &limits, || store.log.module(&version.module));
        let program = self.program.clone().map_or_else(stored, Ok)?;
        let is_following = self.purpose == Purpose::Follow && definition.may_write();
        let outlet = Outlet {
            version: (self.purpose != Purpose::Look).then_some(*version),
            handled: is_following.then(|| store.log.handled(&version.name)).transpose()?,
        };
        work(&Job {
            inputs,
            outlet: &outlet,
            program: &program,
            definition,
            skips: &self.skips.borrow(),
            limits: &limits,
            threads: store.threads.map_or_else(child::cores, NonZeroUsize::get),
            // A rebuild starts from nothing, in its instances too.
            spares: (is_serving && self.purpose == Purpose::Follow).then_some((
                &store.cache.programs.spares,
                Owner { store: store.id, version: version.id.0 },
            )),
            is_one_by_one: store.is_one_by_one,
            workers: &store.workers,
            deadline: self.deadline,
            go_on: &self.go_on(),
            progress,
        })
    }

    /// Folds the selection to `head`, to a fault or to the deadline.
    fn fold(
        &self,
        build: &mut Build,
        selection: Selection,
        sources: Sources,
        (head, epoch): (Position, u64),
    ) -> Result<Advanced> {
        let (Self { store, results, .. }, inputs) = (self, self.inputs(selection, sources, head)?);
        let (from, skips, limits) = (build.position.0, &*self.skips.borrow(), store.log.limits()?);
        let limit_values = limits.of_folds();
        let has_input_after = |position: Position| match self.reads_results() {
            true => Ok(position != head),
            false => inputs.candidates(position.0 + 1).map(|candidates| !candidates.is_empty()),
        };
        let standing = build.halt.clone().filter(|halt| !skips.contains(&halt.fault.position.0));
        if let Some(halt) = &standing
            && halt.limits == limit_values
            && halt.epoch.is_none_or(|then| then == epoch)
            && !(halt.is_curable && has_input_after(halt.head)?)
        {
            return Ok(Advanced::idle(End::Fault(halt.fault.clone())));
        }

        let candidates =
            (!self.reads_results()).then(|| inputs.candidates(from + 1)).transpose()?;
        let has_work = match &candidates {
            Some(candidates) => !candidates.is_empty(),
            None => head.0 > 0 && (build.is_blank() || results.has_changes(build)?),
        };
        let Run { end, cure, .. } = if has_work {
            if self.purpose == Purpose::Follow {
                store.check_storage(&limits, 0)?;
            }
            let report = &store.progress;
            let progress = |position| report(position - from, head.0 - from);
            self.with_job(&inputs, build.serving, &progress, |job| {
                fold::catch_up(job, results, build, candidates.as_ref(), head.0)
            })?
        } else {
            if from < head.0 {
                results.draft(build, skips)?.publish(&[], head.0)?;
            }
            Run { reached: head.0, end: End::Done, cure: Cure::default() }
        };
        let halt = match &end {
            End::Done => None,
            End::Fault(fault) => Some(Halt {
                fault: fault.clone(),
                head,
                limits: limit_values,
                is_curable: cure.by_input,
                epoch: cure.by_change.then_some(epoch),
            }),
            // A fault that was being tried again stands until the fold has got past it.
            End::OutOfTime => standing
                .filter(|halt| build.position.0 == from || build.position < halt.fault.position),
        };
        results.set_halt(build, halt)?;
        Ok(Advanced { end, has_folded: has_work })
    }
}
