//! Builds a Rust project into a component.

use std::io::{Error, Result};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::tools;

const TARGET: &str = "wasm32-wasip2";

/// A profile of its own leaves the project's `release` alone. Overflow checks make a sum that does not
/// fit a fault, where it would otherwise be a wrong result.
const PROFILE: [&str; 5] =
    ["inherits='release'", "opt-level=3", "lto=true", "codegen-units=1", "overflow-checks=true"];

/// Every call in the sandbox checks the stack and the clock, so inlining pays more than it does natively.
const RUSTFLAGS: &str = "['-Cllvm-args=-inline-threshold=1000']";

/// Returns the path of the component. The Wasm target is added through `rustup` if it is missing.
pub fn build(folder: &Path) -> Result<PathBuf> {
    let manifest = folder.join("Cargo.toml").canonicalize()?;
    add_target(folder)?;
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--lib", "--target", TARGET, "--profile", "foldhost"]);
    cargo.arg("--message-format=json-render-diagnostics").arg("--manifest-path").arg(&manifest);
    for setting in PROFILE {
        cargo.arg(format!("--config=profile.foldhost.{setting}"));
    }
    cargo.arg(format!("--config=target.{TARGET}.rustflags={RUSTFLAGS}"));
    let messages = run(&mut cargo, folder)?;
    let artifacts =
        messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    artifacts
        .filter(|artifact| {
            let path = artifact["manifest_path"].as_str().map(Path::new);
            path.and_then(|path| path.canonicalize().ok()).as_ref() == Some(&manifest)
        })
        .flat_map(|artifact| artifact["filenames"].as_array().cloned().unwrap_or_default())
        .filter_map(|file| file.as_str().map(PathBuf::from))
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .ok_or_else(|| {
            Error::other("it made no .wasm file; its Cargo.toml needs `crate-type = [\"cdylib\"]` under [lib]")
        })
}

fn add_target(folder: &Path) -> Result<()> {
    let libraries =
        run(Command::new("rustc").args(["--print", "target-libdir", "--target", TARGET]), folder)?;
    if !Path::new(libraries.trim()).is_dir() {
        run(Command::new("rustup").args(["target", "add", TARGET]), folder)?;
    }
    Ok(())
}

fn run(command: &mut Command, folder: &Path) -> Result<String> {
    // What cargo sets for a build script is meant for the host's compiler, not the guest's.
    for variable in ["CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"] {
        command.env_remove(variable);
    }
    tools::run(command, folder, "install Rust as https://rustup.rs shows")
}
