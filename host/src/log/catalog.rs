//! Deployed modules, which version of each projection is live, and the events that it skips.

use std::collections::BTreeSet;

use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use super::Log;
use super::command::Command;
use super::emits::Handled;
use super::wiring::Wiring;
use crate::database::Turn;
use crate::model::{Conflict, Definition, Error, Limit, Position, Result, Selection};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct VersionId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Being built beside the live version.
    Candidate,
    Live,
    /// The one that was live before. Its module is kept.
    Previous,
}

impl Role {
    fn as_str(self) -> &'static str {
        match self {
            Self::Candidate => "candidate",
            Self::Live => "live",
            Self::Previous => "previous",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Version {
    pub id: VersionId,
    pub name: String,
    /// Counts from 1 under each name.
    pub number: u32,
    /// The module's digest.
    pub module: String,
    /// What `describe` returned.
    pub definition: String,
    /// The positions of the events that it passes over.
    pub skips: BTreeSet<u64>,
    pub terms: Terms,
}

/// How a version was deployed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    /// It passes over every event that faults.
    pub skips_faults: bool,
    /// It emits nothing for input up to here.
    pub emits_after: Position,
    /// Nobody waits for its takeover, so whoever serves the tenant sees to it.
    pub is_detached: bool,
}

pub(super) fn no_such_projection(name: &str) -> Error {
    Error::NotFound(format!("there is no projection {name:?}; `foldhost status` lists them"))
}

pub(super) fn find(connection: &Connection, name: &str, role: Role) -> Result<Option<Version>> {
    let row = connection
        .prepare_cached(
            "SELECT id, number, module, definition, terms FROM versions WHERE name = ? AND role = ?",
        )?
        .query_row((name, role.as_str()), |row| row.try_into())
        .optional()?;
    let Some((id, number, module, definition, terms)): Option<(_, _, _, _, String)> = row else {
        return Ok(None);
    };
    let terms = serde_json::from_str(&terms).map_err(Error::damaged)?;
    let mut skips = connection.prepare_cached("SELECT position FROM skips WHERE version = ?")?;
    let skips = skips.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?;
    Ok(Some(Version {
        id: VersionId(id),
        name: name.into(),
        number,
        module,
        definition,
        skips,
        terms,
    }))
}

/// Whether the version exists, and has that role.
pub(super) fn is(connection: &Connection, version: VersionId, role: Role) -> Result<bool> {
    let mut statement =
        connection.prepare_cached("SELECT 1 FROM versions WHERE id = ? AND role = ?")?;
    Ok(statement.exists((version.0, role.as_str()))?)
}

fn delete(connection: &Connection, name: &str, role: Role) -> Result<()> {
    connection
        .execute("DELETE FROM versions WHERE name = ? AND role = ?", (name, role.as_str()))?;
    connection
        .execute("DELETE FROM modules WHERE digest NOT IN (SELECT module FROM versions)", [])?;
    Ok(())
}

/// After a rollback, the previous version is the later one.
fn next_number(connection: &Connection, live: &Version) -> Result<u32> {
    let previous = find(connection, &live.name, Role::Previous)?;
    Ok(previous.map_or(live.number, |previous| previous.number.max(live.number)) + 1)
}

fn release_claims(connection: &Connection, version: VersionId) -> Result<()> {
    for table in ["claims", "output_kinds"] {
        connection.execute(&format!("DELETE FROM {table} WHERE version = ?"), [version.0])?;
    }
    Ok(())
}

fn is_paused(connection: &Connection, name: &str) -> Result<bool> {
    Ok(connection.prepare_cached("SELECT 1 FROM paused WHERE projection = ?")?.exists([name])?)
}

pub(super) fn live_names(connection: &Connection) -> Result<Vec<String>> {
    let mut statement =
        connection.prepare_cached("SELECT name FROM versions WHERE role = ? ORDER BY name")?;
    let names = statement.query_map([Role::Live.as_str()], |row| row.get(0))?;
    Ok(names.collect::<Result<_, _>>()?)
}

/// A digest ends with the hash of the whole module.
pub(super) fn module(connection: &Connection, digest: &str) -> Result<Vec<u8>> {
    let sql = "SELECT wasm FROM modules WHERE digest = ?";
    let wasm: Vec<u8> = connection.query_row(sql, [digest], |row| row.get(0))?;
    match digest.ends_with(blake3::hash(&wasm).to_hex().as_str()) {
        true => Ok(wasm),
        false => Err(Error::Damaged("a module is not as it was deployed".into())),
    }
}

pub(super) fn module_digests(connection: &Connection) -> Result<Vec<String>> {
    let mut statement = connection.prepare("SELECT digest FROM modules")?;
    let digests = statement.query_map([], |row| row.get(0))?;
    Ok(digests.collect::<Result<_, _>>()?)
}

fn check_results(connection: &Connection, name: &str, from: &Selection) -> Result<()> {
    if from.results.is_empty() {
        Ok(())
    } else {
        Wiring::load(connection)?.check_results(connection, name, from)
    }
}

impl Log {
    pub fn version(&self, name: &str, role: Role) -> Result<Option<Version>> {
        self.database.read(|connection| find(connection, name, role))
    }

