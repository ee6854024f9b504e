//! Deploying, rebuilding, skipping and removing.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::waits::Wait;
use super::{Status, Store};
use crate::files::Lock;
use crate::guest::Program;
use crate::log::{Handled, Role, Version};
use crate::model::{Error, ErrorKind, Fault, Limit, Position, Result, names};
use crate::project::build_project;
use crate::results::{Build, Halt};

/// How to deploy.
#[derive(Clone, Debug, Default)]
pub struct Deploy {
    /// Emit nothing for the events that are in the log already. Otherwise a first version emits for all of
    /// them, and a later one for those that no version has folded yet.
    pub emit_from_now: bool,
}

/// What a deploy did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Deployed {
    /// The projection.
    pub name: String,
    /// The version that is live.
    pub version: u32,
    /// How many keys were added, removed or given another state.
    pub changed: u64,
}

impl Store {
    /// As [`Store::deploy`], from a `.wasm` file or from a Rust project's folder, which it builds.
    pub fn deploy_path(&self, name: &str, source: impl AsRef<Path>) -> Result<Deployed> {
        self.deploy_path_with(name, source, &Deploy::default())
    }

    /// As [`Store::deploy_path`], with options.
    pub fn deploy_path_with(
        &self,
        name: &str,
        source: impl AsRef<Path>,
        options: &Deploy,
    ) -> Result<Deployed> {
        names::check_projection(name)?;
        let source = source.as_ref();
        let refused =
            |cause: &dyn std::fmt::Display| Error::Input(format!("{}: {cause}", source.display()));
        let file = match source.is_dir() {
            true => build_project(source).map_err(|error| refused(&error))?,
            false => source.into(),
        };
        let bytes = std::fs::metadata(&file).map_err(|error| refused(&error))?.len();
        self.limits()?
            .check(Limit::ModuleBytes, bytes as usize, "the module")
            .map_err(|error| refused(&error))?;
        let wasm = std::fs::read(&file).map_err(|error| refused(&error))?;
        self.deploy_with(name, &wasm, options).map_err(|error| match error {
            Error::Input(cause) => refused(&cause),
            other => other,
        })
    }

    /// Makes a component the projection's live version, and returns once it has caught up.
    ///
    /// A first version is live from the start, even if it faults. A later one is built beside the live
    /// one and takes over in one step, unless it faults. The live module is not deployed again.
    pub fn deploy(&self, name: &str, wasm: &[u8]) -> Result<Deployed> {
        self.deploy_with(name, wasm, &Deploy::default())
    }

    /// As [`Store::deploy`], with options.
    pub fn deploy_with(&self, name: &str, wasm: &[u8], options: &Deploy) -> Result<Deployed> {
        names::check_projection(name)?;
        let limits = self.limits()?;
        limits.check(Limit::ModuleBytes, wasm.len(), "the module")?;
        let digest = blake3::hash(wasm).to_hex().to_string();
        let _building = Lock::wait(&self.build_lock(name))?;
        let live = self.log.version(name, Role::Live)?;
        if let Some(live) = live.as_ref().filter(|live| live.module == digest) {
            // A deploy that was killed leaves its claims on streams behind.
            if self.log.version(name, Role::Candidate)?.is_some() {
                self.log.remove_versions(name, &[Role::Candidate])?;
            }
            self.settle(name)?;
            return Ok(Deployed { name: name.into(), version: live.number, changed: 0 });
        }

        let program = Program::compile(wasm)?;
        let definition = program.describe(&limits)?;
        let handled = match options.emit_from_now {
            true => Handled::all_up_to(self.log.head()?),
            false => Handled::default(),
        };
        let version = self.log.add_version(name, &digest, wasm, &definition, &handled)?;
        self.cache.insert(&digest, program);
        let changed = match live {
            Some(live) => self.take_over(&live, &version, &handled),
            None => self.settle(name).and_then(|()| Ok(self.status(name)?.keys)),
        };
        self.cache.retain(&self.log.module_digests()?);
        Ok(Deployed { name: name.into(), version: version.number, changed: changed? })
    }

    fn take_over(&self, live: &Version, candidate: &Version, handled: &Handled) -> Result<u64> {
        let (name, started) = (&live.name, Instant::now());
        let built = self.build_beside(candidate).and_then(|(folding, new)| match new.halt {
            None => Ok((folding, new)),
            Some(Halt { fault, .. }) => {
                self.results.drop_unserved(name)?;
                Err(Error::NotTakenOver {
                    name: name.clone(),
                    live: live.number,
                    fault: fault.into(),
                })
            }
        });
        // A candidate holds on to the streams that it has claimed.
        let (folding, mut new) =
            built.inspect_err(|_| _ = self.log.remove_versions(name, &[Role::Candidate]))?;
        // So that the count shows what the new code changes, and not what was waiting to be folded.
        // A slow or broken version must not hold up its own replacement, though.
        let patience = (2 * started.elapsed()).max(Duration::from_secs(1));
        _ = self.advance_serving(name, Some(new.position), Some(Instant::now() + patience));
        let changed = self.results.differences(&self.retire(name)?, &new)?;
        self.log.take_over(name, handled)?;
        self.results.serve(&mut new)?;
        self.send_emits(&new)?;
        drop(folding);
        self.settle_if_possible(name)?;
        Ok(changed)
    }

