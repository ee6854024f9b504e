//! For a build over results: which results are members of which key, and which have changed since.
//!
//! Triggers note the changes, so they commit with the states that they are about, and a projection that
//! nobody reads pays nothing.

use compact_str::CompactString;
use rusqlite::Connection;

use super::tables::{CHANGES, Tables};
use super::{Build, Draft, Origin, Results, Snapshot, Source};
use crate::model::{Json, Result};

/// A page of members ends once it holds this much.
const PAGE_BYTES: usize = 4 << 20;
const PAGE_MEMBERS: usize = 50_000;

/// A result of the source with this index.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub source: usize,
    pub name: CompactString,
    /// Its row among the source's states.
    pub row: u64,
}

pub(super) fn subscribe(connection: &Connection, id: u64, origins: &[Origin]) -> Result<()> {
    connection.execute_batch(&format!(
        "CREATE TABLE _members_{id} (
             key TEXT NOT NULL, source INTEGER NOT NULL, member TEXT NOT NULL, row INTEGER NOT NULL,
             PRIMARY KEY (key, source, member)
         ) WITHOUT ROWID;
         CREATE INDEX _members_{id}_by_member ON _members_{id} (source, member);
         CREATE TABLE _changes_{id} (
             source INTEGER NOT NULL, member TEXT NOT NULL, commits INTEGER NOT NULL,
             PRIMARY KEY (source, member)
         ) WITHOUT ROWID;
         CREATE TABLE _dirty_{id} (key TEXT PRIMARY KEY) WITHOUT ROWID;"
    ))?;
    for (nth, Origin { name, build, .. }) in origins.iter().enumerate() {
        // It has just been replaced, or is in a temporary file of its own and never changes.
        if Build::select(connection, "id = ? AND name = ?", (build, name))?.is_empty() {
            continue;
        }
        Tables::of_build(*build).on_change(connection, &format!("_changes_{id}_{nth}"), |key| {
            format!(
                "INSERT INTO _changes_{id} VALUES ({nth}, {key}, (SELECT commits FROM _builds WHERE id = {build}))
                 ON CONFLICT DO UPDATE SET commits = excluded.commits;"
            )
        })?;
    }
    Ok(())
}

pub(super) fn unsubscribe(connection: &Connection, build: &Build) -> Result<()> {
    let id = build.id;
    for nth in 0..build.origins()?.len() {
        for (change, ..) in CHANGES {
            connection
                .execute_batch(&format!("DROP TRIGGER IF EXISTS _changes_{id}_{nth}_{change}"))?;
        }
    }
    for table in ["members", "changes", "dirty"] {
        connection.execute_batch(&format!("DROP TABLE IF EXISTS _{table}_{id}"))?;
    }
    Ok(())
}

impl Results {
    /// Whether any result that the build reads has changed since it was published.
    pub fn has_changes(&self, build: &Build) -> Result<bool> {
        let sql = format!("SELECT 1 FROM _changes_{}", build.id);
        Ok(self.database.connection()?.prepare_cached(&sql)?.exists([])?)
    }
}

impl Source {
    /// A page of the results that `reader` has not seen as they are, by key from `from` on, each with its
    /// state unless it has been removed. This is the reader's source with the index `nth`.
    pub fn changes(
        &self,
        reader: &Build,
        nth: usize,
        from: &str,
    ) -> Result<Vec<(Member, Option<String>)>> {
        let states = self.build.tables().states;
        let sql = match reader.is_blank() {
            true => format!("SELECT key, id, state FROM {states} WHERE key >= ? ORDER BY key"),
            false => format!(
                "SELECT member, coalesce(id, 0), state FROM _changes_{} LEFT JOIN {states} ON key = member
                 WHERE source = {nth} AND member >= ? ORDER BY member",
                reader.id
            ),
        };
        self.read(|connection| {
            let mut statement = connection.prepare_cached(&sql)?;
            let (mut page, mut bytes) = (Vec::new(), 0);
            for row in statement.query_map([from], |row| row.try_into())?.take(PAGE_MEMBERS) {
                let (name, row, state): (String, u64, Option<String>) = row?;
                bytes += name.len() + state.as_ref().map_or(0, String::len);
                page.push((Member { source: nth, name: name.into(), row }, state));
                if bytes > PAGE_BYTES {
                    break;
                }
            }
            Ok(page)
        })
    }

    /// Up to `count` of a key's members after the first `skipped`, each as its source's index and its key.
    pub fn members(&self, key: &str, skipped: u64, count: usize) -> Result<Vec<(usize, String)>> {
        if self.build.is_blank() {
            return Ok(Vec::new());
        }
        let sql = format!(
            "SELECT source, member FROM _members_{} WHERE key = ? ORDER BY source, member LIMIT ? OFFSET ?",
            self.build.id
        );
        let given = (key, count, skipped.min(i64::MAX as u64));
        self.read(|it| {
            Ok(it
                .prepare(&sql)?
                .query_map(given, |row| row.try_into())?
                .collect::<Result<_, _>>()?)
        })
    }

