//! Builds `recorder.c`, preloads it, sets its fuse and reads its journal.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support::{in_repository, leave_out};

#[derive(Clone)]
pub enum Edit {
    Write { at: usize, data: Vec<u8> },
    Truncate(usize),
}

pub enum Call {
    Create,
    MakeFolder,
    Unlink,
    Edit(Edit),
    Sync,
}

pub struct Recorder {
    folder: TempDir,
}

impl Recorder {
    /// None where it cannot be preloaded.
    pub fn new() -> Option<Self> {
        if !cfg!(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64")) {
            leave_out("power cuts", "they are simulated on 64-bit Linux with glibc only");
            return None;
        }
        let recorder = Self { folder: tempfile::tempdir().unwrap() };
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-D_GNU_SOURCE", "-U_FORTIFY_SOURCE", "-o"]);
        cc.arg(recorder.path("recorder.so"));
        cc.arg(in_repository("tests/crashes_lose_nothing/recorder.c"));
        assert!(cc.status().unwrap().success());
        fs::write(recorder.path("fuse"), [0; 32]).unwrap();
        fs::write(recorder.path("journal"), []).unwrap();
        Some(recorder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Has it watch the command's calls on what is under `root`.
    pub fn preload(&self, command: &mut Command, root: &Path) {
        command.env("LD_PRELOAD", self.path("recorder.so")).env("RECORDER_ROOT", root);
        command.env("RECORDER_FUSE", self.path("fuse"));
        command.env("RECORDER_JOURNAL", self.path("journal"));
    }

    /// Waits until no call is half recorded, and lets none start.
    pub fn hold(&self) -> Held {
        let fuse = File::options().read(true).write(true).open(self.path("fuse")).unwrap();
        fuse.lock().unwrap();
        Held(fuse)
    }

    /// The calls since this was last asked. No process may be running.
    pub fn take_calls(&self) -> Vec<(PathBuf, Call)> {
        let journal = fs::read(self.path("journal")).unwrap();
        fs::write(self.path("journal"), []).unwrap();
        let (mut rest, mut calls) = (&journal[..], Vec::new());
        while !rest.is_empty() {
            let mut take = |length| rest.split_off(..length).unwrap();
            let [kind, at, path, data] = numbers(take(32)).map(|number| number as usize);
            let (path, data) = (str::from_utf8(take(path)).unwrap(), take(data).to_vec());
            let call = match kind {
                0 => Call::Create,
                1 => Call::MakeFolder,
                2 => Call::Unlink,
                3 => Call::Edit(Edit::Write { at, data }),
                4 => Call::Edit(Edit::Truncate(at)),
                _ => Call::Sync,
            };
            calls.push((path.into(), call));
        }
        calls
    }
}

fn numbers(bytes: &[u8]) -> [u64; 4] {
    std::array::from_fn(|nth| u64::from_ne_bytes(bytes.as_chunks().0[nth]))
}

pub struct Held(File);

impl Held {
    /// How many calls there have been, and how many of them were syncs.
    pub fn counts(&self) -> [u64; 2] {
        let mut bytes = [0; 32];
        self.0.read_exact_at(&mut bytes, 0).unwrap();
        let [calls, syncs, ..] = numbers(&bytes);
        [calls, syncs]
    }

    /// The process dies in place of the nth call or sync from now. With 0 it does not.
    pub fn set_fuse(&self, nth_call: u64, nth_sync: u64) {
        let [calls, syncs] = self.counts();
        let fatal = [calls + nth_call, syncs + nth_sync].map(u64::to_ne_bytes);
        self.0.write_all_at(fatal.as_flattened(), 16).unwrap();
    }
}

impl Drop for Held {
    /// Closing is not enough while a child that another thread is starting shares the descriptor.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}
