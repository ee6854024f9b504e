//! Users' projects: starting one, and building it with its language's own tools, outside any sandbox.

mod c;
mod cargo;
mod go;
mod python;
mod script;
mod start;
mod tools;

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use walkdir::{DirEntry, WalkDir};

pub use self::start::new_project;
use crate::model::{Error, Limit, Limits, Result};
use crate::package;

pub(crate) const EVENTS: &str = "events.ndjson";
pub(crate) const EXPECTED: &str = "expected.ndjson";
/// Where a project has its copy of the SDK.
const SDK: &str = "sdk";
const TARGET: &str = "target";
const COMPONENT: &str = "projection.wasm";

/// A language that has an SDK.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Language {
    Rust,
    JavaScript,
    TypeScript,
    Python,
    Go,
    C,
}

impl Language {
    /// Every one.
    pub const ALL: [Self; 6] =
        [Self::Rust, Self::TypeScript, Self::JavaScript, Self::Python, Self::Go, Self::C];

    /// As `--lang` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::JavaScript => "js",
            Self::TypeScript => "ts",
            Self::Python => "python",
            Self::Go => "go",
            Self::C => "c",
        }
    }

    /// The file that makes a folder a project in this language.
    fn sign(self) -> &'static str {
        match self {
            Self::Rust => "Cargo.toml",
            Self::JavaScript => "projection.js",
            Self::TypeScript => "projection.ts",
            Self::Python => "projection.py",
            Self::Go => "go.mod",
            Self::C => "projection.c",
        }
    }

    fn of(folder: &Path) -> io::Result<Self> {
        if !folder.metadata()?.is_dir() {
            let advice =
                "it is a file, and not a project's folder; `deploy` and `test` take it as it is";
            return Err(io::Error::new(ErrorKind::InvalidInput, advice));
        }
        Self::ALL.into_iter().find(|it| folder.join(it.sign()).is_file()).ok_or_else(|| {
            let signs = Self::ALL.map(Self::sign).join(", ");
            let message =
                format!("it is no project, since it has no {signs}; `foldhost new` starts one");
            io::Error::new(ErrorKind::InvalidInput, message)
        })
    }
}

impl FromStr for Language {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name).ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Error::Input(format!("no language is called {name:?}; there are {names}"))
        })
    }
}

/// Builds the project in `folder` and returns the path of its component.
///
/// It runs the language's compiler, and so whatever the project has that run, outside any sandbox. The
/// compiler's messages go to standard error.
pub fn build_project(folder: &Path) -> io::Result<PathBuf> {
    let (language, folder) = (Language::of(folder)?, folder.canonicalize()?);
    if language == Language::Rust {
        return cargo::build(&folder);
    }
    let target = folder.join(TARGET);
    let component = target.join(COMPONENT);
    // Of its own, so that builds side by side cannot mix.
    let scratch = fs::create_dir_all(&target).and_then(|()| tempfile::tempdir_in(&target))?;
    let scratch = scratch.path();
    let (file_name, bytes) = match language {
        Language::Python => (COMPONENT, python::build(&folder, scratch, &component)?),
        Language::Go => (COMPONENT, go::build(&folder, scratch)?),
        Language::C => (COMPONENT, c::build(&folder, scratch)?),
        _ => script::bundle(&folder, language.sign())?,
    };
    let bytes = package::component(file_name, &bytes).map_err(io::Error::other)?;
    let whole = scratch.join(COMPONENT);
    fs::write(&whole, bytes)?;
    fs::rename(whole, &component)?;
    Ok(component)
}

/// The component of a project, which it builds, or of a file.
pub(crate) fn component(source: &Path, limits: &Limits) -> Result<Vec<u8>> {
    let read = || {
        let file = if source.is_dir() { build_project(source)? } else { source.into() };
        let check =
            |bytes| limits.check(Limit::ModuleBytes, bytes, "the module").map_err(io::Error::other);
        check(file.metadata()?.len() as usize)?;
        // A pipe tells no length.
        let mut start = io::Read::take(fs::File::open(file)?, limits[Limit::ModuleBytes] + 1);
        let mut bytes = Vec::new();
        check(io::Read::read_to_end(&mut start, &mut bytes)?).map(|()| bytes)
    };
    let bytes = read().map_err(|error| Error::input(error).about(source))?;
    let file_name = source.file_name().unwrap_or_default().to_string_lossy();
    let component = package::component(&file_name, &bytes).map_err(|error| error.about(source))?;
    Ok(component.into_owned())
}

/// The files of a project in name order, less those that tools make. A file gives itself.
pub(crate) fn files(source: &Path) -> impl Iterator<Item = PathBuf> {
    let is_own = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_made = || {
            [TARGET, "foldhost-data"].contains(&&*name) || entry.path().join("pyvenv.cfg").exists()
        };
        entry.depth() == 0 || !(is_litter(&name) || (entry.depth() == 1 && is_made()))
    };
    let entries = WalkDir::new(source).follow_links(true).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(is_own).flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path)
}

fn is_litter(name: &str) -> bool {
    name.starts_with('.') || matches!(name, "node_modules" | "__pycache__")
}
