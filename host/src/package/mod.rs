//! Makes a component of what users deploy: a script, or a core module.

mod core_module;
mod typescript;

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

pub(crate) use self::core_module::WIT;
use crate::child;
use crate::guest::Script;
use crate::model::{Error, Result};
use crate::wire::{Reader, put_field};

const ENGINE: &[u8] = include_bytes!("../../carried/js/engine.wasm");

/// What a file is, if not a component.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    CoreModule,
    JavaScript,
    TypeScript,
}

impl Kind {
    pub fn of(file_name: &str, bytes: &[u8]) -> Option<Self> {
        if bytes.starts_with(b"\0asm") {
            return wasmparser::Parser::is_core_wasm(bytes).then_some(Self::CoreModule);
        }
        match Path::new(file_name).extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "js" | "mjs" | "cjs" => Some(Self::JavaScript),
            "ts" | "mts" => Some(Self::TypeScript),
            _ => None,
        }
    }
}

/// Any other file comes back as it is.
pub(crate) fn component<'a>(file_name: &str, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    let text = match Kind::of(file_name, bytes) {
        None => return Ok(bytes.into()),
        Some(Kind::CoreModule) => return Ok(core_module::wrap(bytes)?.into()),
        Some(Kind::JavaScript) => decoded(bytes)?,
        Some(Kind::TypeScript) => typescript::strip(file_name, &decoded(bytes)?)?.into(),
    };
    Ok(Script { name: file_name.into(), text: text.into() }.added_to(ENGINE).into())
}

/// Finds the syntax errors that [`component`] would not, since it takes JavaScript as it is.
pub(crate) fn check_syntax(file_name: &str, bytes: &[u8]) -> Result<()> {
    if Kind::of(file_name, bytes) == Some(Kind::TypeScript) {
        return Ok(());
    }
    typescript::strip(file_name, &decoded(bytes)?).map(drop)
}

fn decoded(bytes: &[u8]) -> Result<Cow<'_, str>> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text),
        _ => Err(Error::input("the script is not UTF-8 text; save it as that")),
    }
}

/// The input of [`component_for_parent`].
pub(crate) fn for_child(file_name: &str, bytes: &[u8]) -> Vec<u8> {
    let mut input = Vec::new();
    put_field(&mut input, file_name.as_bytes());
    [&input, bytes].concat()
}

/// The child's side of [`component`].
pub(crate) fn component_for_parent(input: &[u8], output: &mut dyn Write) -> Result<()> {
    child::allow_stack(typescript::STACK_BYTES)?;
    let mut input = Reader::new(input);
    let component = component(input.text().unwrap_or_default(), input.rest())?;
    output
        .write_all(&component)
        .map_err(|error| Error::Storage(format!("cannot hand the module on: {error}")))
}
