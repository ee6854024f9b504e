//! Folders and lock files.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::model::{Error, Result};

/// Creates a folder and its parents for the owner alone, so that they survive a power cut.
pub(crate) fn create_folder(path: &Path) -> Result<()> {
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    let created = DirBuilder::new().mode(0o700).recursive(true).create(path);
    created.map_err(|error| Error::file(path, error))?;
    path.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

/// Makes the names in a folder survive a power cut.
pub(crate) fn sync_folder(path: &Path) -> Result<()> {
    File::open(path).and_then(|folder| folder.sync_all()).map_err(|error| Error::file(path, error))
}

/// Renames within one file system, for good. The paths are absolute.
pub(crate) fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).map_err(|error| Error::file(from, error))?;
    sync_folder(to.parent().unwrap_or(to))
}

/// Moves the folder aside first, so that a crash leaves no half of it.
pub(crate) fn remove_folder(path: &Path) -> Result<()> {
    let bin = path.with_extension("removed");
    _ = fs::remove_dir_all(&bin);
    rename(path, &bin)?;
    fs::remove_dir_all(&bin).map_err(|error| Error::file(&bin, error))
}

/// Replaces a file with one that only the owner can read.
pub(crate) fn write_private(path: &Path, line: &str) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        writeln!(file, "{line}")?;
        Ok::<_, std::io::Error>(file.persist(path)?)
    };
    write().map(drop).map_err(|error| Error::file(path, error))
}

/// Excludes other threads and processes until it is dropped or its process dies.
pub(crate) struct Lock {
    file: File,
}

impl Lock {
    pub fn wait(path: &Path) -> Result<Self> {
        let file = Self::open(path)?;
        file.lock().map_err(|error| Error::file(path, error))?;
        Ok(Self { file })
    }

    pub fn if_free(path: &Path) -> Result<Option<Self>> {
        Self::attempt(path, File::try_lock)
    }

    /// Two who ask at once do not take each other for a holder.
    pub fn is_held(path: &Path) -> Result<bool> {
        Ok(Self::attempt(path, File::try_lock_shared)?.is_none())
    }

    fn attempt(path: &Path, lock: fn(&File) -> Result<(), TryLockError>) -> Result<Option<Self>> {
        let file = Self::open(path)?;
        match lock(&file) {
            Ok(()) => Ok(Some(Self { file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::file(path, error)),
        }
    }

    fn open(path: &Path) -> Result<File> {
        File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .map_err(|error| Error::file(path, error))
    }
}

impl Drop for Lock {
    /// Closing is not enough while a child that another thread is starting shares the descriptor.
    fn drop(&mut self) {
        _ = self.file.unlock();
    }
}
