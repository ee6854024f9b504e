//! Deploying: a new version is built beside the live one, and takes over in one step.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::locks::Latch;
use super::{Difference, Store};
use crate::files::Lock;
use crate::guest::{self, Program};
use crate::log::{Role, Terms, Version, VersionId};
use crate::model::{Definition, Error, Json, Limit, Limits, Position, Result, names};
use crate::package::{self, Kind};
use crate::project;
use crate::results::Halt;

const CHANGES_SHOWN: usize = 1000;

/// How to deploy.
#[derive(Clone, Debug, Default)]
pub struct Deploy {
    /// Emit nothing for the events that are in the log already. Otherwise a first version emits for all of
    /// them, and a later one for those that no version has folded yet.
    pub emit_from_now: bool,
    /// Have this version pass over every event that faults.
    pub skip_faults: bool,
    /// Only find out which keys would change.
    pub dry_run: bool,
    /// Return once the module is stored. A later version then waits for [`Store::finish_deploy`].
    pub no_wait: bool,
}

/// What a deploy did, or would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Deployed {
    /// The projection.
    pub name: String,
    /// The module's version.
    pub version: u32,
    /// How many keys were added, removed or given another state. It is 0 if the deploy did not wait.
    pub changed: u64,
    /// In a dry run, the first thousand of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
}

/// What a new version would make of a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Change {
    /// The key.
    pub key: String,
    /// Its present state, if it has one.
    pub before: Option<Json>,
    /// Its new state, if it would have one.
    pub after: Option<Json>,
}

impl Deployed {
    fn new(version: &Version, changed: u64) -> Self {
        Self { name: version.name.clone(), version: version.number, changed, changes: Vec::new() }
    }
}

/// Has `deploy` deploy the component of a file or project.
pub(crate) fn from_path(
    name: &str,
    source: &Path,
    limits: &Limits,
    deploy: impl FnOnce(&[u8]) -> Result<Deployed>,
) -> Result<Deployed> {
    names::check_projection(name)?;
    deploy(&project::component(source, limits)?).map_err(|error| error.about(source))
}

impl Store {
    /// As [`Store::deploy`], from a `.wasm`, `.js` or `.ts` file, or from a project's folder, which it builds.
    pub fn deploy_path(&self, name: &str, source: impl AsRef<Path>) -> Result<Deployed> {
        from_path(name, source.as_ref(), &self.limits()?, |wasm| self.deploy(name, wasm))
    }

    /// Makes a component or core module the projection's live version, and returns once it has caught up.
    ///
    /// A first version is live from the start, even if it faults. A later one is built beside the live
    /// one and takes over in one step, unless it faults. The live module is not deployed again.
    pub fn deploy(&self, name: &str, wasm: &[u8]) -> Result<Deployed> {
        self.deploy_with(name, wasm, &Deploy::default())
    }

    /// As [`Store::deploy`], with options.
    pub fn deploy_with(&self, name: &str, wasm: &[u8], options: &Deploy) -> Result<Deployed> {
        self.deploy_file(name, "", wasm, options)
    }

    /// As [`Store::deploy_with`], for the contents of any file that [`Store::deploy_path`] takes. The end
    /// of `file_name` tells JavaScript from TypeScript, and a script's errors give that name.
    pub fn deploy_file(
        &self,
        name: &str,
        file_name: &str,
        contents: &[u8],
        options: &Deploy,
    ) -> Result<Deployed> {
        names::check_projection(name)?;
        let limits = self.limits()?;
        limits.check(Limit::ModuleBytes, contents.len(), "the module")?;
        let wasm = match (Kind::of(file_name, contents), self.helper(&limits)) {
            (Some(Kind::CoreModule | Kind::TypeScript), Some(helper)) => {
                let input = package::for_child(file_name, contents);
                self.cache.run_like_compiler(&helper, "package", &input)?.into()
            }
            _ => package::component(file_name, contents)?,
        };
        limits.check(Limit::ModuleBytes, wasm.len(), "the module")?;
        let deployed = self.retrying(|| self.deploy_checked(name, &wasm, options));
        self.cache.retain(&self.log.module_digests()?);
        deployed
    }

    fn deploy_checked(&self, name: &str, wasm: &[u8], options: &Deploy) -> Result<Deployed> {
        let (digest, limits) = (guest::digest(wasm), self.limits()?);
        let program = self.program(&digest, &limits, || Ok(wasm))?;
        let definition = program.describe(&limits, &self.workers)?;
        let emits_after = if options.emit_from_now { self.log.head()? } else { Position(0) };
        let terms =
            Terms { skips_faults: options.skip_faults, emits_after, is_detached: options.no_wait };
        if options.dry_run {
            let (id, name, skips) = (VersionId(0), name.into(), BTreeSet::new());
            return self.dry_run(
                Version { id, name, number: 1, module: digest, definition, skips, terms },
                program,
            );
        }

        let building = Lock::wait(&self.latch(name, Latch::Build))?;
        let live = self.log.version(name, Role::Live)?;
        if let Some(live) = live.as_ref().filter(|live| live.module == digest) {
            // What waits to take over, or was left by a deploy that was killed, is no longer wanted.
            self.log.version(name, Role::Candidate)?.map(|it| self.log.give_up(&it)).transpose()?;
            if terms.skips_faults && !live.terms.skips_faults {
                self.log.set_terms(live.id, Terms { skips_faults: true, ..live.terms })?;
            }
            drop(building);
            return if options.no_wait { Ok(()) } else { self.settle(name) }
                .map(|()| Deployed::new(live, 0));
        }
        self.check_storage(&limits, wasm.len())?;
        let version = self.log.add_version(name, &digest, wasm, &definition, terms)?;
        self.cache.ensure_kept(&digest, &program);
        let changed = match live {
            _ if options.no_wait => 0,
            Some(live) => self.take_over(&live, &version)?,
            None => self.settle(name).and_then(|()| self.status(name))?.keys,
        };
        Ok(Deployed::new(&version, changed))
    }

