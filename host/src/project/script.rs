//! A JavaScript or TypeScript project: one file, or whatever its own esbuild makes of it.

use std::io::Result;
use std::path::Path;
use std::process::Command;

use super::tools;

const ESBUILD: &str = "node_modules/.bin/esbuild";
/// The neutral platform refuses Node's own modules, which the sandbox lacks.
const OPTIONS: [&str; 7] = [
    "--bundle",
    "--format=esm",
    "--platform=neutral",
    "--main-fields=module,main",
    "--sourcemap=inline",
    "--sources-content=false",
    "--log-level=warning",
];

/// Returns the script with its file name.
pub(super) fn bundle(folder: &Path, entry: &'static str) -> Result<(&'static str, Vec<u8>)> {
    let esbuild = folder.join(ESBUILD);
    if !esbuild.exists() {
        return Ok((entry, std::fs::read(folder.join(entry))?));
    }
    let install = "it needs Node.js, and `npm install` in the project";
    let bundle = tools::run(Command::new(esbuild).arg(entry).args(OPTIONS), folder, install)?;
    Ok(("bundle.js", bundle.into()))
}
