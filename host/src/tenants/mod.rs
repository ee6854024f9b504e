//! What a data folder knows beside each tenant's own files: who may use it, and what they have used.

mod members;
mod tokens;

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::RwLock;
use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, ToSql};
use serde::{Deserialize, Serialize};

pub use self::tokens::{NewToken, Scope, Token};
pub(crate) use self::tokens::{hash, new_secret};
use crate::database::{Database, Format, IfDamaged, Orderer, Turn};
use crate::files;
use crate::guest::Meter;
use crate::model::{Conflict, Error, Result, names};
use crate::store::{self, Store, tenant_folder};

static FORMAT: Format = Format {
    application_id: i32::from_be_bytes(*b"FHte"),
    steps: &[include_str!("format-1.sql"), include_str!("format-2.sql")],
    pragmas: "PRAGMA synchronous = FULL;",
    check: |_| Ok(()),
    if_damaged: IfDamaged::Fence(
        "It holds only tokens and usage. Remove it and make new tokens, or put in its place the all.db \
         of a backup that has been restored into another folder.",
    ),
};

/// Where tokens and usage are, in the data folder.
pub(crate) const FILE: &str = "tenants/all.db";

/// It is in the data folder once that has been up to date as a node of a cluster.
pub(crate) const JOINED: &str = "tenants/all.joined";

/// What a tenant has used. CPU and memory are metered only while a server runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Usage {
    /// The tenant.
    pub tenant: String,
    /// CPU time for its requests and folds, in all.
    pub cpu_ms: f64,
    /// Its guests' memory, times how long they ran.
    pub memory_byte_seconds: f64,
    /// The most memory that one of its projections has had.
    pub peak_memory_bytes: u64,
    /// How much of its two SQLite files is in use now.
    pub storage_bytes: u64,
    /// How many events it has written, deleted ones included.
    pub events: u64,
}

pub(crate) struct Tenants {
    data: PathBuf,
    database: Database,
    /// Written while readings are in neither their meters nor the totals.
    recording: RwLock<()>,
    /// None on one machine.
    pub orderer: Option<Arc<dyn Orderer>>,
}

pub(crate) fn no_such_tenant(name: &str) -> Error {
    Error::NotFound(format!(
        "there is no tenant {name:?}; `foldhost tenant create {name}` makes it"
    ))
}

fn forget(connection: &Connection, name: &str) -> Result<()> {
    connection.execute("DELETE FROM tokens WHERE tenant = ?", [name])?;
    Ok(connection.execute("DELETE FROM usage WHERE tenant = ?", [name]).map(drop)?)
}

/// Has `to` hold the same of those rows as `from`. The table has four columns.
fn copy_rows(
    from: &Connection,
    to: &Connection,
    table: &str,
    condition: &str,
    values: &[&dyn ToSql],
) -> Result<()> {
    to.execute(&format!("DELETE FROM {table} WHERE {condition}"), values)?;
    let mut rows = from.prepare(&format!("SELECT * FROM {table} WHERE {condition}"))?;
    for row in rows.query_map(values, |row| <(Value, Value, Value, Value)>::try_from(row))? {
        to.execute(&format!("REPLACE INTO {table} VALUES (?, ?, ?, ?)"), row?)?;
    }
    Ok(())
}

impl Tenants {
    pub fn open(data: &Path) -> Result<Self> {
        let data = std::path::absolute(data).map_err(|error| Error::file(data, error))?;
        // No tenant's name has a dot, and only the owner can look into this folder.
        let folder = data.join("tenants");
        files::create_folder(&folder)?;
        let database = Database::open(data.join(FILE), &FORMAT, &folder.join("all.lock"))?;
        Ok(Self { data, database, recording: RwLock::default(), orderer: None })
    }

    /// The tenant's folder, if there is such a tenant.
    pub fn existing(&self, name: &str) -> Result<PathBuf> {
        Some(tenant_folder(&self.data, name)?)
            .filter(|folder| folder.is_dir())
            .ok_or_else(|| no_such_tenant(name))
    }

    pub fn create(&self, name: &str) -> Result<()> {
        if tenant_folder(&self.data, name)?.exists() {
            return Err(Conflict::Tenant(name.into()).into());
        }
        // Tokens outlive a folder that was deleted by hand, and must not open its successor.
        self.forget(name)?;
        Store::open_tenant(&self.data, name).map(drop)
    }

    /// In a cluster, those of all nodes.
    pub fn names(&self) -> Result<Vec<String>> {
        if self.orderer.is_some() {
            Ok(self.members()?.into_keys().collect())
        } else {
            self.folders()
        }
    }

