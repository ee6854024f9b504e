//! The world as a guest sees it: no files, network or environment, clocks that stand still, the same
//! random numbers every time, and somewhere to print.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use wasmtime::component::{Linker, Resource};
use wasmtime::{Engine, StoreContextMut};
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::clocks::WasiClocksView;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::{DynPollable, OutputStream, Pollable, StreamResult};
use wasmtime_wasi::{Deterministic, HostMonotonicClock, HostWallClock, WasiCtx, WasiView};

const PRINTED_BYTES: usize = 256 << 10;
const LAST_WORDS_BYTES: usize = 4 << 10;
const RANDOM_BYTES: u64 = 64 << 10;
/// Not 0, which Go's runtime takes for a broken clock.
const MONOTONIC_NANOSECONDS: u64 = 1_000_000_000;
/// A sleep this short ends at once. Go takes one before it says why it has panicked.
const SKIPPED_SLEEP_NANOSECONDS: u64 = 1_000_000;
/// The version that wasmtime-wasi defines. A guest's import of any 0.2 version resolves to it.
const MONOTONIC_CLOCK: &str = "wasi:clocks/monotonic-clock@0.2.12";

pub(super) fn linker<T: WasiView>(engine: &Engine) -> wasmtime::Result<Linker<T>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_sync(&mut linker)?;
    // The library's timers are real, and no CPU limit would end one.
    let mut clock = linker.allow_shadowing(true).instance(MONOTONIC_CLOCK)?;
    clock.func_wrap("subscribe-duration", |store, (wait,): (u64,)| timer(store, wait))?;
    clock.func_wrap("subscribe-instant", |store, (until,): (u64,)| {
        timer(store, until.saturating_sub(MONOTONIC_NANOSECONDS))
    })?;
    Ok(linker)
}

fn timer<T: WasiView>(
    mut store: StoreContextMut<'_, T>,
    wait: u64,
) -> wasmtime::Result<(Resource<DynPollable>,)> {
    wasmtime::ensure!(wait <= SKIPPED_SLEEP_NANOSECONDS, "a projection cannot sleep");
    Ok((monotonic_clock::Host::subscribe_duration(&mut store.data_mut().clocks(), 0)?,))
}

pub(super) fn context(printed: &Printed) -> WasiCtx {
    let mut noise = vec![0; 4093];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    WasiCtx::builder()
        .stdout(Pipe { printed: printed.clone(), is_error: false })
        .stderr(Pipe { printed: printed.clone(), is_error: true })
        .wall_clock(Stopped)
        .monotonic_clock(Stopped)
        .secure_random(Deterministic::new(noise.clone()))
        .insecure_random(Deterministic::new(noise))
        .insecure_random_seed(1)
        .max_random_size(RANDOM_BYTES)
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .build()
}

struct Stopped;

impl HostWallClock for Stopped {
    fn resolution(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}

impl HostMonotonicClock for Stopped {
    fn resolution(&self) -> u64 {
        1
    }

    fn now(&self) -> u64 {
        MONOTONIC_NANOSECONDS
    }
}

/// The end of what an instance has printed.
#[derive(Clone, Default)]
pub(super) struct Printed(Arc<Mutex<Buffers>>);

#[derive(Default)]
struct Buffers {
    all: VecDeque<u8>,
    errors: VecDeque<u8>,
}

impl Printed {
    pub fn take_all(&self) -> String {
        take_text(&mut self.0.lock().all)
    }

    /// Standard error alone: where a panic or an uncaught exception leaves its message.
    pub fn take_errors(&self) -> String {
        take_text(&mut self.0.lock().errors)
    }
}

fn take_text(buffer: &mut VecDeque<u8>) -> String {
    String::from_utf8_lossy(&Vec::from(std::mem::take(buffer))).into()
}

fn keep_end(buffer: &mut VecDeque<u8>, bytes: &[u8], most: usize) {
    buffer.extend(&bytes[bytes.len().saturating_sub(most)..]);
    buffer.drain(..buffer.len().saturating_sub(most));
}

#[derive(Clone)]
struct Pipe {
    printed: Printed,
    is_error: bool,
}

impl OutputStream for Pipe {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        let mut buffers = self.printed.0.lock();
        keep_end(&mut buffers.all, &bytes, PRINTED_BYTES);
        if self.is_error {
            keep_end(&mut buffers.errors, &bytes, LAST_WORDS_BYTES);
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(PRINTED_BYTES)
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Pipe {
    async fn ready(&mut self) {}
}

impl IsTerminal for Pipe {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Pipe {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Serves WASI 0.3 only, which is not linked.
    fn async_stream(&self) -> Box<dyn tokio::io::AsyncWrite + Send + Sync> {
        Box::new(tokio::io::empty())
    }
}
