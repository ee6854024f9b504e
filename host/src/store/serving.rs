//! The build that serves a projection, and the events that it emits. Callers hold its fold lock.

use std::time::Instant;

use super::Store;
use super::advance::{Folder, Purpose};
use crate::fold::End;
use crate::log::{Handled, Version, VersionId};
use crate::model::{Definition, Error, Position, Result};
use crate::results::Build;

/// Whether the build was folded by this version, leaving out just the events that it skips.
pub(super) fn is_build_of(build: &Build, version: &Version) -> bool {
    build.version == version.id.0
        && build.module == version.module
        && build.skipped == version.skips.range(..=build.position.0).count()
}

impl Store {
    pub(super) fn follower<'a>(
        &'a self,
        version: &'a Version,
        deadline: Option<Instant>,
    ) -> Result<Folder<'a>> {
        Folder::new(self, &self.results, version, Purpose::Follow, deadline)
    }

    /// The live version and the build that serves it.
    ///
    /// The log decides. If the results file disagrees, after a crash, it is put right here.
    pub(super) fn serving_build(&self, name: &str) -> Result<(Version, Build)> {
        let version = self.log.live_version(name)?;
        while self.build_after_takeover(&version, None)?.is_some() {}
        let builds = self.results.builds(name)?.into_iter();
        let found =
            builds.filter(|build| is_build_of(build, &version)).max_by_key(|build| build.serving);
        let mut build = found.map_or_else(|| self.follower(&version, None)?.start(), Ok)?;
        if !build.serving {
            self.results.serve(&mut build)?;
        }
        Ok((version, build))
    }

    /// Repairs the serving build and folds it to `upto` or the log's end, to a fault or to the deadline.
    ///
    /// For a read, it gives way to whoever wants the fold lock.
    pub(super) fn advance_serving(
        &self,
        name: &str,
        upto: Option<Position>,
        deadline: Option<Instant>,
        is_for_read: bool,
    ) -> Result<(End, Build)> {
        if self.log.is_shared()
            && let Some(old) = self.build_after_takeover(&self.log.live_version(name)?, deadline)?
        {
            return Ok((End::OutOfTime, old));
        }
        let (version, mut build) = self.serving_build(name)?;
        let mut folder = self.follower(&version, deadline)?;
        folder.gives_way = is_for_read;
        let sources = || folder.stored_sources();
        let mut has_emitted = false;
        loop {
            let advanced = match folder.advance(&mut build, sources, upto)? {
                Some(advanced) => advanced,
                None => {
                    self.send_emits(&build)?;
                    let mut new = folder.start()?;
                    let advanced = folder.advance_or_restart(&mut new, sources, upto);
                    if let Err(Error::Interrupted(_)) = advanced {
                        self.results.drop_build(&new)?;
                    } else {
                        // Even if time or room is up: the old results are wrong, and the next read carries on.
                        self.results.serve(&mut new)?;
                        build = new;
                    }
                    advanced?
                }
            };
            // For other projections, that is left until their build goes, since it costs an fsync.
            let must_note = advanced.has_folded
                && folder.definition.may_write()
                && (folder.definition.outputs == Some(true) || self.log.has_written(&version)?);
            let is_due = must_note || self.results.has_emits(&build)?;
            // Once more takes the build past its own events.
            if !is_due || self.send_emits(&build)? == 0 || std::mem::replace(&mut has_emitted, true)
            {
                return Ok((advanced.end, build));
            }
        }
    }

    /// The serving build, once its version can go without the next one emitting again.
    pub(super) fn retire(&self, name: &str) -> Result<Build> {
        let (version, build) = self.serving_build(name)?;
        self.send_emits(&build)?;
        // The links that it could have read and did not are history to a successor that does read them.
        let read = self.log.linkers_for(name, &Definition::parse(&version.definition)?.from)?;
        let mut handled = Handled::default();
        for linker in self.log.linkers()?.into_iter().filter(|linker| !read.contains(linker)) {
            let reached = self.results.serving(&linker)?.map(|linker| linker.position);
            handled.add(linker, build.position.min(reached.unwrap_or(build.position)));
        }
        self.log.emit(name, version.id, &handled, |_| Ok(()))?;
        Ok(build)
    }

    /// Writes the serving build's waiting events to the log, with how far it has handled its input.
    ///
    /// That must be done before the build goes, or its successor would emit for the same input.
    pub(super) fn send_emits(&self, build: &Build) -> Result<u64> {
        let linkers = build.origins()?.into_iter().map(|origin| origin.name);
        let handled = Handled::up_to(build.position, linkers);
        let (name, version) = (&build.name, VersionId(build.version));
        let sent =
            self.log.emit(name, version, &handled, |each| self.results.emits(build, each))?;
        if self.results.has_emits(build)? {
            self.results.clear_emits(build)?;
        }
        Ok(sent)
    }
}
