//! One running component: its limits, and how its ends are put into words.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cpu_time::ThreadTime;
use wasmtime::component::{self, InstancePre, ResourceTable};
use wasmtime::{Store, Trap, UpdateDeadline};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::engine::{TICKS, is_the_machines, refused};
use super::memory::{Memory, Share};
use super::wasi::{self, Printed};
use super::{Failure, workers};
use crate::model::{Error, Limit, Limits, clipped};

const WASI_HANDLES: usize = 1000;
const MESSAGE_BYTES: usize = 4 << 10;

pub(super) struct Host {
    wasi: WasiCtx,
    table: ResourceTable,
    pub share: Share,
    /// The worker's CPU time at which the present call must stop.
    cpu_deadline: Duration,
    /// The tick at which a WASI call last looked at that, and whether it had to stop.
    tick: usize,
    is_stopped: bool,
}

impl Host {
    pub fn limits(&self) -> &Limits {
        &self.share.memory.limits
    }

    fn has_to_stop(&self) -> bool {
        let now = ThreadTime::now().as_duration();
        now > self.cpu_deadline || workers::make_way(now)
    }

    fn out_of_time(&self) -> Error {
        self.limits().exceeded(Limit::CpuMillis, "the CPU time")
    }
}

impl WasiView for Host {
    /// A run of WASI calls with no loop or function between them meets no epoch check. This cannot fail, so
    /// it takes the guest's handles away, and every call that could be slow then traps. A call hook would cost
    /// time on each entry into the guest.
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let tick = TICKS.load(Relaxed);
        if std::mem::replace(&mut self.tick, tick) != tick && self.has_to_stop() {
            (self.table, self.is_stopped) = (ResourceTable::new(), true);
            self.table.set_max_capacity(0);
        }
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

pub(super) struct Instance {
    pub store: Store<Host>,
    printed: Printed,
}

impl Instance {
    /// Instantiates, which runs guest code too, and finds exports with `bind`.
    pub fn start<T>(
        component: &InstancePre<Host>,
        memory: &Arc<Memory>,
        bind: impl FnOnce(&mut Store<Host>, &component::Instance) -> wasmtime::Result<T>,
    ) -> Result<(Self, T), Failure> {
        let printed = Printed::default();
        let mut table = ResourceTable::new();
        table.set_max_capacity(WASI_HANDLES);
        let (wasi, share) = (wasi::context(&printed), Share::new(memory));
        let host =
            Host { wasi, table, share, cpu_deadline: Duration::ZERO, tick: 0, is_stopped: false };
        let mut store = Store::new(component.engine(), host);
        store.limiter(|host| &mut host.share);
        store.set_hostcall_fuel(memory.limits[Limit::MemoryBytes] as usize);
        // Ticks are wall time. They only prompt a look at CPU time, so a busy machine faults nobody.
        store.epoch_deadline_callback(|store| match store.data() {
            host if host.has_to_stop() => Err(host.out_of_time().into()),
            _ => Ok(UpdateDeadline::Continue(1)),
        });
        let mut this = Self { store, printed };
        this.start_clock();
        let exports = this.call(|store| {
            let instance = component.instantiate(&mut *store)?;
            bind(store, &instance).map(Ok)
        })?;
        Ok((this, exports))
    }

    /// Gives the calls that follow, together, the CPU time of one event.
    pub fn start_clock(&mut self) {
        let host = self.store.data_mut();
        let allowed = Duration::from_millis(host.limits()[Limit::CpuMillis]);
        host.cpu_deadline = ThreadTime::now().as_duration() + allowed;
        self.store.set_epoch_deadline(1);
        self.printed.take_errors();
    }

    /// Calls an export that returns a result.
    pub fn call<T>(
        &mut self,
        export: impl FnOnce(&mut Store<Host>) -> wasmtime::Result<Result<T, String>>,
    ) -> Result<T, Failure> {
        match export(&mut self.store) {
            Ok(_) if self.store.data().is_stopped => {
                Err(Failure::guest(self.store.data().out_of_time()))
            }
            Ok(Ok(value)) => Ok(value),
            Ok(Err(message)) => Err(Failure::guest(clipped(&message, MESSAGE_BYTES))),
            Err(error) => Err(self.failure(&error)),
        }
    }

    fn failure(&self, error: &wasmtime::Error) -> Failure {
        if is_the_machines(error) {
            return refused("run the module", error).into();
        }
        let (host, cause) = (self.store.data(), error.root_cause().to_string());
        let cause = match error.downcast_ref::<Trap>() {
            _ if host.is_stopped => host.out_of_time().to_string(),
            Some(Trap::StackOverflow) => "stack overflow".into(),
            // Rust and C keep a second stack at the bottom of memory, and overflow by leaving it.
            Some(Trap::MemoryOutOfBounds) => {
                "stack overflow, or a memory access out of bounds".into()
            }
            // Wasmtime does not export this error's type.
            None if cause.contains("fuel allocated for hostcalls") => {
                host.limits().exceeded(Limit::MemoryBytes, "what the guest hands over").to_string()
            }
            _ => cause,
        };
        let printed = self.printed.take_errors();
        let words: Vec<_> = printed
            .lines()
            .map(str::trim_end)
            .filter(|line| !line.is_empty() && !line.contains("RUST_BACKTRACE"))
            .collect();
        let words = words.join("\n");
        Failure::Guest(match error.downcast_ref() {
            _ if words.is_empty() => cause,
            // How every language ends a panic. It says nothing that the words do not.
            Some(Trap::UnreachableCodeReached) => words,
            _ => format!("{cause}\n{words}"),
        })
    }

    pub fn take_printed(&self) -> String {
        self.printed.take_all()
    }
}
