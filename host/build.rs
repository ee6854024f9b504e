//! `include_dir!` has Cargo watch the files that it found. This has it notice new ones too.

fn main() {
    println!("cargo::rerun-if-changed=carried");
    println!("cargo::rerun-if-changed=console");
}
