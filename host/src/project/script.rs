//! A JavaScript or TypeScript project: one file, or whatever its own esbuild makes of it.

use std::io::{Error, Result};
use std::path::Path;
use std::process::Command;

use super::tools;
use crate::package;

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
    // As npm looks, since a workspace keeps its packages further up.
    let Some(esbuild) = folder.ancestors().map(|it| it.join(ESBUILD)).find(|it| it.exists()) else {
        let script = std::fs::read(folder.join(entry))?;
        package::check_syntax(entry, &script).map_err(Error::other)?;
        return Ok((entry, script));
    };
    let install = "it needs Node.js, and `npm install` in the project";
    let bundle = tools::run(Command::new(esbuild).arg(entry).args(OPTIONS), folder, install)?;
    Ok(("bundle.js", bundle.into()))
}
