//! Builds a Go project into a core module.

use std::io::Result;
use std::path::Path;
use std::process::Command;

use super::tools;

const INSTALL: &str = "install Go 1.26 or later: `conda install -c conda-forge go`, `brew install go`, \
                       or see https://go.dev/doc/install";

pub(super) fn build(folder: &Path, scratch: &Path) -> Result<Vec<u8>> {
    let (mut go, module) = (Command::new("go"), scratch.join("module.wasm"));
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    // The same sources give the same bytes, so that deploying them again does nothing.
    go.args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false"]);
    go.args(["-ldflags=-s -w", "-o"]).arg(&module);
    tools::run(&mut go, folder, INSTALL)?;
    std::fs::read(module)
}
