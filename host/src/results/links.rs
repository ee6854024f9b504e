//! A build's links. They are packed by stream and segment, so that a repair renumbers rows and not links.
//!
//! A stream's links are in order of their inputs' arrival, then of their keys, then as they were made.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use foldhash::HashSet;
use postcard::ser_flavors::Size;
use rusqlite::{Connection, OptionalExtension};
use serde::{Deserialize, Serialize};

use crate::model::segment::{Buckets, SEGMENT_POSITIONS, bucket};
use crate::model::{Chunk, Error, Output, Result, Revision, Selection, Stream, Via};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Packed<'a> {
    /// From the start of the segment.
    arrival: u64,
    /// Back from the arrival.
    target: u64,
    key: &'a str,
}

/// What a link takes beside its packed bytes, once its row has been read.
const UNPACKED_BYTES: u64 = 32;
const ENCODES: &str = "numbers and text always encode";

fn segment_of(link: &Output) -> u64 {
    link.arrival / SEGMENT_POSITIONS
}

impl<'a> Packed<'a> {
    fn of(link: &'a Output) -> Self {
        let target = link.arrival - link.target;
        Self { arrival: link.arrival % SEGMENT_POSITIONS, target, key: &link.key }
    }

    fn arrival(&self, segment: u64) -> u64 {
        segment * SEGMENT_POSITIONS + self.arrival
    }

    fn target(&self, segment: u64) -> u64 {
        self.arrival(segment).saturating_sub(self.target)
    }
}

fn unpack(mut bytes: &[u8]) -> Result<Vec<Packed<'_>>> {
    let mut links = Vec::new();
    while !bytes.is_empty() {
        let link;
        (link, bytes) = postcard::take_from_bytes(bytes).map_err(Error::damaged)?;
        links.push(link);
    }
    Ok(links)
}

pub(super) fn check(connection: &Connection) -> Result<()> {
    let mut statement = connection.prepare("SELECT count, links FROM _links")?;
    for row in statement.query_map([], |row| row.try_into())? {
        let (count, packed): (usize, Vec<u8>) = row?;
        if unpack(&packed)?.len() != count {
            return Err(Error::damaged("a projection's links are miscounted"));
        }
    }
    Ok(())
}

/// The links of one build.
#[derive(Clone, Copy)]
pub(crate) struct Links<'a> {
    pub(super) connection: &'a Connection,
    pub(super) build: u64,
}

