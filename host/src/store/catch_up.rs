//! Brings a build up to date with the log.

use std::num::NonZeroUsize;
use std::time::Instant;

use super::Store;
use crate::fold::{self, End, Job};
use crate::log::Version;
use crate::model::{Definition, Position, Result};
use crate::results::{Build, Halt, Results};

/// Whether the build was folded by this version, leaving out just the events that it skips.
pub(super) fn is_build_of(build: &Build, version: &Version) -> bool {
    build.version == version.id.0
        && build.module == version.module
        && build.skipped == version.skips.range(..=build.position.0).count()
}

pub(super) fn start_build(results: &Results, version: &Version) -> Result<Build> {
    let fields = Definition::parse(&version.definition)?.fields();
    results.start(&version.name, version.id.0, &version.module, &fields)
}

impl Store {
    /// The live version and the build that serves it. The caller holds the fold lock.
    ///
    /// The log decides. If the results file disagrees, after a crash, it is put right here.
    pub(super) fn serving_build(&self, name: &str) -> Result<(Version, Build)> {
        let version = self.log.live_version(name)?;
        let builds = self.results.builds(name)?.into_iter();
        let found =
            builds.filter(|build| is_build_of(build, &version)).max_by_key(|build| build.serving);
        let mut build = found.map_or_else(|| start_build(&self.results, &version), Ok)?;
        if !build.serving {
            self.results.serve(&mut build)?;
        }
        Ok((version, build))
    }

    /// Folds to the log's end, or to a fault.
    pub(super) fn catch_up(&self, version: &Version, build: &mut Build) -> Result<()> {
        self.fold(&self.results, version, build, self.log.head()?, None).map(drop)
    }

    /// Folds to `head`, to a fault or to the deadline.
    pub(super) fn fold(
        &self,
        results: &Results,
        version: &Version,
        build: &mut Build,
        head: Position,
        deadline: Option<Instant>,
    ) -> Result<End> {
        let (from, skips) = (build.position.0, &version.skips);
        let definition = Definition::parse(&version.definition)?;
        let limits = self.log.limits()?;
        let limit_values: Vec<_> = limits.iter().map(|(_, value)| value).collect();
        let candidates_after =
            |position: Position| self.log.candidates(&definition.from, position.0 + 1..=head.0);
        let standing = build.halt.clone().filter(|halt| !skips.contains(&halt.fault.position.0));
        if let Some(halt) = &standing
            && halt.limits == limit_values
            && (!halt.is_curable || candidates_after(halt.head)?.is_empty())
        {
            return Ok(End::Fault(halt.fault.clone()));
        }

        let candidates = candidates_after(build.position)?;
        let (end, is_curable) = if from >= head.0 {
            (End::Done, false)
        } else if candidates.is_empty() {
            results.draft(build, skips)?.publish(&[], head.0)?;
            (End::Done, false)
        } else {
            let threads = self.threads.or_else(|| std::thread::available_parallelism().ok());
            let program =
                self.cache.program(&version.module, || self.log.module(&version.module))?;
            let job = Job {
                log: &self.log,
                program: &program,
                definition: &definition,
                skips,
                limits: &limits,
                threads: threads.map_or(1, NonZeroUsize::get),
                deadline,
                progress: &|position| (self.progress)(position - from, head.0 - from),
            };
            let run = fold::catch_up(&job, results, build, &candidates, head.0)?;
            (run.end, run.is_curable)
        };
        let halt = match &end {
            End::Done => None,
            End::Fault(fault) => {
                Some(Halt { fault: fault.clone(), head, limits: limit_values, is_curable })
            }
            // A fault that was being tried again stands until the fold has got past it.
            End::OutOfTime => standing
                .filter(|halt| build.position.0 == from || build.position < halt.fault.position),
        };
        results.set_halt(build, halt)?;
        Ok(end)
    }
}
