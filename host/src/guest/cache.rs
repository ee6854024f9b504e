//! Compiled modules, kept in memory and on disk. The files are machine code: only this host writes them.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lru::LruCache;
use parking_lot::{Condvar, Mutex};
use wasmtime::component::Component;

use super::engine::refused;
use super::script::of_code;
use super::{Program, Sandbox, Script, Spares, compile};
use crate::child::Helper;
use crate::model::{Error, Result};

/// Each compilation can take gigabytes.
const COMPILERS: usize = 2;
const HELD_BYTES: usize = 512 << 20;

/// The programs that are in memory. Tenants can share them, since a digest stands for its module.
pub(crate) struct Programs {
    held: Mutex<LruCache<String, Arc<Program>>>,
    compilers: Mutex<usize>,
    compiled: Condvar,
    pub spares: Spares,
}

impl Programs {
    pub fn new(most: usize) -> Arc<Self> {
        let most = NonZeroUsize::new(most).unwrap_or(NonZeroUsize::MIN);
        Arc::new(Self {
            held: Mutex::new(LruCache::new(most)),
            compilers: Mutex::new(0),
            compiled: Condvar::new(),
            spares: Spares::new(most),
        })
    }

    fn get(&self, digest: &str) -> Option<Arc<Program>> {
        self.held.lock().get(digest).cloned()
    }

    fn hold(&self, digest: &str, program: Arc<Program>) {
        let mut held = self.held.lock();
        held.put(digest.into(), program);
        while held.len() > 1 && held.iter().map(|(_, it)| it.bytes()).sum::<usize>() > HELD_BYTES {
            held.pop_lru();
        }
    }

    fn compiling<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut running = self.compilers.lock();
        self.compiled.wait_while(&mut running, |running| *running == COMPILERS);
        *running += 1;
        let outcome = parking_lot::MutexGuard::unlocked(&mut running, work);
        *running -= 1;
        self.compiled.notify_one();
        outcome
    }
}

/// One tenant's compiled modules.
pub(crate) struct Cache {
    tenant: PathBuf,
    pub programs: Arc<Programs>,
    /// So that no tenant has all of the compilers.
    turn: Mutex<()>,
}

impl Cache {
    pub fn new(tenant: &Path) -> Self {
        Self { tenant: tenant.into(), programs: Programs::new(128), turn: Mutex::default() }
    }

    fn folder(&self) -> PathBuf {
        self.tenant.join("compiled")
    }

    /// The program whose module has this digest. `wasm` is asked for only if it must be compiled, which
    /// `helper` does in a child process if there is one.
    pub fn program<W: AsRef<[u8]>>(
        &self,
        digest: &str,
        helper: Option<Helper<'_>>,
        wasm: impl FnOnce() -> Result<W>,
    ) -> Result<Arc<Program>> {
        if of_code(digest) == digest {
            return self.compiled(digest, helper, wasm);
        }
        if let Some(program) = self.programs.get(digest) {
            return Ok(program);
        }
        let module = wasm()?;
        let (interpreter, script) = Script::split(module.as_ref())
            .ok_or_else(|| Error::damaged("a module has lost its script"))?;
        let interpreter = self.compiled(of_code(digest), helper, || Ok(interpreter))?;
        let program = Arc::new(interpreter.with_script(script)?);
        self.programs.hold(digest, program.clone());
        Ok(program)
    }

    fn compiled<W: AsRef<[u8]>>(
        &self,
        digest: &str,
        helper: Option<Helper<'_>>,
        wasm: impl FnOnce() -> Result<W>,
    ) -> Result<Arc<Program>> {
        let held = || self.programs.get(digest);
        if let Some(program) = held() {
            return Ok(program);
        }
        let sandbox = Sandbox::shared()?;
        let (component, is_new) = match (self.read(sandbox, digest), helper) {
            (Some(component), _) => (component, false),
            (None, None) => (compile::component(wasm()?.as_ref())?, true),
            (None, Some(helper)) => {
                let (_turn, wasm) = (self.turn.lock(), wasm()?);
                if let Some(program) = held() {
                    return Ok(program);
                }
                (self.programs.compiling(|| Self::compile_in_child(&helper, wasm.as_ref()))?, true)
            }
        };
        let program = Arc::new(Program::link(sandbox, &component)?);
        if is_new {
            self.keep(digest, &program);
        }
        self.programs.hold(digest, program.clone());
        Ok(program)
    }

    fn compile_in_child(helper: &Helper<'_>, wasm: &[u8]) -> Result<Component> {
        let code = helper.compile("compile", wasm)?;
        // SAFETY: this very binary has made the code, and Wasmtime refuses that of another version.
        unsafe { Component::deserialize(&Sandbox::shared()?.engine, code) }
            .map_err(|error| refused("load the compiled module", &error))
    }

    /// Has a child do a `task` that is as hard to bound as a compilation.
    pub fn run_like_compiler(
        &self,
        helper: &Helper<'_>,
        task: &str,
        input: &[u8],
    ) -> Result<Vec<u8>> {
        let _turn = self.turn.lock();
        self.programs.compiling(|| helper.compile(task, input))
    }

    /// Saves the program, unless that has been done.
    pub fn ensure_kept(&self, digest: &str, program: &Program) {
        if !self.folder().join(of_code(digest)).exists() {
            self.keep(of_code(digest), program);
        }
    }

    fn keep(&self, digest: &str, program: &Program) {
        // A cache that cannot be written costs a compilation next time, and nothing else.
        _ = self.write(digest, program);
    }

    /// Removes the files of every module but these.
    pub fn retain(&self, digests: &[String]) {
        for file in fs::read_dir(self.folder()).into_iter().flatten().flatten() {
            if !digests.iter().any(|digest| file.file_name() == of_code(digest)) {
                _ = fs::remove_file(file.path());
            }
        }
    }

    fn read(&self, sandbox: &Sandbox, digest: &str) -> Option<Component> {
        let file = fs::read(self.folder().join(digest)).ok()?;
        let (stamp, code) = file.split_first_chunk()?;
        if seal(sandbox, digest, code) != *stamp {
            return None;
        }
        // SAFETY: the seal shows that `write` saved these very bytes, for this module and engine.
        unsafe { Component::deserialize(&sandbox.engine, code) }.ok()
    }

    fn write(&self, digest: &str, program: &Program) -> wasmtime::Result<()> {
        let (code, folder) = (program.component.component().serialize()?, self.folder());
        // Not its parents, or a tenant that has been removed meanwhile would come back.
        _ = fs::create_dir(&folder);
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(seal(Sandbox::shared()?, digest, &code).as_bytes())?;
        file.write_all(&code)?;
        file.persist(folder.join(digest))?;
        Ok(())
    }
}

/// Catches a torn or damaged file, and one made for another module, engine or processor.
fn seal(sandbox: &Sandbox, digest: &str, code: &[u8]) -> blake3::Hash {
    let mut engine = DefaultHasher::new();
    sandbox.engine.precompile_compatibility_hash().hash(&mut engine);
    blake3::Hasher::new()
        .update(&engine.finish().to_le_bytes())
        .update(digest.as_bytes())
        .update(code)
        .finalize()
}
