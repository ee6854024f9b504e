//! Compiles components, and refuses those that would take memory which no limit counts.

use std::io::Write;

use wasmparser::{Element, ElementItems, ElementKind, Parser, Payload};
use wasmtime::component::Component;

use super::Sandbox;
use super::engine::{is_the_machines, refused};
use crate::model::{Error, Result};

/// Each instance of a core module has a copy of these, of up to 32 bytes each.
const MOST_ITEMS: u64 = 50_000;
/// Compiled, a module is two or three times as large, unless it has gaps between its data segments.
const MOST_GROWTH: usize = 8;
/// Wasmtime fills those in, up to this size for each memory. Go's data is about half gaps, and without that
/// takes several times as long to compile.
const SPARE_BYTES: usize = 16 << 20;

pub(super) fn component(wasm: &[u8]) -> Result<Component> {
    if !wasm.starts_with(b"\0asm") {
        return Err(Error::input(
            "this is not a Wasm component, nor a script: that is a .js or .ts file, or over HTTP \
             has the Content-Type text/javascript or text/typescript",
        ));
    }
    // What cannot be parsed is left for Wasmtime to put into words.
    if most_items(wasm).is_ok_and(|items| items > MOST_ITEMS) {
        return Err(Error::Input(format!(
            "a core module has more than {MOST_ITEMS} globals, imports and passive elements"
        )));
    }
    let sandbox = Sandbox::shared()?;
    let compiled = sandbox.run(|| Component::from_binary(&sandbox.engine, wasm));
    let compiled = compiled.map_err(|error| match is_the_machines(&error) {
        true => refused("compile the module", &error),
        false => Error::Input(format!("this is not a valid Wasm component: {error:#}")),
    })?;
    if bytes(&compiled) > MOST_GROWTH * wasm.len() + SPARE_BYTES {
        return Err(Error::Input(format!(
            "the module compiles to {} bytes, which is more than {MOST_GROWTH} times its size",
            bytes(&compiled)
        )));
    }
    Ok(compiled)
}

pub(super) fn bytes(compiled: &Component) -> usize {
    let image = compiled.image_range();
    image.end.addr() - image.start.addr()
}

/// The most globals, imports and passive elements that any one core module has.
fn most_items(wasm: &[u8]) -> wasmparser::Result<u64> {
    let (mut most, mut items) = (0, 0);
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::Version { .. } => items = 0,
            Payload::GlobalSection(globals) => items += u64::from(globals.count()),
            Payload::ImportSection(imports) => items += u64::from(imports.count()),
            Payload::ElementSection(segments) => {
                for segment in segments {
                    if let Element { kind: ElementKind::Passive, items: list, .. } = segment? {
                        // An empty segment takes room too.
                        items += 1 + u64::from(match list {
                            ElementItems::Functions(list) => list.count(),
                            ElementItems::Expressions(_, list) => list.count(),
                        });
                    }
                }
            }
            _ => {}
        }
        most = most.max(items);
    }
    Ok(most)
}

/// The child's side of a compilation.
pub(crate) fn compile_for_parent(wasm: &[u8], output: &mut dyn Write) -> Result<()> {
    let failed =
        |error: wasmtime::Error| Error::Storage(format!("cannot hand the module on: {error:#}"));
    let code = component(wasm)?.serialize().map_err(failed)?;
    output.write_all(&code).map_err(|error| failed(error.into()))
}
