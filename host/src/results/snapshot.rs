//! Reads a build as it was at one commit.

use std::ops::ControlFlow;

use rusqlite::Connection;
use serde::Serialize;

use super::links::Links;
use super::select::{After, Select, select};
use super::{Build, fields, stored_printed};
use crate::model::{Field, Json, Query, Result};

/// A key and its state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, serde::Deserialize, utoipa::ToSchema)]
#[non_exhaustive]
pub struct Entry {
    /// The key.
    pub key: String,
    /// The fold of the key's events.
    pub state: Json,
}

pub(crate) struct Snapshot<'a> {
    pub(super) connection: &'a Connection,
    pub build: Build,
}

impl Snapshot<'_> {
    pub fn state(&self, key: &str) -> Result<Option<Json>> {
        Ok(self.build.tables().state(self.connection, key)?.flatten().map(Json::stored))
    }

    pub fn entries(
        &self,
        query: &Query,
        after: Option<After<'_>>,
        mut each: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> Result<()> {
        let fields = self.build.fields()?;
        let Select { sql, values } =
            select(self.connection, &self.build.tables().states, &fields, query, after)?;
        let mut statement = self.connection.prepare_cached(&sql)?;
        for row in statement.query_map(rusqlite::params_from_iter(values), |row| row.try_into())? {
            let (key, state): (String, String) = row?;
            if each(Entry { key, state: Json::stored(state) }).is_break() {
                break;
            }
        }
        Ok(())
    }

    /// A field of a state, as it is sorted by.
    pub fn field(&self, state: &Json, field: &Field) -> Result<Option<Json>> {
        let sql = format!("SELECT nullif(? -> {}, 'null')", fields::path(field));
        let json: Option<String> =
            self.connection.query_row(&sql, [state.as_str()], |row| row.get(0))?;
        Ok(json.map(Json::stored))
    }

    pub fn keys(&self) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM {}", self.build.tables().states);
        Ok(self.connection.query_row(&sql, [], |row| row.get(0))?)
    }

    pub fn links(&self) -> Links<'_> {
        Links { connection: self.connection, build: self.build.id }
    }

    pub fn printed(&self) -> Result<String> {
        stored_printed(self.connection, &self.build)
    }
}
