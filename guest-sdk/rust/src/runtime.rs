//! Runs a [`Projection`] behind the plain and the batch interface.

use foldhost_wire::{self as wire, Events, Exports, Reader, present};
use serde::Deserialize;

use crate::data::Data;
use crate::mute::{self, Mute};
use crate::projection::step;
use crate::{Definition, Event, Output, Projection, Result, state, tape};

/// Slots come in pages because a growing vector would briefly need twice their memory.
const PAGE_SLOTS: usize = 256;

#[doc(hidden)]
pub fn exports<P: Projection>() -> Box<dyn Exports> {
    Box::new(Runtime::<P> { definition: P::define(), pages: Vec::new() })
}

struct Slot<P> {
    key: Box<str>,
    state: Option<P>,
}

struct Runtime<P: Projection> {
    definition: Definition<P::Data>,
    pages: Vec<Vec<Slot<P>>>,
}

#[inline]
fn json<'a, E: serde::de::Error>(event: &wire::Event<'a>) -> Data<'a, E> {
    Data::new(event.kind, event.data)
}

#[inline(always)]
fn typed<'a, D: Deserialize<'a>>(
    event: &wire::Event<'a>,
    first_try: std::result::Result<D, Mute>,
) -> Result<Event<'a, D>> {
    Event::new(event, mute::unless_asked(first_try).map_or_else(|| with_words(*event), Ok)?)
}

#[inline(never)]
fn with_words<'a, D: Deserialize<'a>>(event: wire::Event<'a>) -> Result<D> {
    D::deserialize(json::<serde_json::Error>(&event))
        .map_err(|error| format!("cannot read the {} event: {error}", event.kind).into())
}

impl<P: Projection> Exports for Runtime<P> {
    fn describe(&self) -> String {
        self.definition.to_json()
    }

    fn keys(&self, event: &wire::Event<'_>) -> Result<Vec<String>> {
        let mut packed = Vec::new();
        self.definition.put_keys(&Event::new(event, with_words(*event)?)?, &mut packed)?;
        let mut keys = Reader::new(&packed);
        let count = keys.u32().unwrap_or_default();
        Ok((0..count).map_while(|_| keys.text()).map(String::from).collect())
    }

    fn fold(
        &self,
        key: &str,
        state: Option<&str>,
        event: &wire::Event<'_>,
        outputs: &mut Vec<Output>,
    ) -> Result<Option<String>> {
        let mut state = state.map(state::load::<P>).transpose()?;
        step(key, &mut state, &Event::new(event, with_words(*event)?)?, outputs)?;
        let Some(state) = state else { return Ok(None) };
        let mut saved = Vec::new();
        state::save(&state, &mut saved)?;
        Ok(Some(String::from_utf8(saved)?))
    }

    fn route(&self, events: &Events) -> Result<Vec<u8>> {
        let mut routes = Vec::with_capacity(events.as_bytes().len());
        for event in events.iter() {
            let data = wire::fill_field(&mut routes, |out| tape::record(json(&event), out));
            self.definition.put_keys(&typed(&event, data)?, &mut routes)?;
        }
        Ok(routes)
    }

    fn load(&mut self, slots: &[u8]) -> Result {
        let mut slots = Reader::new(slots);
        while let (Some(key), Some(state)) = (slots.text(), slots.text()) {
            let slot =
                Slot { key: key.into(), state: present(state).map(state::load).transpose()? };
            match self.pages.last_mut() {
                Some(page) if page.len() < PAGE_SLOTS => page.push(slot),
                _ => self.pages.push(vec![slot]),
            }
        }
        Ok(())
    }

    unsafe fn apply(
        &mut self,
        events: &Events,
        mut work: &[[u32; 2]],
    ) -> Result<Vec<(u32, Output)>> {
        // Slots are scattered. Touched in one tight loop, their cache misses overlap.
        for &[_, slot] in work {
            let slot = &self.pages[slot as usize / PAGE_SLOTS][slot as usize % PAGE_SLOTS];
            let start = std::ptr::from_ref(slot).cast::<std::mem::MaybeUninit<u8>>();
            for offset in [0, size_of_val(slot) - 1] {
                // SAFETY: the byte is inside the slot, and may be padding.
                unsafe { start.add(offset).read_volatile() };
            }
        }
        let (mut all, mut outputs, mut done) = (Vec::new(), Vec::new(), 0);
        for (index, event) in (0..).zip(events.iter()) {
            let count = work.iter().take_while(|[of, _]| *of == index).count();
            let (pairs, later) = work.split_at(count);
            work = later;
            if pairs.is_empty() {
                continue;
            }
            let data = match event.parsed {
                [] => P::Data::deserialize(json(&event)),
                // SAFETY: the caller passes on what `route` recorded.
                recorded => unsafe { tape::play(recorded, event.data) },
            };
            let event = typed(&event, data)?;
            for &[_, slot] in pairs {
                let slot = &mut self.pages[slot as usize / PAGE_SLOTS][slot as usize % PAGE_SLOTS];
                step(&slot.key, &mut slot.state, &event, &mut outputs)?;
                if !outputs.is_empty() {
                    all.extend(outputs.drain(..).map(|output| (done, output)));
                }
                done += 1;
            }
        }
        Ok(all)
    }

    fn save(&self, slots: &[u32]) -> Result<Vec<u8>> {
        let mut states = Vec::new();
        for &slot in slots {
            let slot = &self.pages[slot as usize / PAGE_SLOTS][slot as usize % PAGE_SLOTS];
            wire::fill_field(&mut states, |out| {
                slot.state.as_ref().map_or(Ok(()), |state| state::save(state, out))
            })?;
        }
        Ok(states)
    }
}