    /// A result of another projection, as of this one's moment.
    pub fn state_of(&self, name: &str, key: &str) -> Result<Option<Json>> {
        self.read(|connection| match Build::serving(connection, name)? {
            Some(build) => Snapshot { connection, build }.state(key),
            None => Ok(None),
        })
    }

    /// Calls `each` with the states of these rows, until it returns false.
    pub fn states(
        &self,
        rows: impl Iterator<Item = u64>,
        mut each: impl FnMut(&str) -> bool,
    ) -> Result<()> {
        let sql = format!("SELECT state FROM {} WHERE id = ?", self.build.tables().states);
        self.read(|connection| {
            let mut statement = connection.prepare_cached(&sql)?;
            for row in rows {
                if !statement.query_row([row], |row| Ok(each(row.get_ref(0)?.as_str()?)))? {
                    break;
                }
            }
            Ok(())
        })
    }
}

/// The members of a draft's keys. Changes to them commit at once, with the keys that they leave dirty.
impl Draft<'_> {
    /// A blank build reads every result again, so it forgets those that it has seen.
    pub fn forget_members(&mut self) -> Result<()> {
        let id = self.build.id;
        let sql = format!("DELETE FROM _members_{id}; DELETE FROM _dirty_{id}");
        self.connection.get_mut().write(|connection| Ok(connection.execute_batch(&sql)?))
    }

    /// Takes `changed` out of their keys, and puts members into the keys given with them.
    pub fn regroup<'m>(
        &mut self,
        changed: impl Iterator<Item = &'m Member>,
        mut joined: Vec<(CompactString, &Member)>,
    ) -> Result<()> {
        let (id, is_blank) = (self.build.id, self.build.is_blank());
        joined.sort_by(|(a, _), (b, _)| a.cmp(b));
        self.connection.get_mut().write(|connection| {
            let prepare = |sql: String| connection.prepare_cached(&sql);
            let mut dirty = prepare(format!("INSERT OR IGNORE INTO _dirty_{id} VALUES (?)"))?;
            let mut join = prepare(format!("INSERT INTO _members_{id} VALUES (?, ?, ?, ?)"))?;
            let mut leave = prepare(format!(
                "DELETE FROM _members_{id} WHERE source = ? AND member = ? RETURNING key"
            ))?;
            for Member { source, name, .. } in changed.filter(|_| !is_blank) {
                for key in
                    leave.query_map((source, name.as_str()), |row| row.get::<_, String>(0))?
                {
                    dirty.execute([key?])?;
                }
            }
            for group in joined.chunk_by(|(a, _), (b, _)| a == b) {
                dirty.execute([group[0].0.as_str()])?;
                for (key, Member { source, name, row }) in group {
                    join.execute((key.as_str(), source, name.as_str(), row))?;
                }
            }
            Ok(())
        })
    }

    /// Up to `count` dirty keys in order, from `from` on.
    pub fn dirty_keys(&mut self, from: &str, count: usize) -> Result<Vec<String>> {
        self.keys_in(&format!("_dirty_{}", self.build.id), from, count)
    }

    /// Up to `count` of the key's members in order, after the one given.
    pub fn members(
        &mut self,
        key: &str,
        after: Option<&Member>,
        count: usize,
    ) -> Result<Vec<Member>> {
        let mut statement = self.connection.get_mut().prepare_cached(&format!(
            "SELECT source, member, row FROM _members_{} WHERE key = ? AND (source, member) > (?, ?)
             ORDER BY source, member",
            self.build.id
        ))?;
        let (source, name) = after.map_or((-1, ""), |it| (it.source as i64, &it.name));
        let members = statement.query_map((key, source, name), |row| {
            Ok(Member {
                source: row.get(0)?,
                name: row.get_ref(1)?.as_str()?.into(),
                row: row.get(2)?,
            })
        })?;
        Ok(members.take(count).collect::<Result<_, _>>()?)
    }

    /// Publishes what is staged, as the fold of all that `sources` hold.
    pub fn publish_groups(&mut self, sources: &[Source], position: u64) -> Result<()> {
        let id = self.build.id;
        let commits = |source: &Source| {
            let sql = "SELECT commits FROM _builds WHERE id = ?";
            source.read(|it| {
                Ok(it.prepare_cached(sql)?.query_row([source.build.id], |row| row.get(0))?)
            })
        };
        let seen: Vec<u64> = sources.iter().map(commits).collect::<Result<_>>()?;
        self.publish_with(&[], position, |connection| {
            let mut forget = connection.prepare_cached(&format!(
                "DELETE FROM _changes_{id} WHERE source = ? AND commits <= ?"
            ))?;
            for seen in seen.iter().enumerate() {
                forget.execute(seen)?;
            }
            connection.prepare_cached(&format!("DELETE FROM _dirty_{id}"))?.execute([])?;
            Ok(())
        })
    }
}
