//! Builds a C project into a core module.

use std::io::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use super::{Language, start, tools};

const INSTALL: &str = "on Debian or Ubuntu, `apt install clang lld wasi-libc libclang-rt-dev-wasm32`; \
                       elsewhere, unpack wasi-sdk and set WASI_SDK_PATH";
const OPTIONS: [&str; 13] = [
    "-mexec-model=reactor",
    "-std=c17",
    "-O2",
    "-Wall",
    "-Wextra",
    "-Wno-unused-parameter",
    // Older compilers let a fold take the wrong struct.
    "-Werror=incompatible-pointer-types",
    "-Werror=implicit-function-declaration",
    "-Werror=int-conversion",
    // The SDK makes faults of these, which would otherwise be wrong results.
    "-fsanitize=signed-integer-overflow,integer-divide-by-zero,array-bounds,null",
    "-fno-sanitize-recover=all",
    "-fsanitize-undefined-strip-path-components=-1",
    // A stack that overflows then leaves the memory, and writes over nothing.
    "-Wl,--stack-first,-z,stack-size=1048576,--strip-debug",
];

pub(super) fn build(folder: &Path, scratch: &Path) -> Result<Vec<u8>> {
    let (sdk, module) = (start::sdk(folder, scratch, Language::C)?, scratch.join("module.wasm"));
    let mut clang = clang(scratch)?;
    // Paths of this build would make each one another module.
    clang.arg(format!("-ffile-prefix-map={}=sdk", sdk.display()));
    clang.args(OPTIONS).arg("-I").arg(&sdk).arg("-o").arg(&module);
    clang.args(sources(folder, Path::new("."))?).args(sources(&sdk, &sdk)?);
    tools::run(&mut clang, folder, INSTALL)?;
    fs::read(module)
}

/// The C files of `folder` in order, as seen under `as_folder`.
fn sources(folder: &Path, as_folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        if name.to_str().is_some_and(|name| name.ends_with(".c") && !name.starts_with('.')) {
            files.push(as_folder.join(name));
        }
    }
    files.sort();
    Ok(files)
}

/// The first clang that can link for Wasm. Debian has that in four packages, and numbers the command.
fn clang(scratch: &Path) -> Result<Command> {
    let of_sdk = env::var_os("WASI_SDK_PATH").map(|sdk| Path::new(&sdk).join("bin/clang"));
    let numbered = (14..=30).rev().map(|number| format!("clang-{number}"));
    let on_path = ["clang".into()].into_iter().chain(numbered).map(|it| (it.into(), "wasm32-wasi"));
    let command = |(program, target): &(PathBuf, &str)| {
        let mut command = Command::new(program);
        command.arg(format!("--target={target}"));
        command
    };
    fs::write(
        scratch.join("trial.c"),
        "#include <stdio.h>\nint main(void) { return puts(\"\"); }",
    )?;
    let works = |clang: &_| {
        let mut trial = command(clang);
        trial.arg("trial.c").current_dir(scratch).stdout(Stdio::null()).stderr(Stdio::null());
        trial.status().is_ok_and(|status| status.success())
    };
    let found = of_sdk.map(|it| (it, "wasm32-wasip1")).into_iter().chain(on_path).find(works);
    found.as_ref().map(command).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("clang for Wasm is not installed; {INSTALL}"))
    })
}
