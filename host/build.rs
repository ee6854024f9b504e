//! Builds the examples that the demo carries inside the binary, and that the benchmark runs.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

#[path = "src/project/cargo.rs"]
mod cargo;
#[path = "src/project/tools.rs"]
mod tools;

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for example in ["cart", "billing", "statements", "revenue", "bank"] {
        let folder = Path::new("../examples").join(example);
        fs::copy(cargo::build(&folder)?, out.join(example).with_extension("wasm"))?;
        println!("cargo::rerun-if-changed={}", folder.display());
    }
    // The binary also carries the SDKs.
    println!("cargo::rerun-if-changed=../guest-sdk");
    println!("cargo::rerun-if-changed=../wit");
    Ok(())
}