    /// The tenants whose files are here.
    pub fn folders(&self) -> Result<Vec<String>> {
        let folder = self.scratch();
        let entries = std::fs::read_dir(&folder).map_err(|error| Error::file(&folder, error))?;
        let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let mut names: Vec<_> = names.filter(|name| names::check_tenant(name).is_ok()).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Removes the tenant's tokens, and then its files.
    pub fn remove(&self, name: &str) -> Result<()> {
        let folder = self.existing(name)?;
        self.forget(name)?;
        files::remove_folder(&folder)
    }

    /// For a node that no longer keeps the tenant.
    pub fn remove_files(&self, name: &str) -> Result<()> {
        self.existing(name).map_or(Ok(()), |folder| files::remove_folder(&folder))
    }

    /// The file of tokens and usage as it is now, or the part of it that is about `only`.
    pub fn copy(&self, only: &[String]) -> Result<File> {
        if only.is_empty() {
            return self.database.copy();
        }
        let folder = tempfile::tempdir().map_err(|error| Error::file(&env::temp_dir(), error))?;
        let part = Self::open(folder.path())?;
        only.iter().try_for_each(|name| part.adopt(self, Some(name)))?;
        part.database.copy()
    }

    /// Clears away what a restore or a removal has left when it was killed. Neither may be under way.
    pub fn clear_leftovers(&self) {
        store::clear_stage(&self.scratch());
        for entry in fs::read_dir(self.scratch()).into_iter().flatten().flatten() {
            if entry.path().extension().is_some_and(|it| it == "removed") {
                _ = fs::remove_dir_all(entry.path());
            }
        }
    }

    pub fn joined_marker(&self) -> PathBuf {
        self.data.join(JOINED)
    }

    /// For files that are no tenant's.
    pub fn scratch(&self) -> PathBuf {
        self.data.join("tenants")
    }

    /// Takes over the tokens and usage that `other` has for a tenant, or with no name the admins' tokens.
    pub fn adopt(&self, other: &Self, name: Option<&str>) -> Result<()> {
        let source = other.database.connection()?;
        self.database.connection()?.write_in(Turn::Alone, |connection| {
            let copy = |table| copy_rows(&source, connection, table, "tenant IS ?", &[&name]);
            copy("tokens").and_then(|()| copy("usage"))
        })
    }

    fn forget(&self, name: &str) -> Result<()> {
        self.database.connection()?.write_in(Turn::Alone, |connection| forget(connection, name))
    }

    /// Moves what the meters show into the totals.
    pub fn record(&self, meters: &[(&str, &Meter)]) -> Result<()> {
        let _moving = self.recording.write();
        let read = |meter: &Meter| {
            [&meter.cpu_micros, &meter.byte_millis, &meter.peak_bytes].map(|it| it.swap(0, Relaxed))
        };
        let readings: Vec<_> =
            meters.iter().map(|&(name, meter)| (name, meter, read(meter))).collect();
        let used = || readings.iter().filter(|(.., reading)| *reading != [0; 3]);
        if used().next().is_none() {
            return Ok(());
        }
        let recorded = self.database.write(|connection| {
            let mut add = connection.prepare_cached(
                "INSERT INTO usage VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
                 SET cpu_micros = cpu_micros + ?2, byte_millis = byte_millis + ?3, peak_bytes = max(peak_bytes, ?4)",
            )?;
            used().try_for_each(|(name, _, [cpu, memory, peak])| Ok(add.execute((name, cpu, memory, peak)).map(drop)?))
        });
        for &(_, meter, [cpu, memory, peak]) in used().filter(|_| recorded.is_err()) {
            meter.cpu_micros.fetch_add(cpu, Relaxed);
            meter.byte_millis.fetch_add(memory, Relaxed);
            meter.peak_bytes.fetch_max(peak, Relaxed);
        }
        recorded
    }

    /// The totals, with what the meter has yet to record.
    pub fn usage(&self, name: &str, store: &Store, meter: &Meter) -> Result<Usage> {
        let _settled = self.recording.read();
        let sql = "SELECT cpu_micros, byte_millis, peak_bytes FROM usage WHERE tenant = ?";
        let row =
            self.database.connection()?.query_row(sql, [name], |row| row.try_into()).optional()?;
        let (cpu_micros, byte_millis, peak_bytes): (u64, f64, u64) = row.unwrap_or_default();
        let cpu_ms = (cpu_micros + meter.cpu_micros.load(Relaxed)) as f64 / 1e3;
        let memory_byte_seconds = (byte_millis + meter.byte_millis.load(Relaxed) as f64) / 1e3;
        let peak_memory_bytes = peak_bytes.max(meter.peak_bytes.load(Relaxed));
        let (storage_bytes, events) = (store.storage_bytes()?, store.moment()?.head.0);
        Ok(Usage {
            tenant: name.into(),
            cpu_ms,
            memory_byte_seconds,
            peak_memory_bytes,
            storage_bytes,
            events,
        })
    }
}
