//! Runs what cannot be interrupted or held to a memory limit in a process of its own.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};

use crate::model::{Error, Limit, Limits, Result};

/// The child's exit code when its input is at fault. The message is then on its standard error.
const REFUSED: u8 = 2;
/// Its exit code when it has met damage in the tenant's files.
const MET_DAMAGE: u8 = 3;
/// Bounds what a child writes, SQLite's temporary files included.
const FILE_BYTES: u64 = 2 << 30;
/// The stack of a thread that runs or compiles guests. Well above a guest's share: overrunning it would abort
/// the process. A child reserves one for each core, and hardly uses it.
pub(crate) const WORKER_STACK_BYTES: usize = 8 << 20;
const NICENESS: i32 = 10;

/// Asking reads several files, so it is done once.
pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Starts children for one tenant.
pub(crate) struct Helper<'a> {
    /// The `foldhost` binary.
    pub program: &'a Path,
    /// Where their input and output wait, in files without names.
    pub scratch: &'a Path,
    pub limits: &'a Limits,
    /// Gets the time for which they have run.
    pub cpu_micros: &'a AtomicU64,
}

fn rewound(mut file: File) -> io::Result<File> {
    file.rewind().map(|()| file)
}

impl Helper<'_> {
    /// Returns the child's output. `what` names the job in messages.
    pub fn run(
        &self,
        task: &str,
        time_and_memory: [Limit; 2],
        input: &[u8],
        what: &str,
    ) -> Result<File> {
        let failed =
            |error| Error::Storage(format!("cannot run a child process for {what}: {error}"));
        let started = Instant::now();
        let outcome = self.try_run(task, time_and_memory, input, what);
        self.cpu_micros.fetch_add(started.elapsed().as_micros() as u64, Relaxed);
        outcome.map_err(failed)?
    }

    /// As [`Self::run`], within the limits on compiling.
    pub fn compile(&self, task: &str, input: &[u8]) -> Result<Vec<u8>> {
        let (limits, mut bytes) = ([Limit::CompileMillis, Limit::CompileBytes], Vec::new());
        let mut output = self.run(task, limits, input, "compiling the module")?;
        output.read_to_end(&mut bytes).map_err(|error| Error::file(self.scratch, error))?;
        Ok(bytes)
    }

    fn try_run(
        &self,
        task: &str,
        [time, memory]: [Limit; 2],
        input: &[u8],
        what: &str,
    ) -> io::Result<Result<File>> {
        let scratch = || tempfile::tempfile_in(self.scratch);
        let (mut stdin, stdout, stderr) = (scratch()?, scratch()?, scratch()?);
        stdin.write_all(input)?;
        let (millis, bytes) = (self.limits[time], self.limits[memory]);
        let started = Instant::now();
        let mut child = Command::new(self.program)
            .args(["helper", task, &millis.to_string(), &bytes.to_string()])
            // The allocator would reserve a gigabyte at its start, and the limit counts what is reserved.
            .env("MIMALLOC_ARENA_RESERVE", "32MiB")
            .stdin(rewound(stdin)?)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()?;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if started.elapsed() > Duration::from_millis(millis) {
                child.kill()?;
                child.wait()?;
                return Ok(Err(self.limits.exceeded(time, &format!("the time for {what}"))));
            }
            std::thread::sleep((started.elapsed() / 16).min(Duration::from_millis(20)));
        };
        let mut message = Vec::new();
        rewound(stderr)?.take(4096).read_to_end(&mut message)?;
        let message = String::from_utf8_lossy(&message).trim_end().to_owned();
        Ok(match status.code() {
            Some(0) => Ok(rewound(stdout)?),
            Some(code) if code == i32::from(REFUSED) => Err(Error::Input(message)),
            Some(code) if code == i32::from(MET_DAMAGE) => Err(Error::Damaged(message)),
            _ => Err(self.failure(status, message, memory, what)),
        })
    }

    /// Why a child has ended with this `status` and these last `words`.
    fn failure(&self, status: ExitStatus, words: String, memory: Limit, what: &str) -> Error {
        if status.signal() == Some(Signal::XFSZ.as_raw()) {
            let most = FILE_BYTES >> 30;
            Error::Input(format!("a file for {what} is too large: over {most} GiB, or `ulimit -f`"))
        } else if words.contains("has overflowed its stack") {
            Error::Input(format!("{what} has overflowed its stack; something nests too deeply"))
        } else if words.to_lowercase().contains("memory") {
            // An allocation that fails ends in an abort, a panic or an error, and only the words tell.
            let error = self.limits.exceeded(memory, &format!("the memory for {what}"));
            match getrlimit(Resource::As).current {
                Some(_) => Error::Input(format!("{error}, and see `ulimit -v`")),
                None => error,
            }
        } else if status.code() == Some(1) {
            Error::Storage(words)
        } else {
            Error::Storage(format!("the process for {what} has ended with {status}\n{words}"))
        }
    }
}

/// Sets a limit of this process, as far as its hard limit allows.
fn set_limit(resource: Resource, most: u64) -> Result<()> {
    let maximum = getrlimit(resource).maximum;
    let current = Some(maximum.map_or(most, |hard| hard.min(most)));
    setrlimit(resource, Rlimit { current, maximum }).map_err(|error| failed_in_child(error.into()))
}

fn failed_in_child(error: io::Error) -> Error {
    Error::Storage(format!("in a child process: {error}"))
}

/// In a child, leaves a stack out of the limit on memory, which counts all that is reserved.
pub(crate) fn allow_stack(bytes: usize) -> Result<()> {
    let most = getrlimit(Resource::Data).current;
    most.map_or(Ok(()), |most| set_limit(Resource::Data, most + bytes as u64))
}

/// The child's side: takes on the limits, does `work` with its input and output, and returns its exit code.
pub(crate) fn serve(
    millis: u64,
    bytes: u64,
    work: impl FnOnce(&[u8], &mut dyn Write) -> Result<()>,
) -> u8 {
    let run = || {
        // The parent keeps the time. This ends a child whose parent has died.
        let cores = cores() as u64;
        let seconds = (millis / 1000 + 2) * cores;
        for (resource, most) in [
            (Resource::Cpu, seconds),
            (Resource::Data, bytes + cores * WORKER_STACK_BYTES as u64),
            (Resource::Fsize, FILE_BYTES),
            (Resource::Core, 0),
        ] {
            set_limit(resource, most)?;
        }
        _ = rustix::process::nice(NICENESS);
        let (mut input, mut output) = (Vec::new(), io::BufWriter::new(io::stdout().lock()));
        io::stdin().read_to_end(&mut input).map_err(failed_in_child)?;
        work(&input, &mut output)?;
        output.flush().map_err(failed_in_child)
    };
    let Err(error) = run() else { return 0 };
    eprintln!("{error}");
    match error {
        Error::Input(_) => REFUSED,
        Error::Damaged(_) => MET_DAMAGE,
        _ => 1,
    }
}
