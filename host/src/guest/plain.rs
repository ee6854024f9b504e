//! A guest that is called through `projection.wit`, once for each event and key. The host holds its states.

use super::bindings::projector;
use super::instance::Instance;
use super::{Failure, Guest, Written, checked_state};
use crate::model::Limit;
use crate::wire::{self, Events, Reader, present};

pub(super) struct Plain {
    instance: Instance,
    exports: projector::Guest,
    slots: Vec<Slot>,
}

struct Slot {
    key: Box<str>,
    /// Empty for a key that has no state.
    state: Box<str>,
}

fn record<'a>(event: &wire::Event<'a>) -> projector::Event<'a> {
    projector::Event {
        position: event.position,
        stream: event.stream,
        revision: event.revision,
        type_: event.kind,
        time: event.time,
        id: present(event.id),
        data: event.data,
        metadata: present(event.metadata),
        via: present(event.via_stream)
            .map(|stream| projector::Link { stream, revision: event.via_revision }),
    }
}

fn bytes(output: &Written) -> usize {
    size_of_val(output)
        + match output {
            Written::LinkTo(stream) => stream.len(),
            Written::Emit(projector::NewEvent { stream, type_, data, metadata }) => {
                stream.len() + type_.len() + data.len() + metadata.as_ref().map_or(0, String::len)
            }
        }
}

impl Plain {
    pub fn new(instance: Instance, exports: projector::Guest) -> Self {
        Self { instance, exports, slots: Vec::new() }
    }

    pub fn describe(&mut self) -> Result<String, Failure> {
        self.instance.start_clock();
        self.instance.call(|store| self.exports.call_describe(store).map(Ok))
    }
}

impl Guest for Plain {
    fn route(&mut self, events: &Events) -> Result<Vec<u8>, Failure> {
        self.instance.start_clock();
        let mut routes = Vec::new();
        for event in events.iter() {
            let keys = self.instance.call(|store| self.exports.call_keys(store, record(&event)))?;
            wire::put_field(&mut routes, &[]);
            let count_at = wire::reserve_u32(&mut routes);
            wire::set_u32(&mut routes, count_at, keys.len());
            for key in keys {
                wire::put_field(&mut routes, key.as_bytes());
            }
            let limits = self.instance.store.data().limits();
            limits
                .check(Limit::MemoryBytes, routes.len(), "the list of keys")
                .map_err(Failure::guest)?;
        }
        Ok(routes)
    }

    fn load(&mut self, slots: &[u8]) -> Result<(), Failure> {
        let mut slots = Reader::new(slots);
        while let (Some(key), Some(state)) = (slots.text(), slots.text()) {
            let bytes = 2 * size_of::<Slot>() + key.len() + state.len();
            self.instance.store.data_mut().share.take(bytes).map_err(Failure::guest)?;
            self.slots.push(Slot { key: key.into(), state: state.into() });
        }
        Ok(())
    }

    fn apply(
        &mut self,
        events: &Events,
        work: &[[u32; 2]],
    ) -> Result<Vec<(u32, Written)>, Failure> {
        self.instance.start_clock();
        let (mut work, mut outputs, mut output_bytes) = ((0..).zip(work).peekable(), Vec::new(), 0);
        for (index, event) in (0..).zip(events.iter()) {
            while let Some((nth, &[_, slot])) = work.next_if(|(_, [of, _])| *of == index) {
                let Slot { key, state } = &mut self.slots[slot as usize];
                let step = self.instance.call(|store| {
                    self.exports.call_fold(store, key, present(state), record(&event))
                })?;
                let host = self.instance.store.data_mut();
                output_bytes += step.outputs.iter().map(bytes).sum::<usize>();
                host.limits()
                    .check(Limit::MemoryBytes, output_bytes, "the list of outputs")
                    .map_err(Failure::guest)?;
                outputs.extend(step.outputs.into_iter().map(|output| (nth, output)));
                // Checked at each step, so that the next one sees what a commit would have stored.
                let next = step
                    .state
                    .as_deref()
                    .map(|next| checked_state(next, host.limits()))
                    .transpose()?;
                host.share.give_back(std::mem::take(state).len());
                let next = next.unwrap_or_default();
                host.share.take(next.len()).map_err(Failure::guest)?;
                *state = next.into();
            }
        }
        Ok(outputs)
    }

    fn save(&mut self, slots: &[u32]) -> Result<Vec<u8>, Failure> {
        let mut states = Vec::new();
        for &slot in slots {
            wire::put_field(&mut states, self.slots[slot as usize].state.as_bytes());
        }
        Ok(states)
    }

    fn take_printed(&mut self) -> String {
        self.instance.take_printed()
    }
}