    pub fn live_version(&self, name: &str) -> Result<Version> {
        self.version(name, Role::Live)?.ok_or_else(|| no_such_projection(name))
    }

    pub fn projection_names(&self) -> Result<Vec<String>> {
        live_names(&*self.database.connection()?)
    }

    pub fn module(&self, digest: &str) -> Result<Vec<u8>> {
        module(&*self.database.connection()?, digest)
    }

    pub fn module_digests(&self) -> Result<Vec<String>> {
        module_digests(&*self.database.connection()?)
    }

    /// Adds a version: live if it is the first, otherwise the candidate.
    pub fn add_version(
        &self,
        name: &str,
        digest: &str,
        wasm: &[u8],
        definition: &str,
        terms: Terms,
    ) -> Result<Version> {
        let (name, digest, definition) = (name.into(), digest.into(), definition.into());
        self.submit(Command::AddVersion { name, digest, definition, terms }, wasm)
    }

    pub(super) fn add_version_now(
        &self,
        turn: Turn<'_>,
        name: &str,
        (digest, wasm): (&str, &[u8]),
        definition: &str,
        terms: Terms,
    ) -> Result<Version> {
        let (limits, from) = (self.limits()?, Definition::parse(definition)?.from);
        self.change(turn, |connection| {
            check_results(connection, name, &from)?;
            delete(connection, name, Role::Candidate)?;
            let (role, number) = match find(connection, name, Role::Live)? {
                Some(live) => (Role::Candidate, next_number(connection, &live)?),
                None => {
                    let names = live_names(connection)?;
                    limits.check(Limit::Projections, names.len() + 1, "one more projection")?;
                    if let Some(twin) = names.iter().find(|other| other.eq_ignore_ascii_case(name)) {
                        return Err(Error::Input(format!(
                            "{name:?} differs from the projection {twin:?} only in case, which SQL ignores"
                        )));
                    }
                    Handled::all_up_to(terms.emits_after).save(connection, name)?;
                    (Role::Live, 1)
                }
            };
            connection.execute("INSERT OR IGNORE INTO modules VALUES (?, ?)", (digest, wasm))?;
            let id = connection.query_row(
                "INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING id",
                (name, number, role.as_str(), digest, definition, serde_json::json!(terms).to_string()),
                |row| row.get(0).map(VersionId),
            )?;
            let (name, module, definition) = (name.into(), digest.into(), definition.into());
            Ok(Version { id, name, number, module, definition, skips: BTreeSet::new(), terms })
        })
    }

    /// Refuses a version that would read results which do not exist, or in the end its own.
    pub fn check_results(&self, name: &str, from: &Selection) -> Result<()> {
        self.snapshot(|connection| check_results(connection, name, from))
    }

    pub fn next_number(&self, live: &Version) -> Result<u32> {
        self.snapshot(|connection| next_number(connection, live))
    }

    /// Makes the candidate or the previous version live, and `live` the previous one.
    pub fn take_over(&self, live: &Version, new: &Version) -> Result<()> {
        self.submit(Command::TakeOver { name: live.name.clone(), live: live.id, new: new.id }, &[])
    }

