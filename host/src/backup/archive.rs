//! A backup's format: a gzipped tar file, which unpacks into a data folder.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

use crate::model::{Error, Result, clipped, names};
use crate::store::EVENTS_FILE;
use crate::tenants;

/// The first entry, which holds the format's version.
const LABEL: &str = "foldhost-backup";
const VERSION: &str = "1\n";

pub(super) enum Part {
    Log(String),
    /// The last, so that a file without it is known to have been cut short.
    Tokens,
}

impl Part {
    /// Where it is, in the archive and in a data folder.
    pub fn path(&self) -> PathBuf {
        match self {
            Self::Log(tenant) => ["tenants", tenant, EVENTS_FILE].iter().collect(),
            Self::Tokens => tenants::FILE.into(),
        }
    }

    pub fn tenant(&self) -> Option<&str> {
        if let Self::Log(tenant) = self { Some(tenant) } else { None }
    }

    fn at(path: &str) -> Option<Self> {
        match path.split('/').collect::<Vec<_>>()[..] {
            ["tenants", tenant, EVENTS_FILE] => {
                names::check_tenant(tenant).ok().map(|()| Self::Log(tenant.into()))
            }
            _ => (path == tenants::FILE).then_some(Self::Tokens),
        }
    }
}

pub(super) struct Writer<'a>(tar::Builder<GzEncoder<&'a mut dyn Write>>);

fn unwritten(error: io::Error) -> Error {
    Error::Storage(format!("cannot write the backup: {error}"))
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut dyn Write) -> Result<Self> {
        let mut writer = Self(tar::Builder::new(GzEncoder::new(out, Compression::fast())));
        writer.append(LABEL.into(), VERSION.len() as u64, VERSION.as_bytes()).map(|()| writer)
    }

    pub fn add(&mut self, part: &Part, mut file: File) -> Result<()> {
        let bytes = file.rewind().and_then(|()| file.metadata()).map_err(unwritten)?.len();
        self.append(part.path(), bytes, io::BufReader::with_capacity(1 << 20, file))
    }

    fn append(&mut self, path: PathBuf, bytes: u64, content: impl Read) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes);
        header.set_mode(0o600);
        header.set_mtime(jiff::Timestamp::now().as_second().cast_unsigned());
        self.0.append_data(&mut header, path, content).map_err(unwritten)
    }

    pub fn finish(self) -> Result<()> {
        self.0.into_inner().and_then(GzEncoder::finish).and_then(Write::flush).map_err(unwritten)
    }
}

pub(super) fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::Input(format!("the backup is damaged or cut short: {cause}"))
}

/// The version, if the archive starts as a backup does.
fn version(entries: &mut tar::Entries<'_, impl Read>) -> Option<String> {
    let label = entries.next()?.ok().filter(|entry| *entry.path_bytes() == *LABEL.as_bytes())?;
    io::read_to_string(label.take(16)).ok()
}

pub(super) fn is_one(file: File) -> bool {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(file));
    archive.entries().is_ok_and(|mut entries| version(&mut entries).is_some())
}

/// Calls `each` with every part. What it was given is sound only once this has succeeded.
pub(super) fn read(
    input: impl Read,
    mut each: impl FnMut(&Part, &mut dyn Read) -> Result<()>,
) -> Result<()> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(input));
    let mut entries = archive.entries().map_err(unreadable)?;
    match version(&mut entries).as_deref() {
        Some(VERSION) => {}
        Some(_) => return Err(Error::input("a newer foldhost made this backup; upgrade foldhost")),
        None => return Err(Error::input("this is not a file that `foldhost backup` has made")),
    }
    let mut is_whole = false;
    for entry in entries {
        let mut entry = entry.map_err(unreadable)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let stray = || unreadable(format_args!("it holds {:?}", clipped(&path, 200)));
        let part = Part::at(&path).filter(|_| entry.size() > 0).ok_or_else(stray)?;
        each(&part, &mut entry)?;
        is_whole = matches!(part, Part::Tokens);
    }
    // The checksum comes at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(unreadable)?;
    is_whole.then_some(()).ok_or_else(|| unreadable("its last part is missing"))
}
