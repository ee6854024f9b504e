//! Stored links. Each is followed to its end when it, or what it waits for, is written.

use std::ops::RangeInclusive;

use rusqlite::{Connection, OptionalExtension};

use super::block::{Cursor, parse_line};
use super::stream_index::{self, Lookup};
use crate::database::text;
use crate::model::link::Aim;
use crate::model::{Result, Selection, Via};
use crate::wire;

/// Where a link whose target came after it is delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Early {
    AtItsTarget,
    InItsPlace,
}

/// A chain's last event and latest position.
#[derive(Clone, Copy)]
enum End {
    Event { target: u64, arrival: u64 },
    Dead,
}

impl End {
    /// The target and arrival of a link at `position` that leads here.
    fn seen_from(self, position: u64) -> (Option<u64>, u64) {
        match self {
            Self::Event { target, arrival } => (Some(target), arrival.max(position)),
            Self::Dead => (None, 0),
        }
    }
}

/// True if the link is left waiting, as one is whose target is not yet in the saved indexes.
pub(super) fn add(connection: &Connection, link: &wire::Event<'_>, aim: &Aim) -> Result<bool> {
    let wire::Event { position, stream, revision, .. } = *link;
    let (target, arrival) =
        end_of(connection, &aim.stream, aim.revision)?.map(|end| end.seen_from(position)).unzip();
    connection.prepare_cached("INSERT INTO links VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute((
        position,
        stream,
        revision,
        &aim.stream,
        aim.revision,
        target.flatten(),
        arrival,
    ))?;
    Ok(arrival.is_none())
}

/// Follows every link that the events at `added` can have ended the wait of. The indexes are saved.
pub(super) fn resolve(connection: &Connection, added: RangeInclusive<u64>) -> Result<()> {
    let few = added.size_hint().0 + 1;
    let mut older = connection.prepare_cached(
        "SELECT count(*) FROM (SELECT 1 FROM links WHERE arrival IS NULL AND position < ? LIMIT ?)",
    )?;
    // Whichever are fewer are gone through: the links that were waiting, or the new events.
    if older.query_row((added.start(), few), |row| row.get::<_, usize>(0))? < few {
        return follow_waiting(connection, 0);
    }
    follow_waiting(connection, *added.start())?;
    let mut cursor = Cursor::default();
    for position in added {
        if let Some(event) = parse_line(position, cursor.line(connection, position)?)? {
            follow_to(connection, event.stream, event.revision)?;
        }
    }
    Ok(())
}

fn follow_waiting(connection: &Connection, mut from: u64) -> Result<()> {
    let mut next = connection.prepare_cached(
        "SELECT position, to_stream, to_revision FROM links
         WHERE arrival IS NULL AND position >= ? ORDER BY position LIMIT 1",
    )?;
    while let Some(row) = next.query_row([from], |row| row.try_into()).optional()? {
        let (position, stream, revision): (u64, String, u64) = row;
        follow_to(connection, &stream, revision)?;
        from = position + 1;
    }
    Ok(())
}

/// Ends the wait of the links that lead to this revision, unless it waits itself.
fn follow_to(connection: &Connection, stream: &str, revision: u64) -> Result<()> {
    let end = end_of(connection, stream, revision)?;
    end.map_or(Ok(()), |end| spread(connection, stream, revision, end, |_, _| {}))
}

/// Where this revision leads. None if it is yet to be written, or waits itself.
fn end_of(connection: &Connection, stream: &str, revision: u64) -> Result<Option<End>> {
    Ok(match stream_index::look_up(connection, stream, revision)? {
        Lookup::NotYet => None,
        Lookup::Gone => Some(End::Dead),
        Lookup::At(position) => match chain(connection, position)? {
            None => Some(End::Event { target: position, arrival: position }),
            Some((Some(target), Some(arrival))) => Some(End::Event { target, arrival }),
            Some((_, arrival)) => arrival.map(|_| End::Dead),
        },
    })
}

/// The target and arrival of the event at `position`, if it is a link.
fn chain(connection: &Connection, position: u64) -> Result<Option<(Option<u64>, Option<u64>)>> {
    let mut statement =
        connection.prepare_cached("SELECT target, arrival FROM links WHERE position = ?")?;
    Ok(statement.query_row([position], |row| row.try_into()).optional()?)
}

