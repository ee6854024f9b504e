//! The binary under the system's limits, and what the kernel has counted of it.

#![cfg(target_os = "linux")]

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::served::Served;
use crate::support::Fixture;

pub const MIB: u64 = 1 << 20;

/// The number after `name` in a file of `/proc`.
fn field(text: &str, name: &str) -> u64 {
    let rest = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    rest.unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

/// A shell whose `script` runs the binary as `"$@"`.
fn shell(store: &Fixture, script: &str, arguments: &[&str]) -> Command {
    let (inner, mut shell) = (store.command(arguments), Command::new("sh"));
    shell.args(["-c", script, "sh"]).arg(inner.get_program()).args(arguments);
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub output: String,
    pub errors: String,
    /// Bytes, over all its files, pipes and children.
    pub read: u64,
    pub written: u64,
}

/// Runs a command after the shell's `setup`, and feeds it `input` for as long as it takes any.
pub fn run_fed(store: &Fixture, setup: &str, arguments: &[&str], mut input: impl Read) -> Ran {
    let notes = tempfile::tempdir().unwrap();
    let [output, errors, counts] = ["output", "errors", "counts"].map(|it| notes.path().join(it));
    // A shell's counts take in those of the children that it has waited for.
    let script =
        format!(r#"({setup}; exec "$@"); code=$?; cat /proc/$$/io >"$COUNTS"; exit $code"#);
    let mut child = (shell(store, &script, arguments).env("COUNTS", &counts))
        .stdin(Stdio::piped())
        .stdout(File::create(&output).unwrap())
        .stderr(File::create(&errors).unwrap())
        .spawn()
        .unwrap();
    _ = std::io::copy(&mut input, &mut child.stdin.take().unwrap());
    let code = child.wait().unwrap().code();
    let [output, errors, counts] =
        [output, errors, counts].map(|file| std::fs::read_to_string(file).unwrap());
    Ran { code, output, errors, read: field(&counts, "rchar"), written: field(&counts, "wchar") }
}

pub fn run_under(store: &Fixture, setup: &str, arguments: &[&str]) -> Ran {
    run_fed(store, setup, arguments, std::io::empty())
}

#[track_caller]
pub fn run_ok(store: &Fixture, arguments: &[&str]) -> Ran {
    let ran = run_under(store, ":", arguments);
    assert_eq!(ran.code, Some(0), "{arguments:?}: {ran:?}");
    ran
}

/// A file in the fixture's folder, for a command to read.
pub fn put(store: &Fixture, name: &str, contents: impl AsRef<[u8]>) -> String {
    let path = store.folder.path().join(name);
    std::fs::write(&path, contents).unwrap();
    path.to_str().unwrap().into()
}

impl Served {
    /// A server that starts after the shell's `setup`.
    pub fn under(setup: &str) -> Self {
        let mut server = Self::new();
        server.stop();
        let (script, arguments) =
            (format!(r#"{setup}; exec "$@""#), ["serve", "--json", "--listen", "127.0.0.1:0"]);
        let mut command = shell(&server.files, &script, &arguments);
        server.child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(server.child.stdout.take().unwrap()).lines().next().unwrap();
        let first: Value = serde_json::from_str(&line.unwrap()).unwrap();
        server.url = first["url"].as_str().unwrap().into();
        server
    }

    fn report(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.child.id())).unwrap()
    }

    /// In bytes: `VmRSS` is what is resident, `VmHWM` the most that has been, and `VmSize` the address space.
    pub fn memory(&self, name: &str) -> u64 {
        field(&self.report("status"), name) << 10
    }

    pub fn bytes_read(&self) -> u64 {
        field(&self.report("io"), "rchar")
    }

    /// CPU time, in hundredths of a second.
    pub fn ticks(&self) -> u64 {
        let stat = self.report("stat");
        let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
        fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }
}
