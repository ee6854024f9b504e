//! Builds the examples that the demo carries inside the binary, and that the benchmark runs.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

#[path = "src/project.rs"]
mod project;

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for example in ["cart", "billing", "statements", "revenue", "bank"] {
        let folder = Path::new("../examples").join(example);
        fs::copy(project::build_project(&folder)?, out.join(example).with_extension("wasm"))?;
        println!("cargo::rerun-if-changed={}", folder.display());
    }
    println!("cargo::rerun-if-changed=../guest-sdk");
    println!("cargo::rerun-if-changed=../wit");
    Ok(())
}
