//! Brings a build up to date with the log.

use std::num::NonZeroUsize;
use std::time::Instant;

use super::Store;
use crate::fold::{self, End, Job};
use crate::log::Version;
use crate::model::{Definition, Order, Position, Result};
use crate::results::Build;

impl Store {
    /// Whether the build was folded by this version, leaving out just the events that it skips.
    pub(super) fn is_build_of(&self, build: &Build, version: &Version) -> Result<bool> {
        Ok(build.version == version.id.0
            && build.module == version.module
            && build.skipped == self.log.skips(version.id)?.range(..=build.position.0).count())
    }

    /// The live version and the build that serves it. The caller holds the fold lock.
    ///
    /// The log decides. If the results file disagrees, after a crash or a skip, it is put right here.
    pub(super) fn serving_build(&self, name: &str) -> Result<(Version, Build)> {
        let version = self.log.live_version(name)?;
        let mut builds = self.results.builds(name)?;
        builds.sort_by_key(|build| !build.serving);
        let mut found = None;
        for build in builds {
            if found.is_none() && self.is_build_of(&build, &version)? {
                found = Some(build);
            }
        }
        let mut build = found.map_or_else(|| self.start_build(&version), Ok)?;
        if !build.serving {
            self.results.serve(&mut build)?;
        }
        Ok((version, build))
    }

    pub(super) fn start_build(&self, version: &Version) -> Result<Build> {
        self.results.start(&version.name, version.id.0, &version.module)
    }

    /// Folds to the log's end, or to a fault.
    pub(super) fn catch_up(&self, version: &Version, build: &mut Build) -> Result<()> {
        self.catch_up_to(version, build, self.log.head()?, None)
    }

    /// Folds to `head`, to a fault or to the deadline. The build shows which it was.
    pub(super) fn catch_up_to(
        &self,
        version: &Version,
        build: &mut Build,
        head: Position,
        deadline: Option<Instant>,
    ) -> Result<()> {
        let from = build.position.0;
        let definition = Definition::parse(&version.definition)?;
        let skips = self.log.skips(version.id)?;
        if let Some(fault) = &build.fault
            && !skips.contains(&fault.position.0)
            && !self.may_be_cured(&definition, build, head)?
        {
            return Ok(());
        }
        let candidates = self.log.candidates(&definition.from, from + 1..=head.0)?;
        let end = if from >= head.0 {
            End::Done
        } else if candidates.is_empty() {
            self.results.draft(build, &skips)?.publish(&[], head.0)?;
            End::Done
        } else {
            let threads = self.threads.or_else(|| std::thread::available_parallelism().ok());
            let job = Job {
                log: &self.log,
                program: &*self
                    .cache
                    .program(&version.module, || self.log.module(&version.module))?,
                definition: &definition,
                skips: &skips,
                limits: &self.log.limits()?,
                threads: threads.map_or(1, NonZeroUsize::get),
                deadline,
                progress: &|position| (self.progress)(position - from, head.0 - from),
            };
            fold::catch_up(&job, &self.results, build, &candidates, head.0)?
        };
        let fault = if let End::Fault(fault) = end { Some(fault) } else { None };
        self.results.set_fault(build, fault, head)
    }

    /// Only in time order can a new event come before the one that failed.
    fn may_be_cured(&self, definition: &Definition, build: &Build, head: Position) -> Result<bool> {
        Ok(definition.order == Order::Time
            && !self.log.candidates(&definition.from, build.fault_head.0 + 1..=head.0)?.is_empty())
    }
}
