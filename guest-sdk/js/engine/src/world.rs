//! All that a script can see and do beside its arguments. None of it depends on earlier events.

use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};

use foldhost_wire::{Event, Output};
use rquickjs::{Ctx, Function, Object};

thread_local! {
    static TIME: Cell<i64> = const { Cell::new(0) };
    /// The event's position, and how many random numbers it has drawn.
    static DRAWN: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
    static KEY: RefCell<String> = const { RefCell::new(String::new()) };
    static OUTPUTS: RefCell<Vec<Output>> = const { RefCell::new(Vec::new()) };
}

/// Comes before each call of the script.
pub fn enter(event: &Event<'_>, key: &str) {
    TIME.set(event.time);
    DRAWN.set((event.position, 0));
    KEY.with_borrow_mut(|current| key.clone_into(current));
    OUTPUTS.with_borrow_mut(Vec::clear);
}

pub fn take_outputs(each: impl FnMut(Output)) {
    OUTPUTS.with_borrow_mut(|outputs| outputs.drain(..).for_each(each));
}

/// The functions that `prelude.js` builds on.
pub fn natives(ctx: &Ctx<'static>) -> rquickjs::Result<Object<'static>> {
    let write = |output| OUTPUTS.with_borrow_mut(|outputs| outputs.push(output));
    let link = move |stream| write(Output::Link(stream));
    let emit =
        move |stream, kind, data, metadata| write(Output::Emit { stream, kind, data, metadata });
    let print = |line: rquickjs::String<'_>| line.to_string_lossy().map(|line| println!("{line}"));
    let natives = Object::new(ctx.clone())?;
    natives.set("link", Function::new(ctx.clone(), link)?)?;
    natives.set("emit", Function::new(ctx.clone(), emit)?)?;
    natives.set("print", Function::new(ctx.clone(), print)?)?;
    natives.set("random", Function::new(ctx.clone(), random)?)?;
    natives.set("key", Function::new(ctx.clone(), || KEY.with_borrow(String::clone))?)?;
    Ok(natives)
}

fn random() -> f64 {
    let (position, drawn) = DRAWN.get();
    DRAWN.set((position, drawn + 1));
    let mut hasher = DefaultHasher::new();
    KEY.with_borrow(|key| (position, drawn, key).hash(&mut hasher));
    (hasher.finish() >> 11) as f64 / (1_u64 << 53) as f64
}

/// Takes the place of the C library's, which is where `Date` gets the time.
#[unsafe(no_mangle)]
extern "C" fn gettimeofday(seconds_and_micros: &mut [i64; 2], _zone: *mut c_void) -> c_int {
    // Whole milliseconds, so that a time before 1970 rounds as `Date.parse` has it.
    let millis = TIME.get().div_euclid(1000);
    *seconds_and_micros = [millis.div_euclid(1000), millis.rem_euclid(1000) * 1000];
    0
}
