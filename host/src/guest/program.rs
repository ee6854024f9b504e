//! A compiled module that is known to be a projection.

use std::sync::Arc;

use wasmtime::component::{Component, InstancePre};

use super::batch::Batch;
use super::bindings::{folder, projector};
use super::instance::{Host, Instance};
use super::plain::Plain;
use super::{Failure, Guest, Memory, Sandbox, Workers};
use crate::model::{Error, Limits, Result};

const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";

/// Which exports to call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interface {
    /// The batch interface, if the module has it.
    Fastest,
    Plain,
}

pub(crate) struct Program {
    pub(super) component: InstancePre<Host>,
    projector: projector::GuestIndices,
    folder: Option<folder::GuestIndices>,
}

impl Program {
    pub(super) fn compile(wasm: &[u8]) -> Result<Component> {
        if wasm.starts_with(CORE_MODULE_HEADER) {
            return Err(Error::input(
                "this is a core Wasm module, and a projection is a component; \
                 build it for wasm32-wasip2, or wrap it with `wasm-tools component new`",
            ));
        }
        if !wasm.starts_with(b"\0asm") {
            return Err(Error::input("this is not a Wasm component"));
        }
        let sandbox = Sandbox::shared()?;
        sandbox
            .run(|| Component::from_binary(&sandbox.engine, wasm))
            .map_err(|error| Error::Input(format!("this is not a valid Wasm component: {error:#}")))
    }

    pub(super) fn link(sandbox: &'static Sandbox, component: &Component) -> Result<Self> {
        let component = sandbox.linker.instantiate_pre(component).map_err(|error| {
            Error::Input(format!(
                "the component imports what the sandbox does not offer: {error:#}"
            ))
        })?;
        let projector = projector::GuestIndices::new(&component).map_err(|error| {
            Error::Input(format!(
                "the component does not export the world of projection.wit: {error:#}"
            ))
        })?;
        let folder = folder::GuestIndices::new(&component).ok();
        Ok(Self { component, projector, folder })
    }

    /// The module's definition, as it gives it. Also shows that its exports have the right types.
    pub fn describe(&self, limits: &Limits, workers: &Workers) -> Result<String> {
        let described = workers.run(|| {
            self.start(Interface::Fastest, &Memory::new(limits))?;
            self.start_plain(&Memory::new(limits))?.describe()
        })?;
        described.map_err(|failure| match failure {
            Failure::Guest(message) => {
                Error::Input(format!("the module failed to describe itself: {message}"))
            }
            Failure::Host(error) => error,
        })
    }

    /// Must be called on a worker.
    pub fn start(
        &self,
        interface: Interface,
        memory: &Arc<Memory>,
    ) -> Result<Box<dyn Guest>, Failure> {
        match (interface, &self.folder) {
            (Interface::Fastest, Some(folder)) => {
                let (instance, exports) =
                    Instance::start(&self.component, memory, |store, instance| {
                        folder.load(store, instance)
                    })?;
                Ok(Box::new(Batch { instance, exports }))
            }
            _ => Ok(Box::new(self.start_plain(memory)?)),
        }
    }

    fn start_plain(&self, memory: &Arc<Memory>) -> Result<Plain, Failure> {
        let (instance, exports) = Instance::start(&self.component, memory, |store, instance| {
            self.projector.load(store, instance)
        })?;
        Ok(Plain::new(instance, exports))
    }
}
