//! The exports of both interfaces, over one step of the fold.

use std::cell::RefCell;

use foldhost_wire::{self as wire, Event, Events, Exports, Output, Result, present};
use rquickjs::{Value, qjs};

use crate::json::Reader;
use crate::layout::{self, Prototypes, owned};
use crate::script::Script;
use crate::settle::{self, Settler};
use crate::world;

type State = Option<Value<'static>>;

pub struct Runtime {
    script: Script,
    reader: RefCell<Reader>,
    prototypes: Prototypes,
    slots: Vec<(Box<str>, State)>,
}

impl Runtime {
    pub fn new(script: Script) -> Self {
        let ctx = &script.ctx;
        let reader = Reader::new(ctx, !script.is_kurrent).expect("BigInt is a function").into();
        let prototypes = layout::check(ctx).expect("JSON parses");
        Self { script, reader, prototypes, slots: Vec::new() }
    }

    fn explained<T>(&self, outcome: rquickjs::Result<T>) -> Result<T> {
        outcome.map_err(|error| self.script.source.explain(&self.script.ctx, &error).into())
    }

    fn call<const N: usize>(
        &self,
        function: &Value<'static>,
        arguments: [&Value<'static>; N],
    ) -> rquickjs::Result<Value<'static>> {
        let (Script { ctx, this, .. }, mut arguments) =
            (&self.script, arguments.map(Value::as_raw));
        let (raw, function, this) = (ctx.as_raw().as_ptr(), function.as_raw(), this.as_raw());
        // SAFETY: all of them are live, and only lent.
        let returned = unsafe {
            owned(ctx, qjs::JS_Call(raw, function, this, N as _, arguments.as_mut_ptr()))?
        };
        self.script.check_nothing_is_put_off().map(|()| returned)
    }

    /// Each call gets an event of its own, so that keys share nothing.
    fn event(&self, event: &Event<'_>) -> rquickjs::Result<Value<'static>> {
        self.reader.borrow_mut().event(event, self.script.is_kurrent)
    }

    fn each_key(&self, event: &Event<'_>, mut each: impl FnMut(&str)) -> rquickjs::Result<()> {
        world::enter(event, "");
        let given = self.call(&self.script.key, [&self.event(event)?])?;
        let mut give = |key: rquickjs::String<'static>| {
            key.to_cstring()?.validate().map(|key| each(key.as_str()))
        };
        match given.try_into_string() {
            Ok(key) => give(key),
            Err(other) => {
                self.script.to_keys.call::<_, Vec<_>>((other,))?.into_iter().try_for_each(give)
            }
        }
    }

    fn settled(&self, state: Value<'static>) -> rquickjs::Result<Value<'static>> {
        let (script, reader) = (&self.script, &mut *self.reader.borrow_mut());
        Settler { script, reader, prototypes: self.prototypes }.settle(state)
    }

    fn step(&self, key: &str, state: State, event: &Event<'_>) -> rquickjs::Result<State> {
        let Script { ctx, init, fold, out, .. } = &self.script;
        world::enter(event, key);
        let state = match state {
            Some(state) => state,
            None => {
                let key = rquickjs::String::from_str(ctx.clone(), key)?;
                // Settling copies a constant that `init` gives to every key.
                match self.call(init, [key.as_value()])? {
                    first if first.is_undefined() => first,
                    first => self.settled(first)?,
                }
            }
        };
        let returned = self.call(fold, [&state, &self.event(event)?, out])?;
        let next = if returned.is_undefined() {
            state
        } else {
            drop(state);
            returned
        };
        if next.is_null() || next.is_undefined() {
            return Ok(None);
        }
        // In a KurrentDB script, JSON turns NaN into null.
        Ok(Some(self.settled(next)?).filter(|next| !next.is_null()))
    }

    fn read(&self, json: Option<&str>) -> Result<State> {
        self.explained(json.map(|json| self.reader.borrow_mut().read(json)).transpose())
    }

    fn write(&self, state: &Value<'static>) -> Result<String> {
        // SAFETY: the state is live.
        let json = match unsafe { settle::is_ordinary(state.as_raw(), self.prototypes) } {
            true => self.script.ctx.json_stringify(state),
            false => self.script.stringify.call((state,)),
        };
        self.explained(json.and_then(|json| json.ok_or(rquickjs::Error::Unknown)?.to_string()))
    }
}

impl Exports for Runtime {
    fn describe(&self) -> String {
        self.script.definition.clone()
    }

    fn keys(&self, event: &Event<'_>) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        self.explained(self.each_key(event, |key| keys.push(key.into())))?;
        Ok(keys)
    }

    fn fold(
        &self,
        key: &str,
        state: Option<&str>,
        event: &Event<'_>,
        outputs: &mut Vec<Output>,
    ) -> Result<Option<String>> {
        let next = self.explained(self.step(key, self.read(state)?, event))?;
        world::take_outputs(|output| outputs.push(output));
        next.map(|next| self.write(&next)).transpose()
    }

    fn route(&self, events: &Events) -> Result<Vec<u8>> {
        let mut routes = Vec::with_capacity(events.as_bytes().len() / 2);
        for event in events.iter() {
            wire::put_field(&mut routes, &[]);
            let (count_at, mut count) = (wire::reserve_u32(&mut routes), 0);
            self.explained(self.each_key(&event, |key| {
                wire::put_field(&mut routes, key.as_bytes());
                count += 1;
            }))?;
            wire::set_u32(&mut routes, count_at, count);
        }
        Ok(routes)
    }

    fn load(&mut self, slots: &[u8]) -> Result {
        let mut slots = wire::Reader::new(slots);
        while let (Some(key), Some(state)) = (slots.text(), slots.text()) {
            self.slots.push((key.into(), self.read(present(state))?));
        }
        Ok(())
    }

    unsafe fn apply(&mut self, events: &Events, work: &[[u32; 2]]) -> Result<Vec<(u32, Output)>> {
        let (mut work, mut outputs) = ((0..).zip(work).peekable(), Vec::new());
        for (index, event) in (0..).zip(events.iter()) {
            while let Some((nth, &[_, slot])) = work.next_if(|(_, [of, _])| *of == index) {
                let state = self.slots[slot as usize].1.take();
                let next = self.step(&self.slots[slot as usize].0, state, &event);
                self.slots[slot as usize].1 = self.explained(next)?;
                world::take_outputs(|output| outputs.push((nth, output)));
            }
        }
        Ok(outputs)
    }

    fn save(&self, slots: &[u32]) -> Result<Vec<u8>> {
        let mut states = Vec::new();
        for &slot in slots {
            let json = self.slots[slot as usize].1.as_ref().map(|it| self.write(it)).transpose()?;
            wire::put_field(&mut states, json.as_ref().map_or(&[], |json| json.as_bytes()));
        }
        Ok(states)
    }
}
