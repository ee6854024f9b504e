//! Which projection a stream belongs to.

use rusqlite::{Connection, OptionalExtension};

use super::catalog::{self, Role, Version, VersionId};
use super::command::Command;
use super::wiring::Wiring;
use super::{Log, stream_index};
use crate::database::Turn;
use crate::model::link::SHORT_LINK;
use crate::model::names::category;
use crate::model::{Conflict, Definition, Result};

/// Outputs of one type to one stream. The type of a link is `$>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Claim<'a> {
    pub stream: &'a str,
    pub kind: &'a str,
    /// False for emits that are not written, since their input was handled before.
    pub is_written: bool,
}

/// Why the claim with this index cannot be granted.
pub(crate) struct Refusal {
    pub index: usize,
    pub reason: String,
}

pub(super) fn exist(connection: &Connection) -> Result<bool> {
    let sql = "SELECT 1 FROM claims UNION ALL SELECT 1 FROM emitters";
    Ok(connection.prepare_cached(sql)?.exists([])?)
}

/// A removed projection owns nothing, though its streams wait for it until another writer comes.
fn owner(connection: &Connection, stream: &str) -> Result<Option<String>> {
    let mut statement = connection.prepare_cached(
        "SELECT name FROM claims JOIN versions ON id = version WHERE stream = ?1
         UNION ALL
         SELECT name FROM emitters JOIN versions ON name = projection WHERE stream = ?1",
    )?;
    Ok(statement.query_row([stream], |row| row.get(0)).optional()?)
}

/// The projection whose links the stream holds.
pub(super) fn linker(connection: &Connection, stream: &str) -> Result<Option<String>> {
    let mut statement = connection.prepare_cached(
        "SELECT name FROM claims JOIN versions ON id = version WHERE stream = ? AND links",
    )?;
    Ok(statement.query_row([stream], |row| row.get(0)).optional()?)
}

/// Lets an append or an import write to the stream, or refuses.
pub(super) fn admit(connection: &Connection, stream: &str) -> Result<()> {
    if let Some(projection) = owner(connection, stream)? {
        return Err(Conflict::Owned { stream: stream.into(), projection }.into());
    }
    Ok(())
}

/// Takes the stream from the removed projection that it was waiting for, if any.
pub(super) fn release(connection: &Connection, stream: &str) -> Result<()> {
    if connection.prepare_cached("DELETE FROM emitters WHERE stream = ?")?.execute([stream])? > 0 {
        super::end_epoch(connection)?;
    }
    Ok(())
}

fn has_emitted_to(connection: &Connection, name: &str, stream: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM emitters WHERE stream = ? AND projection = ?";
    Ok(connection.prepare_cached(sql)?.exists([stream, name])?)
}

fn is_granted(connection: &Connection, version: &Version, claim: &Claim<'_>) -> Result<bool> {
    let mut claimed = connection
        .prepare_cached("SELECT 1 FROM claims WHERE stream = ? AND version = ? AND links = ?")?;
    let mut kind = connection.prepare_cached(
        "SELECT 1 FROM output_kinds WHERE version = ? AND category = ? AND type = ?",
    )?;
    Ok((!claim.is_written
        || claimed.exists((claim.stream, version.id.0, claim.kind == SHORT_LINK))?)
        && kind.exists((version.id.0, category(claim.stream), claim.kind))?)
}

/// Why the version cannot write there, if it cannot.
fn obstacle(
    connection: &Connection,
    version: &Version,
    claim: &Claim<'_>,
) -> Result<Option<String>> {
    let (stream, links) = (claim.stream, claim.kind == SHORT_LINK);
    if let Some(other) = owner(connection, stream)?.filter(|owner| *owner != version.name) {
        return Ok(Some(format!("stream {stream:?} belongs to projection {other}")));
    }
    let mixed = || format!("stream {stream:?} can hold links or emitted events, and not both");
    // The live version's claims count too, since it goes on writing while the next is built.
    let mut claimed = connection.prepare_cached("SELECT links FROM claims WHERE stream = ?")?;
    if let Some(for_links) = claimed.query_row([stream], |row| row.get::<_, bool>(0)).optional()? {
        return Ok((for_links != links).then(mixed));
    }
    if !stream_index::has_events(connection, stream)? {
        return Ok(None);
    }
    if has_emitted_to(connection, &version.name, stream)? {
        return Ok(links.then(mixed));
    }
    // What a removed projection has emitted may be carried on by another.
    let mut emitted = connection.prepare_cached("SELECT 1 FROM emitters WHERE stream = ?")?;
    Ok((links || !emitted.exists([stream])?).then(|| {
        format!("stream {stream:?} has another writer; write elsewhere, or delete that stream")
    }))
}

