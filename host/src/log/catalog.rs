//! Deployed modules, which version of each projection is live, and the events that it skips.

use std::collections::BTreeSet;

use rusqlite::{Connection, OptionalExtension};

use super::Log;
use super::emits::Handled;
use super::wiring::Wiring;
use crate::model::{Definition, Error, Limit, Position, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
}

pub(super) fn no_such_projection(name: &str) -> Error {
    Error::NotFound(format!("there is no projection {name:?}; `foldhost status` lists them"))
}

pub(super) fn find(connection: &Connection, name: &str, role: Role) -> Result<Option<Version>> {
    let row = connection
        .prepare_cached(
            "SELECT id, number, module, definition FROM versions WHERE name = ? AND role = ?",
        )?
        .query_row((name, role.as_str()), |row| row.try_into())
        .optional()?;
    let Some((id, number, module, definition)) = row else { return Ok(None) };
    let mut skips = connection.prepare_cached("SELECT position FROM skips WHERE version = ?")?;
    let skips = skips.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?;
    Ok(Some(Version { id: VersionId(id), name: name.into(), number, module, definition, skips }))
}

fn delete(connection: &Connection, name: &str, role: Role) -> Result<()> {
    connection
        .execute("DELETE FROM versions WHERE name = ? AND role = ?", (name, role.as_str()))?;
    connection
        .execute("DELETE FROM modules WHERE digest NOT IN (SELECT module FROM versions)", [])?;
    Ok(())
}

pub(super) fn live_names(connection: &Connection) -> Result<Vec<String>> {
    let mut statement =
        connection.prepare("SELECT name FROM versions WHERE role = ? ORDER BY name")?;
    let names = statement.query_map([Role::Live.as_str()], |row| row.get(0))?;
    Ok(names.collect::<Result<_, _>>()?)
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
        let connection = self.database.connection()?;
        Ok(connection
            .query_row("SELECT wasm FROM modules WHERE digest = ?", [digest], |row| row.get(0))?)
    }

    pub fn module_digests(&self) -> Result<Vec<String>> {
        let connection = self.database.connection()?;
        let mut statement = connection.prepare("SELECT digest FROM modules")?;
        let digests = statement.query_map([], |row| row.get(0))?;
        Ok(digests.collect::<Result<_, _>>()?)
    }

    /// Adds a version: live if it is the first, otherwise the candidate.
    ///
    /// A first one emits nothing for `handled`.
    pub fn add_version(
        &self,
        name: &str,
        digest: &str,
        wasm: &[u8],
        definition: &str,
        handled: &Handled,
    ) -> Result<Version> {
        let (limits, from) = (self.limits()?, Definition::parse(definition)?.from);
        self.change(|connection| {
            if !from.results.is_empty() {
                Wiring::load(connection)?.check_results(connection, name, &from)?;
            }
            delete(connection, name, Role::Candidate)?;
            let (role, number) = match find(connection, name, Role::Live)? {
                Some(live) => (Role::Candidate, live.number + 1),
                None => {
                    let names = live_names(connection)?;
                    limits.check(Limit::Projections, names.len() + 1, "one more projection")?;
                    if let Some(twin) = names.iter().find(|other| other.eq_ignore_ascii_case(name)) {
                        return Err(Error::Input(format!(
                            "{name:?} differs from the projection {twin:?} only in case, which SQL ignores"
                        )));
                    }
                    handled.save(connection, name)?;
                    (Role::Live, 1)
                }
            };
            connection.execute("INSERT OR IGNORE INTO modules VALUES (?, ?)", (digest, wasm))?;
            let id = connection.query_row(
                "INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id",
                (name, number, role.as_str(), digest, definition),
                |row| row.get(0).map(VersionId),
            )?;
            let (name, module, definition) = (name.into(), digest.into(), definition.into());
            Ok(Version { id, name, number, module, definition, skips: BTreeSet::new() })
        })
    }

    /// Makes the candidate live. It emits nothing for `handled`.
    pub fn take_over(&self, name: &str, handled: &Handled) -> Result<()> {
        self.change(|connection| {
            delete(connection, name, Role::Previous)?;
            handled.save(connection, name)?;
            for table in ["claims", "output_kinds"] {
                connection.execute(
                    &format!("DELETE FROM {table} WHERE version = (SELECT id FROM versions WHERE name = ? AND role = ?)"),
                    (name, Role::Live.as_str()),
                )?;
            }
            for (from, to) in [(Role::Live, Role::Previous), (Role::Candidate, Role::Live)] {
                connection.execute(
                    "UPDATE versions SET role = ? WHERE name = ? AND role = ?",
                    (to.as_str(), name, from.as_str()),
                )?;
            }
            Ok(())
        })
    }

    pub fn remove_versions(&self, name: &str, roles: &[Role]) -> Result<()> {
        self.change(|connection| roles.iter().try_for_each(|&role| delete(connection, name, role)))
    }

    pub fn add_skip(&self, version: VersionId, position: Position) -> Result<()> {
        self.change(|connection| {
            connection
                .execute("INSERT OR IGNORE INTO skips VALUES (?, ?)", (version.0, position.0))?;
            Ok(())
        })
    }
}
