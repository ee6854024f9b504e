//! A compiled module that is known to be a projection.

use std::sync::Arc;

use wasmtime::Store;
use wasmtime::component::{self, Component, InstancePre};

use super::batch::Batch;
use super::bindings::{folder, loader, projector};
use super::instance::{Host, Instance};
use super::plain::Plain;
use super::{Failure, Guest, Memory, Sandbox, Script, Workers, compile};
use crate::model::{Error, Limits, Result};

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
    script: Option<(loader::GuestIndices, Script)>,
}

impl Program {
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
        Ok(Self { component, projector, folder, script: None })
    }

    /// This interpreter, running a script.
    pub(super) fn with_script(&self, script: Script) -> Result<Self> {
        let loader = loader::GuestIndices::new(&self.component)
            .map_err(|_| Error::input("the component carries a script, and cannot run one"))?;
        Ok(Self {
            component: self.component.clone(),
            projector: self.projector.clone(),
            folder: self.folder.clone(),
            script: Some((loader, script)),
        })
    }

    /// The memory that it holds.
    pub(super) fn bytes(&self) -> usize {
        let script = self.script.as_ref().map_or(0, |(_, script)| script.text.len());
        compile::bytes(self.component.component()) + script
    }

    /// The module's definition, as it gives it. Also shows that its exports have the right types.
    pub fn describe(&self, limits: &Limits, workers: &Workers) -> Result<String> {
        let described = workers.run(|| {
            self.start(Interface::Fastest, &Memory::new(limits))?;
            self.start_plain(&Memory::new(limits))?.describe()
        })?;
        described.map_err(|failure| match failure {
            Failure::Guest(message) if self.script.is_some() => Error::Input(message),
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
                    self.instantiate(memory, |store, instance| folder.load(store, instance))?;
                Ok(Box::new(Batch { instance, exports }))
            }
            _ => Ok(Box::new(self.start_plain(memory)?)),
        }
    }

    fn start_plain(&self, memory: &Arc<Memory>) -> Result<Plain, Failure> {
        let (instance, exports) =
            self.instantiate(memory, |store, instance| self.projector.load(store, instance))?;
        Ok(Plain::new(instance, exports))
    }

    fn instantiate<T>(
        &self,
        memory: &Arc<Memory>,
        bind: impl FnOnce(&mut Store<Host>, &component::Instance) -> wasmtime::Result<T>,
    ) -> Result<(Instance, T), Failure> {
        let (mut instance, (loader, exports)) =
            Instance::start(&self.component, memory, |store, instance| {
                let loader = self.script.as_ref().map(|(it, _)| it.load(&mut *store, instance));
                Ok((loader.transpose()?, bind(store, instance)?))
            })?;
        if let Some((loader, (_, Script { name, text }))) = loader.zip(self.script.as_ref()) {
            instance.call(|store| loader.call_start(store, name, text))?;
            // What a script prints as it starts would come again for each instance.
            instance.take_printed();
        }
        Ok((instance, exports))
    }
}
