//! Builds a Python project into a component.

use std::fs;
use std::io::{Error, Result};
use std::path::Path;
use std::process::Command;

use wasm_encoder::{ComponentSection, CustomSection};

use super::{EVENTS, EXPECTED, Language, SDK, files, start, tools};
use crate::package::WIT;

const TOOL: &str = "componentize-py";
const INSTALL: &str = "run `pip install componentize-py~=0.25.1`";
/// The SDK puts an exception of the project's between these.
const ERROR_MARKS: (&str, &str) = ("foldhost-error: ", "foldhost-error-end");

/// Each build gives other bytes, which would be another version. So the `last` one is used again for as
/// long as the digest at its end holds.
pub(super) fn build(folder: &Path, scratch: &Path, last: &Path) -> Result<Vec<u8>> {
    let version = tools::run(Command::new(TOOL).arg("--version"), folder, INSTALL)?;
    let sdk = start::sdk(folder, scratch, Language::Python)?;
    let digest = digest(&version, [folder, &sdk])?;
    if let Some(same) = fs::read(last).ok().filter(|last| last.ends_with(digest.as_bytes())) {
        return Ok(same);
    }
    // Python leaves bytecode beside the SDK, so it gets a copy.
    let copy = scratch.join("copy").join(SDK);
    for file in files(&sdk) {
        start::write(&copy.join(inside(&sdk, &file)), &fs::read(&file)?)?;
    }
    let [(_, plain), (_, batch)] = WIT;
    start::write(&scratch.join("wit/deps/plain/projection.wit"), plain.as_bytes())?;
    start::write(&scratch.join("wit/batch.wit"), batch.as_bytes())?;
    // An empty environment keeps out packages that the digest does not cover.
    fs::create_dir_all(scratch.join("environment/lib/site-packages"))?;

    let mut tool = Command::new(TOOL);
    tool.args(["-q", "-d", "wit", "-w", "foldhost:batch/batched", "componentize"]);
    // The SDK takes the first folder for the project.
    tool.arg("-p").arg(folder).arg("-p").arg(copy).args(["foldhost._component", "-o", "out.wasm"]);
    let output =
        tool.env("VIRTUAL_ENV", scratch.join("environment")).current_dir(scratch).output()?;
    if !output.status.success() {
        return Err(Error::other(cause(&String::from_utf8_lossy(&output.stderr))));
    }
    let mut component = fs::read(scratch.join("out.wasm"))?;
    let stamp = CustomSection { name: "foldhost:sources".into(), data: digest.as_bytes().into() };
    stamp.append_to_component(&mut component);
    Ok(component)
}

fn inside<'a>(folder: &Path, file: &'a Path) -> &'a Path {
    file.strip_prefix(folder).unwrap_or(file)
}

/// Any file counts but the fixtures, since a module can read one as it is imported.
fn digest(version: &str, folders: [&Path; 2]) -> Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    hasher.update(version.as_bytes());
    for folder in folders {
        let is_fixture =
            |file: &Path| [EVENTS, EXPECTED].iter().any(|it| file.to_string_lossy().ends_with(it));
        for file in files(folder).filter(|file| !is_fixture(file)) {
            hasher.update(inside(folder, &file).as_os_str().as_encoded_bytes());
            hasher.update(
                blake3::Hasher::new().update_reader(fs::File::open(file)?)?.finalize().as_bytes(),
            );
        }
    }
    Ok(hasher.finalize())
}

/// Leaves out the tool's own backtraces.
fn cause(messages: &str) -> String {
    match messages.split_once(ERROR_MARKS.0).and_then(|(_, rest)| rest.split_once(ERROR_MARKS.1)) {
        Some((exception, _)) => exception.trim_end().into(),
        None => {
            let before = messages.split("Stack backtrace:").next().unwrap_or_default();
            format!("{TOOL} failed: {}", before.trim_end())
        }
    }
}
