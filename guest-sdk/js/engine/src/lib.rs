//! Runs a JavaScript projection in QuickJS, behind the plain and the batch interface.
//!
//! A state stays a JavaScript value between events, and is always what JSON would give back: see `settle`.

mod errors;
mod json;
mod layout;
mod runtime;
mod script;
mod settle;
mod world;

use std::cell::Cell;

use foldhost_wire::Exports;

use self::runtime::Runtime;

wit_bindgen::generate!({ path: "../../../wit/script" });

thread_local! {
    static STARTED: Cell<Option<Runtime>> = const { Cell::new(None) };
}

struct Loader;

export!(Loader);

impl exports::foldhost::script::loader::Guest for Loader {
    fn start(name: String, text: String) -> Result<(), String> {
        STARTED.set(Some(Runtime::new(script::Script::run(name, text)?)));
        Ok(())
    }
}

#[unsafe(no_mangle)]
fn foldhost_exported_projection() -> Box<dyn Exports> {
    Box::new(STARTED.take().expect("the host starts a script first"))
}
