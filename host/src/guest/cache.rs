//! Compiled modules, kept in memory and on disk. The files are machine code: only this host writes them.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use wasmtime::component::Component;

use super::{Program, Sandbox};
use crate::model::Result;

pub(crate) struct Cache {
    folder: PathBuf,
    programs: Mutex<HashMap<String, Arc<Program>>>,
}

impl Cache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, programs: Mutex::default() }
    }

    /// The program whose module has this digest. `wasm` is asked for only if it must be compiled.
    pub fn program(
        &self,
        digest: &str,
        wasm: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Arc<Program>> {
        if let Some(program) = self.programs.lock().get(digest) {
            return Ok(program.clone());
        }
        let sandbox = Sandbox::shared()?;
        match self.read(sandbox, digest) {
            Some(component) => Ok(self.hold(digest, Program::link(sandbox, &component)?)),
            None => Ok(self.insert(digest, Program::compile(&wasm()?)?)),
        }
    }

    pub fn insert(&self, digest: &str, program: Program) -> Arc<Program> {
        // A cache that cannot be written costs a compilation next time, and nothing else.
        _ = self.write(digest, &program);
        self.hold(digest, program)
    }

    fn hold(&self, digest: &str, program: Program) -> Arc<Program> {
        let program = Arc::new(program);
        self.programs.lock().insert(digest.into(), program.clone());
        program
    }

    /// Forgets every module but these.
    pub fn retain(&self, digests: &[String]) {
        self.programs.lock().retain(|digest, _| digests.contains(digest));
        for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if !digests.iter().any(|digest| file.file_name() == digest.as_str()) {
                _ = fs::remove_file(file.path());
            }
        }
    }

    fn read(&self, sandbox: &Sandbox, digest: &str) -> Option<Component> {
        let file = fs::read(self.folder.join(digest)).ok()?;
        let (stamp, code) = file.split_first_chunk()?;
        if seal(sandbox, digest, code) != *stamp {
            return None;
        }
        // SAFETY: the seal shows that `write` saved these very bytes, for this module and engine.
        unsafe { Component::deserialize(&sandbox.engine, code) }.ok()
    }

    fn write(&self, digest: &str, program: &Program) -> wasmtime::Result<()> {
        let code = program.component.component().serialize()?;
        crate::files::create_folder(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(seal(program.sandbox, digest, &code).as_bytes())?;
        file.write_all(&code)?;
        file.persist(self.folder.join(digest))?;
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
