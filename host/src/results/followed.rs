//! For followers: a build's keys in the order of their last change, removed ones included.
//!
//! A follower needs only its place in that order, and gets each key's latest state however slow it is.
//! The table is made for a build's first follower, so that a build without any pays nothing.

use rusqlite::Connection;

use super::select::{self, Select};
use super::{Build, Results, Snapshot};
use crate::model::{Json, Query, Result};

/// A key that has changed.
pub(crate) struct Changed {
    pub place: u64,
    pub key: String,
    /// None if it has been removed, or does not match.
    pub state: Option<Json>,
}

/// Which order the places are in, and its last place.
pub(crate) struct Order {
    pub token: u64,
    pub last: u64,
}

fn give_new_token(connection: &Connection, build: &Build) -> Result<()> {
    let sql = "UPDATE _builds SET followed = 1 + abs(random() % 9007199254740991) WHERE id = ?";
    Ok(connection.execute(sql, [build.id]).map(|_| ())?)
}

fn order(connection: &Connection, build: &Build) -> Result<Option<Order>> {
    let (token, last): (Option<u64>, u64) = connection
        .prepare_cached(
            "SELECT followed, coalesce((SELECT seq FROM sqlite_sequence WHERE name = '_followed_' || id), 0)
             FROM _builds WHERE id = ?",
        )?
        .query_row([build.id], |row| row.try_into())?;
    Ok(token.map(|token| Order { token, last }))
}

/// Forgets the removed keys. Followers who may have missed them start again.
pub(super) fn forget_removed(connection: &Connection, build: &Build) -> Result<()> {
    let (id, states) = (build.id, build.tables().states);
    let sql = format!("DELETE FROM _followed_{id} WHERE key NOT IN (SELECT key FROM {states})");
    if order(connection, build)?.is_some() && connection.execute(&sql, [])? > 0 {
        give_new_token(connection, build)?;
    }
    Ok(())
}

pub(super) fn drop(connection: &Connection, build: &Build) -> Result<()> {
    Ok(connection.execute_batch(&format!("DROP TABLE IF EXISTS _followed_{}", build.id))?)
}

impl Results {
    /// Has the serving build keep its order of changes, if it does not yet.
    pub fn start_following(&self, name: &str) -> Result<()> {
        self.database.write(|connection| {
            let Some(build) = Build::serving(connection, name)? else { return Ok(()) };
            if order(connection, &build)?.is_some() {
                return Ok(());
            }
            let (id, states) = (build.id, build.tables().states);
            connection.execute_batch(&format!(
                "CREATE TABLE _followed_{id} (place INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE);
                 INSERT INTO _followed_{id} (key) SELECT key FROM {states} ORDER BY key;"
            ))?;
            build.tables().on_change(connection, &format!("_followed_{id}"), |key| {
                format!(
                    "DELETE FROM _followed_{id} WHERE key = {key}; INSERT INTO _followed_{id} (key) VALUES ({key});"
                )
            })?;
            give_new_token(connection, &build)
        })
    }

    /// Has every follower start again, since places that a power cut took are given out anew.
    pub fn reset_followers(&self) -> Result<()> {
        self.database.write(|connection| {
            let followed = Build::select(connection, "followed NOT NULL", [])?;
            followed.iter().try_for_each(|build| give_new_token(connection, build))
        })
    }
}

impl Snapshot<'_> {
    pub fn order(&self) -> Result<Option<Order>> {
        order(self.connection, &self.build)
    }

    /// Calls `each` for the keys that have changed after `place`, until it returns false.
    pub fn changes(
        &self,
        query: &Query,
        place: u64,
        mut each: impl FnMut(Changed) -> bool,
    ) -> Result<()> {
        let (id, states) = (self.build.id, self.build.tables().states);
        let Select { sql: matches, values } =
            select::condition(self.connection, &states, &self.build.fields()?, query)?;
        let mut statement = self.connection.prepare_cached(&format!(
            "SELECT place, key, CASE WHEN {matches} THEN state END
             FROM _followed_{id} LEFT JOIN {states} USING (key) WHERE place > ?{} ORDER BY place",
            values.len() + 1
        ))?;
        let values = values.into_iter().chain([place.cast_signed().into()]);
        for row in statement.query_map(rusqlite::params_from_iter(values), |row| row.try_into())? {
            let (place, key, state): (u64, String, Option<String>) = row?;
            if !each(Changed { place, key, state: state.map(Json::stored) }) {
                break;
            }
        }
        Ok(())
    }
}
