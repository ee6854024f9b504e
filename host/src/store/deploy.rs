//! Deploying, rebuilding, skipping and removing.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::catch_up::start_build;
use super::{Status, Store};
use crate::files::Lock;
use crate::guest::Program;
use crate::log::{Role, Version};
use crate::model::{Definition, Error, Fault, Limit, Result, names};
use crate::project::build_project;
use crate::results::{Build, Halt};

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

fn unless_faulted(build: Build) -> Result<()> {
    let Some(halt) = build.halt else { return Ok(()) };
    Err(Error::Faulted { name: build.name, fault: halt.fault.into() })
}

impl Store {
    /// As [`Store::deploy`], from a `.wasm` file or from a Rust project's folder, which it builds.
    pub fn deploy_path(&self, name: &str, source: impl AsRef<Path>) -> Result<Deployed> {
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
        self.deploy(name, &wasm).map_err(|error| match error {
            Error::Input(cause) => refused(&cause),
            other => other,
        })
    }

    /// Makes a component the projection's live version, and returns once it has caught up.
    ///
    /// A first version is live from the start, even if it faults. A later one is built beside the live
    /// one and takes over in one step, unless it faults. The live module is not deployed again.
    pub fn deploy(&self, name: &str, wasm: &[u8]) -> Result<Deployed> {
        names::check_projection(name)?;
        let limits = self.limits()?;
        limits.check(Limit::ModuleBytes, wasm.len(), "the module")?;
        let digest = blake3::hash(wasm).to_hex().to_string();
        let _building = Lock::wait(&self.build_lock(name))?;
        let live = self.log.version(name, Role::Live)?;
        if let Some(live) = live.as_ref().filter(|live| live.module == digest) {
            unless_faulted(self.catch_up_serving(name)?)?;
            return Ok(Deployed { name: name.into(), version: live.number, changed: 0 });
        }

        let program = Program::compile(wasm)?;
        let definition = program.describe(&limits)?;
        Definition::parse(&definition)?;
        let version = self.log.add_version(name, &digest, wasm, &definition)?;
        self.cache.insert(&digest, program);
        let changed = match live {
            Some(live) => self.take_over(&live, &version),
            None => unless_faulted(self.catch_up_serving(name)?)
                .and_then(|()| Ok(self.status(name)?.keys)),
        };
        self.cache.retain(&self.log.module_digests()?);
        Ok(Deployed { name: name.into(), version: version.number, changed: changed? })
    }

    fn take_over(&self, live: &Version, candidate: &Version) -> Result<u64> {
        let (name, started) = (&live.name, Instant::now());
        let (_folding, mut old, mut new) = self.build_beside(candidate)?;
        if let Some(Halt { fault, .. }) = new.halt {
            self.results.drop_unserved(name)?;
            self.log.remove_versions(name, &[Role::Candidate])?;
            return Err(Error::NotTakenOver {
                name: name.clone(),
                live: live.number,
                fault: fault.into(),
            });
        }
        // So that the count shows what the new code changes, and not what was waiting to be folded.
        // A slow or broken version must not hold up its own replacement, though.
        let patience = (2 * started.elapsed()).max(Duration::from_secs(1));
        _ = self.fold(&self.results, live, &mut old, new.position, Some(Instant::now() + patience));
        let changed = self.results.differences(&old, &new)?;
        self.log.take_over(name)?;
        self.results.serve(&mut new)?;
        Ok(changed)
    }

    /// Folds a new build while the serving one goes on serving. Returns the fold lock, the serving
    /// build, and the new one, which has got at least as far unless it has faulted.
    fn build_beside(&self, version: &Version) -> Result<(Lock, Build, Build)> {
        let name = &version.name;
        let serving =
            || Ok::<_, Error>((Lock::wait(&self.fold_lock(name))?, self.serving_build(name)?.1));
        // A build that a crash left behind may be the one that should serve. If not, it goes.
        serving()?;
        self.results.drop_unserved(name)?;
        let mut new = start_build(&self.results, version)?;
        self.catch_up(version, &mut new)?;
        let (folding, old) = serving()?;
        self.catch_up(version, &mut new)?;
        Ok((folding, old, new))
    }

    pub(super) fn catch_up_serving(&self, name: &str) -> Result<Build> {
        let _folding = Lock::wait(&self.fold_lock(name))?;
        let (version, mut build) = self.serving_build(name)?;
        self.catch_up(&version, &mut build)?;
        Ok(build)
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
            let (_folding, _, mut new) = self.build_beside(&version)?;
            self.results.serve(&mut new)?;
            unless_faulted(new)?;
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
            // New events may have cured the fault since it was seen.
            let build = self.catch_up_serving(name)?;
            let still_fails = build.fault().is_some_and(|fault| fault.position == position);
            if still_fails && position <= build.position {
                // A late event made an old one fail. That one is in the states, so they must be made anew.
                version.skips.insert(position.0);
                let (_folding, _, mut new) = self.build_beside(&version)?;
                self.log.add_skip(version.id, position)?;
                self.results.serve(&mut new)?;
            } else if still_fails {
                self.log.add_skip(version.id, position)?;
                self.catch_up_serving(name)?;
            }
        }
        self.status(name)
    }

    /// Removes a projection with its modules and results. The events stay.
    pub fn remove(&self, name: &str) -> Result<()> {
        let _building = self.lock_existing(name)?;
        let _folding = Lock::wait(&self.fold_lock(name))?;
        // In this order a crash leaves a projection that rebuilds itself, and never ownerless results.
        self.results.drop_all(name)?;
        self.log.remove_versions(name, &[Role::Candidate, Role::Live, Role::Previous])?;
        self.cache.retain(&self.log.module_digests()?);
        Ok(())
    }
}
