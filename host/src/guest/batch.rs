//! A guest that exports the batch interface and keeps its own states.

use wasmtime::Store;

use super::bindings::folder;
use super::instance::{Host, Instance};
use super::{Failure, Guest, Written};
use crate::wire::Events;

pub(super) struct Batch {
    pub instance: Instance,
    pub exports: folder::Guest,
}

impl Batch {
    fn call<T>(
        &mut self,
        export: impl FnOnce(&folder::Guest, &mut Store<Host>) -> wasmtime::Result<Result<T, String>>,
    ) -> Result<T, Failure> {
        self.instance.start_clock();
        self.instance.call(|store| export(&self.exports, store))
    }
}

impl Guest for Batch {
    fn route(&mut self, events: &Events) -> Result<Vec<u8>, Failure> {
        self.call(|guest, store| guest.call_route(store, events.as_bytes()))
    }

    fn load(&mut self, slots: &[u8]) -> Result<(), Failure> {
        self.call(|guest, store| guest.call_load(store, slots))
    }

    fn apply(
        &mut self,
        events: &Events,
        work: &[[u32; 2]],
    ) -> Result<Vec<(u32, Written)>, Failure> {
        self.call(|guest, store| guest.call_apply(store, events.as_bytes(), work.as_flattened()))
    }

    fn save(&mut self, slots: &[u32]) -> Result<Vec<u8>, Failure> {
        self.call(|guest, store| guest.call_save(store, slots))
    }

    fn take_printed(&mut self) -> String {
        self.instance.take_printed()
    }
}
