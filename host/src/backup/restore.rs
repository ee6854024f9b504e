//! Restoring: the backup is unpacked and checked on the side, and only then takes anything's place.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use super::Backup;
use super::archive::{self, unreadable};
use crate::database;
use crate::files::{self, Lock};
use crate::model::{Conflict, Error, Result};
use crate::protocol;
use crate::store::{self, EVENTS_FILE, Store, tenant_folder};
use crate::tenants::{self, Tenants};

/// How to restore. End a literal with `..Restore::default()`, since it may gain fields.
#[derive(Clone, Debug, Default)]
pub struct Restore {
    /// The tenants to restore. If it is empty, all of the backup's are.
    pub only: Vec<String>,
    /// Replace tenants that have data.
    pub force: bool,
}

/// Puts a backup's tenants into a data folder that no server holds. Its other tenants stay as they are.
pub fn restore(data: impl AsRef<Path>, backup: impl Read, options: &Restore) -> Result<Backup> {
    let data = data.as_ref();
    let data = &std::path::absolute(data).map_err(|error| Error::file(data, error))?;
    files::create_folder(&data.join("tenants"))?;
    let (stage, lock) = store::stage(&data.join("tenants"));
    let _alone = (protocol::keep_servers_out(data)?, Lock::wait(&lock)?);
    let has_had_tokens = data.join(tenants::FILE).exists();
    if has_had_tokens && Tenants::open(data)?.file().place()?.is_some() {
        return Err(database::not_alone());
    }
    _ = fs::remove_dir_all(&stage);
    let restored = unpack(backup, &stage, data, options)
        .and_then(|names| put_in_place(names, &stage, data, has_had_tokens, options));
    _ = fs::remove_dir_all(&stage);
    restored
}

/// Whether the tenant has data that a restore may replace. It is an error if it has any that one may not.
fn is_replaced(data: &Path, name: &str, options: &Restore) -> Result<bool> {
    let folder = tenant_folder(data, name)?;
    if folder.is_symlink() {
        return Err(Error::input(
            "this is a link; restore into another folder, and move the tenant",
        )
        .about(&folder));
    }
    if database::is_in_use(&folder.join(EVENTS_FILE)) {
        return Err(Error::Input(format!("another program has the tenant {name:?} open")));
    }
    let is_empty = || Store::open_tenant(data, name)?.is_empty();
    match folder.exists() && !is_empty().unwrap_or(false) {
        true if !options.force => Err(Conflict::Occupied(name.into()).into()),
        has_data => Ok(has_data),
    }
}

fn unpack(backup: impl Read, stage: &Path, data: &Path, options: &Restore) -> Result<Vec<String>> {
    let mut names = Vec::<String>::new();
    archive::read(backup, |part, content| {
        if let Some(name) = part.tenant() {
            if !(options.only.is_empty() || options.only.iter().any(|it| it == name)) {
                return Ok(());
            }
            is_replaced(data, name, options)?;
            names.push(name.into());
        }
        write_new(&stage.join(part.path()), content)
    })?;
    if let Some(missing) = options.only.iter().find(|name| !names.contains(name)) {
        return Err(Error::NotFound(format!("the backup has no tenant {missing:?}")));
    }
    // Opening a file that foldhost has not closed checks it whole, and brings it to the present format.
    // A node's backup becomes one machine's.
    names
        .iter()
        .try_for_each(|name| Store::open_tenant(stage, name)?.log_file().set_place(None))?;
    Ok(names)
}

/// Not `io::copy`, which cannot tell a bad backup from a full disk.
fn write_new(path: &Path, content: &mut dyn Read) -> Result<()> {
    let (folder, failed) = (path.parent().unwrap_or(path), |error| Error::file(path, error));
    files::create_folder(folder)?;
    let mut file = File::create_new(path).map_err(failed)?;
    let mut content = BufReader::with_capacity(1 << 20, content);
    while let bytes @ [_, ..] = content.fill_buf().map_err(unreadable)? {
        let written = file.write_all(bytes).map(|()| bytes.len());
        content.consume(written.map_err(failed)?);
    }
    file.sync_all().map_err(failed).and_then(|()| files::sync_folder(folder))
}

/// Where the backup's tokens can have been revoked, the present ones stay.
fn put_in_place(
    names: Vec<String>,
    stage: &Path,
    data: &Path,
    has_had_tokens: bool,
    options: &Restore,
) -> Result<Backup> {
    let backed_up = Tenants::open(stage)?;
    backed_up.tokens()?;
    let tenants = Tenants::open(data)?;
    let present = tenants.tokens()?;
    for name in &names {
        let (folder, has_data) = (tenant_folder(data, name)?, is_replaced(data, name, options)?);
        let identity = |data| Store::open_tenant(data, name)?.identity();
        let is_known = has_data
            || present.iter().any(|token| token.tenant.as_ref() == Some(name))
            || (folder.exists() && identity(data)? == identity(stage)?);
        if !(has_had_tokens && is_known) {
            tenants.adopt(&backed_up, Some(name))?;
        }
        if folder.exists() {
            files::remove_folder(&folder)?;
        }
        files::rename(&tenant_folder(stage, name)?, &folder)?;
    }
    if options.only.is_empty() && !has_had_tokens {
        tenants.adopt(&backed_up, None)?;
    }
    Ok(Backup { tenants: names })
}