impl Links<'_> {
    fn packed(self, segment: u64, stream: &str) -> Result<Vec<u8>> {
        let mut statement = self.connection.prepare_cached(
            "SELECT links FROM _links WHERE build = ? AND segment = ? AND stream = ?",
        )?;
        let row = statement.query_row((self.build, segment, stream), |row| row.get(0));
        Ok(row.optional()?.unwrap_or_default())
    }

    /// Writes a row, or with no links removes it. `first_revision` counts only for a new row.
    fn put(
        self,
        segment: u64,
        stream: &str,
        first_revision: u64,
        links: &[Packed<'_>],
    ) -> Result<()> {
        if links.is_empty() {
            self.connection
                .prepare_cached(
                    "DELETE FROM _links WHERE build = ? AND segment = ? AND stream = ?",
                )?
                .execute((self.build, segment, stream))?;
            return Ok(());
        }
        let buckets = links.iter().fold(0, |buckets, link| buckets | bucket(link.arrival));
        let packed =
            links.iter().try_fold(Vec::new(), |bytes, link| postcard::to_extend(link, bytes));
        let packed = packed.expect(ENCODES);
        self.connection
            .prepare_cached(
                "INSERT INTO _links VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7)
                 ON CONFLICT DO UPDATE SET count = ?5, buckets = ?6, links = ?7",
            )?
            .execute((
                self.build,
                segment,
                stream,
                first_revision,
                links.len(),
                buckets.cast_signed(),
                packed,
            ))?;
        Ok(())
    }

    /// The memory that it takes to read a row.
    fn row_bytes(self, segment: u64, stream: &str) -> Result<u64> {
        let mut statement = self.connection.prepare_cached(
            "SELECT length(links) + ? * count FROM _links WHERE build = ? AND segment = ? AND stream = ?",
        )?;
        let params = (UNPACKED_BYTES, self.build, segment, stream);
        Ok(statement.query_row(params, |row| row.get(0)).optional()?.unwrap_or(0))
    }

    /// The most that any row takes, from the position `from` on.
    pub(super) fn most_row_bytes(self, from: u64) -> Result<u64> {
        let sql = "SELECT coalesce(max(length(links) + ? * count), 0) FROM _links
                   WHERE build = ? AND segment >= ?";
        let params = (UNPACKED_BYTES, self.build, from / SEGMENT_POSITIONS);
        Ok(self.connection.query_row(sql, params, |row| row.get(0))?)
    }

    /// The first link that [`Self::append`] would add to a row past `most` bytes. None is stored after
    /// `checkpoint`.
    pub(super) fn overfilling(
        self,
        outputs: &[Output],
        checkpoint: u64,
        most: u64,
    ) -> Result<Option<&Output>> {
        for outputs in outputs.chunk_by(|a, b| segment_of(a) == segment_of(b)) {
            let (segment, mut rows) = (segment_of(&outputs[0]), foldhash::HashMap::default());
            let bytes: usize = outputs.iter().map(Output::bytes).sum();
            if segment > checkpoint / SEGMENT_POSITIONS && bytes as u64 <= most {
                continue;
            }
            for link in outputs.iter().filter(|output| output.emit.is_none()) {
                let stored = || self.row_bytes(segment, &link.stream);
                let before = rows.get(&link.stream).copied().map_or_else(stored, Ok)?;
                let packed = postcard::serialize_with_flavor(&Packed::of(link), Size::default());
                let after = before + UNPACKED_BYTES + packed.expect(ENCODES) as u64;
                if after > most {
                    return Ok(Some(link));
                }
                rows.insert(&link.stream, after);
            }
        }
        Ok(None)
    }

    /// Adds the links among `outputs`, which are in order and follow all that are stored.
    pub(super) fn append(self, outputs: &[Output]) -> Result<()> {
        let mut streams = foldhash::HashMap::<&str, Vec<&Output>>::default();
        for link in outputs.iter().filter(|output| output.emit.is_none()) {
            streams.entry(&link.stream).or_default().push(link);
        }
        let mut streams: Vec<_> = streams.into_iter().collect();
        streams.sort_unstable_by_key(|&(stream, _)| stream);
        let mut end = self.connection.prepare_cached(
            "SELECT segment, first_revision + count FROM _links WHERE build = ? AND stream = ?
             ORDER BY first_revision DESC LIMIT 1",
        )?;
        for (stream, links) in streams {
            let end: Option<(u64, u64)> =
                end.query_row((self.build, stream), |row| row.try_into()).optional()?;
            let mut revision = end.map_or(0, |(_, revision)| revision);
            for new in links.chunk_by(|a, b| segment_of(a) == segment_of(b)) {
                let segment = segment_of(new[0]);
                let is_begun = end.is_some_and(|(last, _)| last == segment);
                let before = if is_begun { self.packed(segment, stream)? } else { Vec::new() };
                let mut all = unpack(&before)?;
                all.extend(new.iter().map(|link| Packed::of(link)));
                self.put(segment, stream, revision, &all)?;
                revision += new.len() as u64;
            }
        }
        Ok(())
    }

    /// Adds the segment and stream of each row, from the position `from` on, that has a link of `keys`.
    fn rows_of(
        self,
        keys: &HashSet<String>,
        from: u64,
        rows: &mut BTreeSet<(u64, String)>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(
            "SELECT segment, stream, links FROM _links WHERE build = ? AND segment >= ?",
        )?;
        for row in
            statement.query_map((self.build, from / SEGMENT_POSITIONS), |row| row.try_into())?
        {
            let (segment, stream, packed): (u64, String, Vec<u8>) = row?;
            if unpack(&packed)?.iter().any(|link| keys.contains(link.key)) {
                rows.insert((segment, stream));
            }
        }
        Ok(())
    }

    /// Puts the links of `patch` in the place of those that `keys` have made. None before `from` differs.
    ///
    /// False if that changes nothing.
    pub(super) fn graft(self, patch: Self, keys: &HashSet<String>, from: u64) -> Result<bool> {
        let mut touched = BTreeSet::new();
        self.rows_of(keys, from, &mut touched)?;
        patch.rows_of(keys, from, &mut touched)?;
        let mut changed = BTreeSet::new();
        for (segment, stream) in &touched {
            let (old, new) = (self.packed(*segment, stream)?, patch.packed(*segment, stream)?);
            let (old, mut new) = (unpack(&old)?, unpack(&new)?);
            new.extend(old.iter().filter(|link| !keys.contains(link.key)));
            new.sort_by_key(|link| (link.arrival, link.key));
            if new != old {
                self.put(*segment, stream, 0, &new)?;
                changed.insert(stream);
            }
        }
        let mut renumber = self.connection.prepare_cached(
            "UPDATE _links SET first_revision = before FROM (
                 SELECT id, sum(count) OVER (ORDER BY segment) - count AS before
                 FROM _links INDEXED BY _links_by_stream WHERE build = ? AND stream = ?
             ) AS numbered WHERE _links.id = numbered.id AND first_revision != before",
        )?;
        for stream in &changed {
            renumber.execute((self.build, stream))?;
        }
        Ok(!changed.is_empty())
    }

    /// Calls `each` with the segment, stream, first revision and buckets of the selected rows in `segments`.
    /// Those of one segment come in order of their streams.
    fn selected(
        self,
        selection: &Selection,
        segments: RangeInclusive<u64>,
        mut each: impl FnMut(u64, &str, u64, u64) -> Result<()>,
    ) -> Result<()> {
        let mut take = |row: &rusqlite::Row<'_>| {
            let (segment, stream, first_revision, buckets): (u64, String, u64, i64) =
                row.try_into()?;
            if segments.contains(&segment) && selection.has_stream(&stream) {
                each(segment, &stream, first_revision, buckets.cast_unsigned())?;
            }
            Ok::<_, Error>(segment)
        };
        let select = |rest| {
            let sql = format!(
                "SELECT segment, stream, first_revision, buckets FROM _links WHERE build = ? AND {rest}"
            );
            self.connection.prepare_cached(&sql)
        };
        if !selection.categories.is_empty() {
            let mut all = select("segment BETWEEN ? AND ? ORDER BY segment, stream")?;
            let mut rows =
                all.query_and_then((self.build, segments.start(), segments.end()), take)?;
            return rows.try_for_each(|taken| taken.map(drop));
        }
        // From the end, so that following a long stream reads only its new part.
        let mut of_stream = select(match segments.start() == segments.end() {
            true => "stream = ?2 AND segment = ?3",
            false => "stream = ?2 AND +segment <= ?3 ORDER BY first_revision DESC",
        })?;
        for stream in BTreeSet::from_iter(&selection.streams) {
            for segment in
                of_stream.query_and_then((self.build, stream, segments.end()), &mut take)?
            {
                if segment? <= *segments.start() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Marks the buckets in which the selected links arrive, in the segments that touch `marks`.
    pub fn mark(
        self,
        selection: &Selection,
        marks: &RangeInclusive<u64>,
        buckets: &mut Buckets,
    ) -> Result<()> {
        let segments = marks.start() / SEGMENT_POSITIONS..=marks.end() / SEGMENT_POSITIONS;
        self.selected(selection, segments, |segment, _, _, bits| {
            *buckets.entry(segment).or_default() |= bits;
            Ok(())
        })
    }

    /// Whether a selected link arrives at `marks`, which start with the log.
    pub fn has_any(self, selection: &Selection, marks: &RangeInclusive<u64>) -> Result<bool> {
        let (mut buckets, mut vias) = (Buckets::default(), Vec::new());
        self.mark(selection, marks, &mut buckets)?;
        if let Some(first) = buckets.into_keys().min() {
            self.vias(selection, &(first * SEGMENT_POSITIONS..=*marks.end()), &mut vias)?;
        }
        Ok(!vias.is_empty())
    }

    /// Adds the selected links that arrive at `marks`, in the first segment of those, stream by stream.
    pub fn vias(
        self,
        selection: &Selection,
        marks: &RangeInclusive<u64>,
        vias: &mut Vec<Via>,
    ) -> Result<()> {
        let (segment, onward) =
            (marks.start() / SEGMENT_POSITIONS, bucket(*marks.start()).wrapping_neg());
        self.selected(selection, segment..=segment, |_, stream, first_revision, buckets| {
            let packed =
                if buckets & onward == 0 { Vec::new() } else { self.packed(segment, stream)? };
            for (revision, link) in (first_revision..).zip(unpack(&packed)?) {
                let (mark, target) = (link.arrival(segment), link.target(segment));
                if marks.contains(&mark) {
                    vias.push(Via { mark, target, stream: stream.into(), revision });
                }
            }
            Ok(())
        })
    }

    /// The segment in which this revision arrived, or else the stream's last.
    pub fn segment_of(self, stream: &str, revision: u64) -> Result<u64> {
        let mut statement = self.connection.prepare_cached(
            "SELECT segment FROM _links WHERE build = ? AND stream = ? AND first_revision <= ?
             ORDER BY first_revision DESC LIMIT 1",
        )?;
        let params = (self.build, stream, i64::try_from(revision).unwrap_or(i64::MAX));
        Ok(statement.query_row(params, |row| row.get(0))?)
    }

    /// The targets of the stream's last row that starts at or before `revision`.
    pub fn up_to(self, stream: &str, revision: u64) -> Result<Option<Chunk>> {
        let mut statement = self.connection.prepare_cached(
            "SELECT segment, first_revision, links FROM _links
             WHERE build = ? AND stream = ? AND first_revision <= ? ORDER BY first_revision DESC LIMIT 1",
        )?;
        let params = (self.build, stream, i64::try_from(revision).unwrap_or(i64::MAX));
        let row: Option<(u64, u64, Vec<u8>)> =
            statement.query_row(params, |row| row.try_into()).optional()?;
        let Some((segment, first_revision, packed)) = row else { return Ok(None) };
        let positions = unpack(&packed)?.iter().map(|link| link.target(segment)).collect();
        Ok(Some(Chunk { first_revision, positions }))
    }

    pub fn has_stream(self, stream: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM _links WHERE build = ? AND stream = ?";
        Ok(self.connection.prepare_cached(sql)?.exists((self.build, stream))?)
    }

    /// Up to `limit` streams in name order, from the name `from` on.
    pub fn streams(self, from: &str, limit: usize) -> Result<Vec<Stream>> {
        let mut statement = self.connection.prepare_cached(
            "SELECT stream, sum(count) FROM _links WHERE build = ? AND stream >= ?
             GROUP BY stream ORDER BY stream LIMIT ?",
        )?;
        let streams = statement.query_map((self.build, from, limit), |row| {
            let events: u64 = row.get(1)?;
            Ok(Stream { name: row.get(0)?, events, revision: Revision(events.saturating_sub(1)) })
        })?;
        Ok(streams.collect::<Result<_, _>>()?)
    }

    /// The streams that `other` has otherwise, or not at all.
    pub fn unlike(self, other: Self, streams: &mut BTreeSet<String>) -> Result<()> {
        let mut statement =
            self.connection.prepare("SELECT segment, stream, links FROM _links WHERE build = ?")?;
        for row in statement.query_map([self.build], |row| row.try_into())? {
            let (segment, stream, packed): (u64, String, Vec<u8>) = row?;
            if other.packed(segment, &stream)? != packed {
                streams.insert(stream);
            }
        }
        Ok(())
    }
}
