//! Runs a language's own tools.

use std::io::{Error, ErrorKind, Result};
use std::path::Path;
use std::process::{Command, Stdio};

/// Returns what the tool printed. Its messages go to standard error. `install` says how to get it.
pub fn run(command: &mut Command, folder: &Path, install: &str) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.current_dir(folder).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            Error::new(ErrorKind::NotFound, format!("{program} is not installed; {install}"))
        }
        _ => Error::other(format!("cannot run {program}: {error}")),
    })?;
    if !output.status.success() {
        return Err(Error::other(format!("{program} failed; its messages are above")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