    /// Folds a new build while the serving one goes on serving. Returns the fold lock and the new build,
    /// which has caught up unless it has faulted.
    fn build_beside(&self, version: &Version) -> Result<(Lock, Build)> {
        let (name, folder) = (&version.name, self.follower(version, None)?);
        let from = &folder.definition.from;
        self.wait_for_feeders(name, from, Wait::endless())?;
        {
            let _folding = Lock::wait(&self.fold_lock(name))?;
            // A build that a crash left behind may be the one that should serve. If not, it goes.
            self.send_emits(&self.serving_build(name)?.1)?;
            self.results.drop_unserved(name)?;
        }
        let mut new = folder.start()?;
        folder.advance_or_restart(&mut new, || folder.stored_sources(), None)?;
        let folding = Lock::wait(&self.fold_lock(name))?;
        folder.advance_or_restart(&mut new, || folder.stored_sources(), None)?;
        Ok((folding, new))
    }

    /// Has a build of the live version take the serving one's place. The caller holds the fold lock.
    fn replace_serving(&self, new: &mut Build) -> Result<()> {
        self.results.serving(&new.name)?.map(|old| self.send_emits(&old)).transpose()?;
        self.results.serve(new)?;
        self.send_emits(new)?;
        self.log.start_epoch()
    }

    /// Waits as a read does, for as long as it takes.
    pub(super) fn settle(&self, name: &str) -> Result<()> {
        self.wait_for_results(name, self.log.moment()?, Wait::endless()).map(drop)
    }

    /// As [`Self::settle`], for a caller that has no use for the error of a projection.
    pub(super) fn settle_if_possible(&self, name: &str) -> Result<()> {
        match self.settle(name) {
            Err(error) if error.kind() == ErrorKind::Projection => Ok(()),
            outcome => outcome,
        }
    }

    /// Takes the build lock of a projection that exists.
    pub(super) fn lock_existing(&self, name: &str) -> Result<(Lock, Version)> {
        self.log.live_version(name)?;
        Ok((Lock::wait(&self.build_lock(name))?, self.log.live_version(name)?))
    }

    /// Folds the whole log again. The old results are served until the new ones are complete.
    pub fn rebuild(&self, name: &str) -> Result<Status> {
        {
            let (_building, version) = self.lock_existing(name)?;
            let (folding, mut new) = self.build_beside(&version)?;
            self.replace_serving(&mut new)?;
            drop(folding);
            self.settle(name)?;
        }
        self.status(name)
    }

    /// Passes over the event at which the projection has faulted, for good, and carries on.
    ///
    /// The status shows whether it has met another fault.
    pub fn skip(&self, name: &str) -> Result<Status> {
        {
            let (_building, mut version) = self.lock_existing(name)?;
            let Some(Fault { position, .. }) = self.status(name)?.fault else {
                return Err(Error::Input(format!(
                    "{name} has not faulted, so there is nothing to skip"
                )));
            };
            if position == Position(0) {
                return Err(Error::Input(format!(
                    "{name} has faulted at a result, which has no position to skip; \
                     deploy a fixed version, or change that result"
                )));
            }
            // New events may have cured the fault since it was seen.
            self.settle_if_possible(name)?;
            let status = self.status(name)?;
            let still_fails = status.fault.is_some_and(|fault| fault.position == position);
            if still_fails && position <= status.position {
                // A late event made an old one fail. That one is in the states, so they must be made anew.
                version.skips.insert(position.0);
                let (_folding, mut new) = self.build_beside(&version)?;
                self.log.add_skip(version.id, position)?;
                self.replace_serving(&mut new)?;
            } else if still_fails {
                self.log.add_skip(version.id, position)?;
                self.settle_if_possible(name)?;
            }
        }
        self.status(name)
    }

    /// Removes a projection with its modules, results and links. The events stay, and so do those that it emitted.
    pub fn remove(&self, name: &str) -> Result<()> {
        let _building = self.lock_existing(name)?;
        let _folding = Lock::wait(&self.fold_lock(name))?;
        self.retire(name)?;
        // In this order a crash leaves a projection that rebuilds itself, and never ownerless results.
        self.results.drop_all(name)?;
        self.log.remove_versions(name, &[Role::Candidate, Role::Live, Role::Previous])?;
        self.cache.retain(&self.log.module_digests()?);
        Ok(())
    }
}
