//! Backups: every tenant's log, and the tokens, in one file. Results are left out, and are folded again.

mod archive;
mod restore;

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use serde::Serialize;

use self::archive::Part;
pub use self::restore::{Restore, restore};
use crate::files;
use crate::model::{Error, Result};
use crate::tenants::Tenants;

/// What a backup holds, or what has been restored from one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Backup {
    /// The tenants' names.
    pub tenants: Vec<String>,
}

/// Writes a backup of `only`, or of all tenants if that is empty. `copy_log` gives one moment of a tenant's log.
pub(crate) fn write(
    tenants: &Tenants,
    only: &[String],
    mut copy_log: impl FnMut(&str) -> Result<File>,
    out: &mut dyn Write,
) -> Result<()> {
    only.iter().try_for_each(|name| tenants.existing(name).map(drop))?;
    let mut names = tenants.folders()?;
    names.retain(|name| only.is_empty() || only.contains(name));
    if names.is_empty() {
        return Err(Error::NotFound(
            "this data folder has nothing to back up; --data names another".into(),
        ));
    }
    let mut archive = archive::Writer::new(out)?;
    for name in names {
        match copy_log(&name) {
            // It has been removed meanwhile.
            Err(_) if only.is_empty() && !tenants.folders()?.contains(&name) => {}
            log => archive.add(&Part::Log(name), log?)?,
        }
    }
    archive.add(&Part::Tokens, tenants.copy(only)?)?;
    archive.finish()
}

/// Has `write` fill a file that takes the place of `path` only once it has been read back and is on disk.
pub(crate) fn save(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<Backup> {
    let failed = |error: io::Error| Error::file(path, error);
    let is_free = match path.metadata() {
        Ok(file) => {
            file.is_file() && (file.len() == 0 || File::open(path).is_ok_and(archive::is_one))
        }
        Err(_) => true,
    };
    if !is_free {
        return Err(Error::input("this is not a backup, so it is not replaced").about(path));
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(failed)?;
    let folder = target.parent().unwrap_or(&target);
    let mut file = tempfile::Builder::new()
        .prefix(".foldhost-backup-")
        .tempfile_in(folder)
        .map_err(|error| Error::file(folder, folder.metadata().err().unwrap_or(error)))?;
    write(&mut file)?;
    file.as_file().sync_all().and_then(|()| file.rewind()).map_err(failed)?;
    let mut tenants = Vec::new();
    archive::read(&mut file, |part, _| {
        tenants.extend(part.tenant().map(String::from));
        Ok(())
    })?;
    file.persist(&target).map_err(|error| failed(error.error))?;
    files::sync_folder(folder).map(|()| Backup { tenants })
}