    pub(crate) fn definition_of(&self, wasm: &[u8]) -> Result<Definition> {
        let limits = self.limits()?;
        let program = self.program(&guest::digest(wasm), &limits, || Ok(wasm))?;
        Definition::parse(&program.describe(&limits, &self.workers)?)
    }

    pub(super) fn program<W: AsRef<[u8]>>(
        &self,
        digest: &str,
        limits: &Limits,
        wasm: impl FnOnce() -> Result<W>,
    ) -> Result<Arc<Program>> {
        self.cache.program(digest, self.helper(limits), wasm)
    }

    fn dry_run(&self, mut version: Version, program: Arc<Program>) -> Result<Deployed> {
        self.log.check_results(&version.name, &Definition::parse(&version.definition)?.from)?;
        if let Some(live) = self.log.version(&version.name, Role::Live)? {
            if live.module != version.module {
                version.number = self.log.next_number(&live)?;
            } else if version.terms.skips_faults && !live.terms.skips_faults {
                (version.number, version.skips) = (live.number, live.skips);
            } else {
                return self.settle(&live.name).map(|()| Deployed::new(&live, 0));
            }
        }
        let tried = self.try_out(&version, program, CHANGES_SHOWN)?;
        let change =
            |Difference { key, stored, refolded }| Change { key, before: stored, after: refolded };
        let changes = tried.differences.into_iter().map(change).collect();
        Ok(Deployed { changes, ..Deployed::new(&version, tried.different) })
    }

    /// The version that waits for [`Store::finish_deploy`].
    pub(crate) fn detached(&self, name: &str) -> Result<Option<Version>> {
        Ok(self.log.version(name, Role::Candidate)?.filter(|it| it.terms.is_detached))
    }

    /// Builds the version that was deployed without waiting, if there is one, and has it take over.
    pub fn finish_deploy(&self, name: &str) -> Result<Option<Deployed>> {
        self.take_over_detached(name).map_err(|error| self.explained(error))
    }

    fn take_over_detached(&self, name: &str) -> Result<Option<Deployed>> {
        match self.detached(name)? {
            None => return Ok(None),
            Some(version) if self.log.is_shared() => {
                return self.race_to_take_over(&version).map(|()| Some(Deployed::new(&version, 0)));
            }
            Some(_) => {}
        }
        let (_building, live) = self.lock_existing(name)?;
        let Some(version) = self.detached(name)? else { return Ok(None) };
        let changed = self.take_over(&live, &version);
        self.cache.retain(&self.log.module_digests()?);
        Ok(Some(Deployed::new(&version, changed?)))
    }

    /// Has the version that was live before take over again, as a new one would. A second rollback undoes it.
    pub fn rollback(&self, name: &str) -> Result<Deployed> {
        self.take_over_previous(name).map_err(|error| self.explained(error))
    }

    fn take_over_previous(&self, name: &str) -> Result<Deployed> {
        let (_building, live) = self.lock_existing(name)?;
        let Some(previous) = self.log.version(name, Role::Previous)? else {
            return Err(Error::Input(format!(
                "{name} has had no other version, so there is none to go back to"
            )));
        };
        self.log.check_results(name, &Definition::parse(&previous.definition)?.from)?;
        self.log.version(name, Role::Candidate)?.map(|it| self.log.give_up(&it)).transpose()?;
        Ok(Deployed::new(&previous, self.take_over(&live, &previous)?))
    }

    /// Returns how many keys have changed. The caller holds the build lock.
    fn take_over(&self, live: &Version, next: &Version) -> Result<u64> {
        let (name, started) = (&live.name, Instant::now());
        let built = self.build_beside(next).and_then(|(folding, new)| match new.halt {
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
        let (folding, mut new) = built.inspect_err(|_| _ = self.log.give_up(next))?;
        if !self.log.is_paused(name)? {
            // So that the count shows what the new code changes, and not what was waiting to be folded.
            // A slow or broken version must not hold up its own replacement, though.
            let patience = (2 * started.elapsed()).max(Duration::from_secs(1));
            _ = self.advance_serving(
                name,
                Some(new.position),
                Some(Instant::now() + patience),
                false,
            );
        }
        let changed = self.results.differences(&self.retire(name)?, &new)?;
        self.log.take_over(live, next)?;
        self.results.serve(&mut new)?;
        self.send_emits(&new)?;
        drop(folding);
        self.settle_if_possible(name)?;
        Ok(changed)
    }
}
