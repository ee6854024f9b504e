//! Wraps a core module in a component, so that a language needs no tool but its own compiler.

use anyhow::Context;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding};
use wit_parser::Resolve;

use crate::model::{Error, Result};

/// The plain and the batch interface, with their places under `wit/`.
pub(crate) const WIT: [(&str, &str); 2] = [
    ("projection.wit", include_str!("../../carried/wit/projection.wit")),
    ("batch/batch.wit", include_str!("../../carried/wit/batch/batch.wit")),
];

pub(super) fn wrap(module: &[u8]) -> Result<Vec<u8>> {
    try_wrap(module).map_err(|error| {
        Error::Input(format!("this core Wasm module does not fit projection.wit: {error:#}"))
    })
}

fn try_wrap(module: &[u8]) -> anyhow::Result<Vec<u8>> {
    let (mut names_its_world, mut is_batched) = (false, false);
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            // As generators of bindings leave it.
            Payload::CustomSection(section) => {
                names_its_world |= section.name().starts_with("component-type");
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    is_batched |= export?.name.starts_with("foldhost:batch/");
                }
            }
            _ => {}
        }
    }
    let mut module = module.to_vec();
    if !names_its_world {
        let (mut resolve, mut package) = (Resolve::new(), None);
        for (path, text) in &WIT[..=usize::from(is_batched)] {
            package = Some(resolve.push_str(path, text)?);
        }
        let world = resolve.select_world(&[package.context("no package")?], None)?;
        wit_component::embed_component_metadata(
            &mut module,
            &resolve,
            world,
            StringEncoding::UTF8,
        )?;
    }
    ComponentEncoder::default()
        .module(&module)?
        .adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)?
        .validate(true)
        .encode()
}
