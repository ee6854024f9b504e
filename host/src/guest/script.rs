//! A module that is an interpreter followed by a script, as `script.wit` has it.

use crate::wire::{Reader, put_field};

use wasm_encoder::{ComponentSection, CustomSection};
use wasmparser::BinaryReader;

const SECTION: &str = "foldhost:script";
const HEADER_BYTES: usize = 8;
const BETWEEN_DIGESTS: char = '.';

pub(crate) struct Script {
    pub name: String,
    pub text: String,
}

impl Script {
    pub fn added_to(&self, interpreter: &[u8]) -> Vec<u8> {
        let (mut module, mut data) = (interpreter.to_vec(), Vec::new());
        put_field(&mut data, self.name.as_bytes());
        put_field(&mut data, self.text.as_bytes());
        CustomSection { name: SECTION.into(), data: data.into() }.append_to_component(&mut module);
        module
    }

    /// Whether the module with this digest has one.
    pub fn is_in(digest: &str) -> bool {
        digest.contains(BETWEEN_DIGESTS)
    }

    /// The interpreter and the script, if the module has one.
    pub fn split(module: &[u8]) -> Option<(&[u8], Self)> {
        let mut sections = BinaryReader::new(module, 0);
        sections.read_bytes(HEADER_BYTES).ok()?;
        loop {
            let (start, id) = (sections.current_position(), sections.read_u8().ok()?);
            let mut section = sections.read_reader().ok()?;
            if id == 0 && sections.eof() && section.read_string().ok()? == SECTION {
                let mut fields = Reader::new(section.read_bytes(section.bytes_remaining()).ok()?);
                let script = Self { name: fields.text()?.into(), text: fields.text()?.into() };
                return Some((&module[..start], script));
            }
        }
    }
}

/// What stands for a module. A script's starts with its interpreter's, so that they share compiled code.
pub(crate) fn digest(module: &[u8]) -> String {
    let whole = blake3::hash(module);
    match Script::split(module) {
        Some((interpreter, _)) => format!("{}{BETWEEN_DIGESTS}{whole}", blake3::hash(interpreter)),
        None => whole.to_string(),
    }
}

/// The digest of the part of a module that is compiled.
pub(super) fn of_code(digest: &str) -> &str {
    digest.split_once(BETWEEN_DIGESTS).map_or(digest, |(interpreter, _)| interpreter)
}
