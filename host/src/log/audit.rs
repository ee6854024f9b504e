//! Reads the whole log, and compares its events with what is stored about them.

use std::hash::BuildHasher;

use compact_str::CompactString;
use foldhash::HashMap;
use foldhash::quality::RandomState;
use rusqlite::Connection;

use super::block::{self, Block, damaged_at};
use super::tag_index::{self, Tag};
use super::wiring::Wiring;
use super::{catalog, ids, stream_index};
use crate::model::segment::{SEGMENT_POSITIONS, bucket};
use crate::model::{Error, Result, names};

pub(super) fn check(connection: &Connection) -> Result<()> {
    // The xor of hashes is the same in any order, so the two sides need not be sorted alike.
    let (hasher, mut balance) = (RandomState::default(), 0_u64);
    let (head, mut next) = (block::head(connection)?.0, 1);
    while next <= head {
        let (segment, block) = (next / SEGMENT_POSITIONS, Block::holding(connection, next)?);
        let last = block.last().min((segment + 1) * SEGMENT_POSITIONS - 1);
        let (mut events, mut tags) = (Vec::new(), HashMap::<(Tag, CompactString), u64>::default());
        block.events(&(next..=last), |event| events.push(event))?;
        for event in events {
            balance ^= hasher.hash_one((event.stream, event.revision, event.position));
            for (tag, name) in
                [(Tag::Category, names::category(event.stream)), (Tag::Type, event.kind)]
            {
                *tags.entry((tag, name.into())).or_default() |= bucket(event.position);
            }
            if !event.id.is_empty() && !ids::has(connection, &event)? {
                return Err(damaged_at(event.position));
            }
        }
        for ((tag, name), buckets) in tags {
            if buckets & !tag_index::buckets(connection, segment, tag, [name.as_str()])? != 0 {
                return Err(Error::Damaged(format!(
                    "the index of types near position {next} is wrong"
                )));
            }
        }
        next = last + 1;
    }
    stream_index::each(connection, |place| balance ^= hasher.hash_one(place))?;
    if balance != 0 {
        return Err(Error::Damaged("the index of streams does not match the events".into()));
    }
    for digest in catalog::module_digests(connection)? {
        catalog::module(connection, &digest)?;
    }
    Wiring::load(connection).map(drop).map_err(|error| match error {
        Error::Input(cause) => Error::Damaged(cause),
        error => error,
    })
}
