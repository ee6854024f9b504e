//! What the results file records about a build.

use rusqlite::{Connection, Params};
use serde::{Deserialize, Serialize};

use super::tables::Tables;
use crate::model::{Error, Fault, Fields, Position, Result};

/// One folding of one version of a projection.
#[derive(Clone, Debug)]
pub(crate) struct Build {
    pub id: u64,
    pub name: String,
    pub version: u64,
    pub module: String,
    /// As JSON, like `origins`: only some reads need them.
    pub(super) fields: String,
    pub(super) origins: String,
    pub serving: bool,
    /// The states are the fold of the log up to here.
    pub position: Position,
    /// How many events up to `position` were skipped.
    pub skipped: usize,
    /// How many of the log's deletions it has been repaired for.
    pub deletions: u64,
    /// How often a repair has changed its links.
    pub relinks: u64,
    pub halt: Option<Halt>,
}

/// A fault, and what it was met with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Halt {
    pub fault: Fault,
    /// How far the fold was to go.
    pub head: Position,
    pub limits: Vec<u64>,
    /// Later events may get the fold past it.
    pub is_curable: bool,
    /// The log's epoch, if a change to other projections or streams may get the fold past it.
    pub epoch: Option<u64>,
}

/// A build whose links or results another has read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub name: String,
    pub build: u64,
    /// None if its results are read, since every change to those is followed.
    pub relinks: Option<u64>,
}

impl Build {
    pub fn fault(&self) -> Option<&Fault> {
        self.halt.as_ref().map(|halt| &halt.fault)
    }

    pub fn is_blank(&self) -> bool {
        self.position.0 == 0
    }

    pub fn origins(&self) -> Result<Vec<Origin>> {
        serde_json::from_str(&self.origins).map_err(Error::damaged)
    }

    pub fn as_origin(&self, of_results: bool) -> Origin {
        let relinks = (!of_results).then_some(self.relinks);
        Origin { name: self.name.clone(), build: self.id, relinks }
    }

    pub(super) fn fields(&self) -> Result<Fields> {
        serde_json::from_str(&self.fields).map_err(Error::damaged)
    }

    pub(super) fn tables(&self) -> Tables {
        Tables::of_build(self.id)
    }

    /// The tables that folds read and write.
    pub(super) fn folded_tables(&self) -> Result<Tables> {
        Ok(self.fields()?.shows.map_or_else(|| self.tables(), |_| Tables::wholes_of_build(self.id)))
    }

    pub(super) fn select(
        connection: &Connection,
        condition: &str,
        params: impl Params,
    ) -> Result<Vec<Self>> {
        let mut statement = connection.prepare_cached(&format!(
            "SELECT id, name, version, module, serving, position, skipped, halt, fields, origins, deletions, relinks
             FROM _builds WHERE {condition}"
        ))?;
        let rows = statement.query_and_then(params, |row| {
            let halt: Option<String> = row.get(7)?;
            Ok(Self {
                id: row.get(0)?,
                name: row.get(1)?,
                version: row.get(2)?,
                module: row.get(3)?,
                serving: row.get(4)?,
                position: Position(row.get(5)?),
                skipped: row.get(6)?,
                halt: halt
                    .map(|json| serde_json::from_str(&json))
                    .transpose()
                    .map_err(Error::damaged)?,
                fields: row.get(8)?,
                origins: row.get(9)?,
                deletions: row.get(10)?,
                relinks: row.get(11)?,
            })
        })?;
        rows.collect()
    }

    pub(super) fn serving(connection: &Connection, name: &str) -> Result<Option<Self>> {
        Ok(Self::select(connection, "name = ? AND serving", [name])?.pop())
    }
}
