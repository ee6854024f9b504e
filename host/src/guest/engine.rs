//! The process's one Wasm engine, and the threads that run guests.

use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use rustix::io::Errno;
use tokio::runtime::{self, Runtime};
use wasmtime::component::Linker;
use wasmtime::{Config, Engine, OutOfMemory};

use super::instance::Host;
use super::wasi;
use crate::child::{WORKER_STACK_BYTES, cores};
use crate::model::{Error, Result};

/// How often a running guest's CPU time is looked at.
const TICK: Duration = Duration::from_millis(20);
/// A guest in the background offers its core this often. However low its priority, the kernel would let it
/// keep the core until its own next tick, which can be several times as long as a whole request.
const BACKGROUND_TICK: Duration = Duration::from_micros(250);
/// Such a thread gets a tenth of a core that another wants, so it is slowed and never starved.
const BACKGROUND_NICENESS: i32 = 10;
const GUEST_STACK_BYTES: usize = 1 << 20;

pub(crate) struct Sandbox {
    pub(super) engine: Engine,
    pub(super) linker: Linker<Host>,
    workers: rayon::ThreadPool,
}

/// How many jobs are running in the background.
pub(super) static BACKGROUND_JOBS: AtomicUsize = AtomicUsize::new(0);
/// The engine's epoch, which it does not tell.
pub(super) static TICKS: AtomicUsize = AtomicUsize::new(0);

/// On a thread without a runtime, a WASI call starts a whole one, and panics if files or threads are short.
static WASI_RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let without_drivers = runtime::Builder::new_current_thread().build();
    without_drivers.expect("it asks nothing of the system")
});

/// Whether the system has refused something, so that no guest or module is to blame.
pub(super) fn is_the_machines(error: &wasmtime::Error) -> bool {
    let cause = error.root_cause();
    cause.is::<io::Error>() || cause.is::<Errno>() || error.is::<OutOfMemory>()
}

/// The error for when the system has not let the host do `what`.
pub(super) fn refused(what: &str, error: &wasmtime::Error) -> Error {
    Error::Storage(format!(
        "cannot {what}: {error:#} (see the machine's free memory, `ulimit -d` and `ulimit -v`; each \
         instance reserves 4 GiB of address space)"
    ))
}

/// A worker for each core.
pub(super) fn pool(is_background: bool) -> Result<rayon::ThreadPool, rayon::ThreadPoolBuildError> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(cores())
        .stack_size(WORKER_STACK_BYTES)
        .thread_name(|index| format!("foldhost-{index}"))
        .start_handler(move |_| {
            std::mem::forget(WASI_RUNTIME.enter());
            // Only Linux has a niceness for each thread.
            if is_background && cfg!(target_os = "linux") {
                _ = rustix::process::nice(BACKGROUND_NICENESS);
            }
        })
        .build()
}

impl Sandbox {
    /// Starts on first use, so that commands which fold nothing do not pay for it.
    pub fn shared() -> Result<&'static Self> {
        static SHARED: LazyLock<wasmtime::Result<Sandbox>> = LazyLock::new(Sandbox::start);
        SHARED.as_ref().map_err(|error| refused("start the sandbox", error))
    }

    fn start() -> wasmtime::Result<Self> {
        let engine = Engine::new(
            Config::new()
                .epoch_interruption(true)
                .max_wasm_stack(GUEST_STACK_BYTES)
                .wasm_backtrace_max_frames(None)
                // The same module must give the same bits on every machine.
                .cranelift_nan_canonicalization(true)
                .relaxed_simd_deterministic(true),
        )?;
        let ticked = engine.clone();
        std::thread::Builder::new().name("foldhost-tick".into()).spawn(move || {
            loop {
                std::thread::sleep(if BACKGROUND_JOBS.load(Relaxed) > 0 {
                    BACKGROUND_TICK
                } else {
                    TICK
                });
                ticked.increment_epoch();
                TICKS.fetch_add(1, Relaxed);
            }
        })?;
        Ok(Self { linker: wasi::linker(&engine)?, engine, workers: pool(false)? })
    }

    /// Runs `work` on a worker. Parallel iterators inside it use the other workers.
    pub(super) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.workers.install(work)
    }
}