    pub(super) fn take_over_now(
        &self,
        turn: Turn<'_>,
        name: &str,
        live: VersionId,
        new: VersionId,
    ) -> Result<()> {
        self.change(turn, |connection| {
            // Every machine builds a version that nobody waits for.
            if is(connection, new, Role::Live)? {
                return Ok(());
            }
            let next =
                [find(connection, name, Role::Candidate)?, find(connection, name, Role::Previous)?];
            let (Some(new), true) = (
                next.into_iter().flatten().find(|it| it.id == new),
                is(connection, live, Role::Live)?,
            ) else {
                return Err(Conflict::Overtaken(name.into()).into());
            };
            let set_role = |version: VersionId, role: &str| {
                connection.execute("UPDATE versions SET role = ? WHERE id = ?", (role, version.0))
            };
            // Out of the way of the other two, whichever of them it was.
            set_role(new.id, "")?;
            delete(connection, name, Role::Previous)?;
            set_role(live, Role::Previous.as_str())?;
            set_role(new.id, Role::Live.as_str())?;
            release_claims(connection, live)?;
            Handled::all_up_to(new.terms.emits_after).save(connection, name)
        })
    }

    /// Forgets a version that has failed to take over. The previous one stays, without its claims.
    pub fn give_up(&self, version: &Version) -> Result<()> {
        self.submit(Command::GiveUp { name: version.name.clone(), version: version.id }, &[])
    }

    pub(super) fn give_up_now(&self, turn: Turn<'_>, name: &str, version: VersionId) -> Result<()> {
        self.change(turn, |connection| {
            if is(connection, version, Role::Candidate)? {
                delete(connection, name, Role::Candidate)
            } else if is(connection, version, Role::Previous)? {
                release_claims(connection, version)
            } else {
                Ok(())
            }
        })
    }

    pub fn remove_projection(&self, name: &str) -> Result<()> {
        self.submit(Command::Remove { name: name.into() }, &[])
    }

    pub(super) fn remove_now(&self, turn: Turn<'_>, name: &str) -> Result<()> {
        self.change(turn, |connection| {
            connection.execute("DELETE FROM paused WHERE projection = ?", [name])?;
            let roles = [Role::Candidate, Role::Live, Role::Previous];
            roles.into_iter().try_for_each(|role| delete(connection, name, role))
        })
    }

    pub fn set_terms(&self, version: VersionId, terms: Terms) -> Result<()> {
        self.submit(Command::SetTerms { version, terms }, &[])
    }

    pub(super) fn set_terms_now(
        &self,
        turn: Turn<'_>,
        version: VersionId,
        terms: Terms,
    ) -> Result<()> {
        let (sql, terms) = ("UPDATE versions SET terms = ? WHERE id = ?", serde_json::json!(terms));
        self.change(turn, |connection| {
            Ok(connection.execute(sql, (terms.to_string(), version.0)).map(drop)?)
        })
    }

    pub fn is_paused(&self, name: &str) -> Result<bool> {
        is_paused(&*self.database.connection()?, name)
    }

    pub fn set_paused(&self, name: &str, is_paused: bool) -> Result<()> {
        self.submit(Command::SetPaused { name: name.into(), is_paused }, &[])
    }

    pub(super) fn set_paused_now(&self, turn: Turn<'_>, name: &str, is_paused: bool) -> Result<()> {
        self.change(turn, |connection| {
            find(connection, name, Role::Live)?.ok_or_else(|| no_such_projection(name))?;
            let sql = match is_paused {
                true => "INSERT OR IGNORE INTO paused VALUES (?)",
                false => "DELETE FROM paused WHERE projection = ?",
            };
            Ok(connection.execute(sql, [name]).map(drop)?)
        })
    }

    pub fn add_skip(&self, version: VersionId, position: Position) -> Result<()> {
        self.submit(Command::Skip { version, position }, &[])
    }

    pub(super) fn skip_now(
        &self,
        turn: Turn<'_>,
        version: VersionId,
        position: Position,
    ) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO skips SELECT id, ? FROM versions WHERE id = ?";
        self.change(turn, |connection| {
            Ok(connection.execute(sql, (position.0, version.0)).map(drop)?)
        })
    }
}