/// Gives `end` to every link that leads to this revision, and tells `lost` of those that had arrived.
fn spread(
    connection: &Connection,
    stream: &str,
    revision: u64,
    end: End,
    mut lost: impl FnMut(&str, u64),
) -> Result<()> {
    let mut pointing = connection.prepare_cached(
        "SELECT position, stream, revision, arrival FROM links
         WHERE to_stream = ? AND to_revision = ? AND (arrival IS NULL OR (? AND arrival > 0))",
    )?;
    let mut update =
        connection.prepare_cached("UPDATE links SET target = ?, arrival = ? WHERE position = ?")?;
    let mut open = vec![(stream.to_owned(), revision, end)];
    while let Some((stream, revision, end)) = open.pop() {
        let rows = pointing
            .query_map((stream, revision, matches!(end, End::Dead)), |row| row.try_into())?;
        for row in rows.collect::<Vec<_>>() {
            let (position, stream, revision, had_arrived): (u64, String, u64, Option<u64>) = row?;
            had_arrived.inspect(|&arrival| lost(&stream, arrival));
            let (target, arrival) = end.seen_from(position);
            update.execute((target, arrival, position))?;
            let end = target.map_or(End::Dead, |target| End::Event { target, arrival });
            open.push((stream, revision, end));
        }
    }
    Ok(())
}

/// Forgets a deleted event, and tells `lost` the stream and arrival of each link that dies with it.
pub(super) fn kill(
    connection: &Connection,
    event: &wire::Event<'_>,
    lost: impl FnMut(&str, u64),
) -> Result<()> {
    connection.prepare_cached("DELETE FROM links WHERE position = ?")?.execute([event.position])?;
    spread(connection, event.stream, event.revision, End::Dead, lost)
}

pub(super) fn are_waiting(connection: &Connection) -> Result<bool> {
    Ok(connection.prepare_cached("SELECT 1 FROM links WHERE arrival IS NULL")?.exists([])?)
}

pub(super) fn exist(connection: &Connection) -> Result<bool> {
    Ok(connection.prepare_cached("SELECT 1 FROM links")?.exists([])?)
}

/// The event that the link at `position` led to when the log ended at `head`.
pub(crate) fn target_of(connection: &Connection, position: u64, head: u64) -> Result<Option<u64>> {
    let chain = chain(connection, position)?;
    Ok(chain.and_then(|(target, arrival)| target.filter(|_| arrival <= Some(head))))
}

/// Adds the selected links that are delivered at `marks`, and had arrived by `head`. Those of one mark
/// are added in log order.
pub(crate) fn stored_vias(
    connection: &Connection,
    selection: &Selection,
    early: Early,
    marks: &RangeInclusive<u64>,
    head: u64,
    vias: &mut Vec<Via>,
) -> Result<()> {
    let mut statement = connection.prepare_cached(match early {
        Early::AtItsTarget => {
            "SELECT arrival, target, stream, revision, position FROM links
             WHERE arrival > position AND arrival BETWEEN ?1 AND min(?2, ?3)
             UNION ALL
             SELECT arrival, target, stream, revision, position FROM links
             WHERE position BETWEEN ?1 AND ?2 AND +arrival = position"
        }
        Early::InItsPlace => {
            "SELECT position, target, stream, revision FROM links
             WHERE position BETWEEN ?1 AND ?2 AND +arrival BETWEEN 1 AND ?3"
        }
    })?;
    let mut rows = statement.query((marks.start(), marks.end(), head))?;
    while let Some(row) = rows.next()? {
        let stream = text(row, 2)?;
        if selection.has_stream(stream) {
            let (mark, target, revision) = (row.get(0)?, row.get(1)?, row.get(3)?);
            vias.push(Via { mark, target, stream: stream.into(), revision });
        }
    }
    Ok(())
}

/// Calls `each` with the arrival of every selected link that came before its target.
pub(super) fn early_arrivals(
    connection: &Connection,
    selection: &Selection,
    within: &RangeInclusive<u64>,
    mut each: impl FnMut(u64),
) -> Result<()> {
    let mut statement = connection.prepare_cached(
        "SELECT arrival, stream FROM links WHERE arrival > position AND arrival BETWEEN ? AND ?",
    )?;
    let mut rows = statement.query((within.start(), within.end()))?;
    while let Some(row) = rows.next()? {
        if selection.has_stream(text(row, 1)?) {
            each(row.get(0)?);
        }
    }
    Ok(())
}
