//! New projects, and the SDKs that the binary carries for them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use include_dir::{Dir, DirEntry, include_dir};

use super::{EVENTS, EXPECTED, Language, SDK, is_litter};
use crate::model::{Error, Result};
use crate::package::WIT;

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/templates");
static RUST: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/rust");
static WIRE: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/wire");
static PYTHON: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/python");
static GO: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/go");
static C: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/carried/c");
const DECLARATIONS: &str = include_str!("../../carried/js/foldhost.d.ts");

/// Writes a project that builds and passes its test as it stands, with its own copy of the SDK. Returns
/// the file that holds its projection.
pub fn new_project(folder: &Path, language: Language) -> Result<PathBuf> {
    let is_taken = |entry: &fs::DirEntry| entry.file_name() != ".git";
    if fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| is_taken(&entry)) {
        return Err(Error::input("it is not empty; name a new folder").about(folder));
    }
    write_project(folder, language).map_err(|error| Error::file(folder, error))?;
    Ok(folder.join(match language {
        Language::Rust => "src/lib.rs",
        Language::Go => "main.go",
        _ => language.sign(),
    }))
}

fn write_project(folder: &Path, language: Language) -> io::Result<()> {
    let template = TEMPLATES.get_dir(language.name()).expect("each language has a template");
    unpack(template, folder)?;
    for name in [EVENTS, EXPECTED, "README.md"] {
        write(&folder.join(name), TEMPLATES.get_file(name).expect("a shared file").contents())?;
    }
    write(&folder.join(".gitignore"), b"/target/\n/foldhost-data/\nnode_modules/\n__pycache__/\n")?;
    if language == Language::Rust {
        // Where the SDK looks for them.
        for (path, text) in WIT {
            write(&folder.join("wit").join(path), text.as_bytes())?;
        }
    }
    write_sdk(&folder.join(SDK), language)
}

fn write_sdk(folder: &Path, language: Language) -> io::Result<()> {
    match language {
        Language::Rust => {
            unpack(&RUST, &folder.join("rust")).and(unpack(&WIRE, &folder.join("wire")))
        }
        Language::JavaScript | Language::TypeScript => {
            write(&folder.join("foldhost.d.ts"), DECLARATIONS.as_bytes())
        }
        Language::Python => unpack(&PYTHON, folder),
        Language::Go => unpack(&GO, folder),
        Language::C => unpack(&C, folder),
    }
}

/// The project's own copy of the SDK, or else the binary's, written into `scratch`.
pub(super) fn sdk(project: &Path, scratch: &Path, language: Language) -> io::Result<PathBuf> {
    let (own, lent) = (project.join(SDK), scratch.join(SDK));
    if own.is_dir() { Ok(own) } else { write_sdk(&lent, language).map(|()| lent) }
}

fn unpack(carried: &Dir<'_>, folder: &Path) -> io::Result<()> {
    for entry in carried.entries() {
        let name = entry.path().file_name().unwrap_or_default().to_string_lossy();
        // `cargo package` would leave out a folder that held a `Cargo.toml` under that name.
        let name = name.strip_suffix(".in").unwrap_or(&name);
        match entry {
            _ if is_litter(name) => {}
            DirEntry::Dir(inner) => unpack(inner, &folder.join(name))?,
            DirEntry::File(file) => write(&folder.join(name), file.contents())?,
        }
    }
    Ok(())
}

pub(super) fn write(file: &Path, contents: &[u8]) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(file, contents)
}