fn grant(connection: &Connection, version: &Version, claim: &Claim<'_>) -> Result<()> {
    connection.prepare_cached("INSERT OR IGNORE INTO output_kinds VALUES (?, ?, ?)")?.execute((
        version.id.0,
        category(claim.stream),
        claim.kind,
    ))?;
    if claim.is_written {
        connection.prepare_cached("INSERT OR IGNORE INTO claims VALUES (?, ?, ?)")?.execute((
            claim.stream,
            version.id.0,
            claim.kind == SHORT_LINK,
        ))?;
    }
    Ok(())
}

impl Log {
    /// Grants the version all of the claims, or none. Only a new one takes the write lock.
    pub fn claim(&self, version: &Version, claims: &[Claim<'_>]) -> Result<Option<Refusal>> {
        let new = self.snapshot(|connection| {
            let mut new = Vec::new();
            for (index, claim) in claims.iter().enumerate() {
                if !is_granted(connection, version, claim)? {
                    new.push((index, claim));
                }
            }
            Ok(new)
        })?;
        if new.is_empty() {
            return Ok(None);
        }
        let owned = |(_, it): &(_, &Claim<'_>)| (it.stream.into(), it.kind.into(), it.is_written);
        let (name, claims) = (version.name.clone(), new.iter().map(owned).collect());
        let refusal: Option<Refusal> =
            self.submit(Command::Claim { name, version: version.id, claims }, &[])?;
        Ok(refusal.map(|it| Refusal { index: new[it.index].0, ..it }))
    }

    pub(super) fn claim_now<'a>(
        &self,
        turn: Turn<'_>,
        name: &str,
        version: VersionId,
        claims: impl Iterator<Item = Claim<'a>>,
    ) -> Result<Option<Refusal>> {
        self.change(turn, |connection| {
            let all = [Role::Live, Role::Candidate, Role::Previous].into_iter();
            let mut all = all.filter_map(|role| catalog::find(connection, name, role).transpose());
            let version = all.find(|it| it.as_ref().map_or(true, |it| it.id == version));
            let version = version.ok_or_else(|| Conflict::Overtaken(name.into()))??;
            let (wiring, from) =
                (Wiring::load(connection)?, Definition::parse(&version.definition)?.from);
            let upstream = wiring.paths_to(connection, name, &from)?;
            for (index, claim) in claims.enumerate() {
                let reason = match upstream.cycle(claim.stream, claim.kind) {
                    None if claim.is_written => obstacle(connection, &version, &claim)?,
                    cycle => cycle,
                };
                if let Some(reason) = reason {
                    connection.execute_batch("ROLLBACK; BEGIN")?;
                    return Ok(Some(Refusal { index, reason }));
                }
                grant(connection, &version, &claim)?;
            }
            Ok(None)
        })
    }

    /// Whether only appends and imports can change what a read of the stream gives.
    pub fn is_written_by_hand(&self, stream: &str) -> Result<bool> {
        self.snapshot(|connection| {
            let mut emitted = connection.prepare_cached(
                "SELECT 1 FROM emitters WHERE stream = ?1
                 UNION ALL SELECT 1 FROM links WHERE arrival IS NULL AND stream = ?1",
            )?;
            Ok(stream_index::has_events(connection, stream)? && !emitted.exists([stream])?)
        })
    }

    /// The live projections that have claimed a stream for links, in order.
    pub fn linkers(&self) -> Result<Vec<String>> {
        let connection = self.database.connection()?;
        let mut statement = connection.prepare_cached(
            "SELECT name FROM versions WHERE role = 'live'
             AND EXISTS (SELECT 1 FROM output_kinds WHERE version = id AND type = ?) ORDER BY name",
        )?;
        let names = statement.query_map([SHORT_LINK], |row| row.get(0))?;
        Ok(names.collect::<Result<_, _>>()?)
    }
}
