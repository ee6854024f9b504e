//! Which live projections feed which: through results, links or emitted events.
//!
//! A module does not say where it will write, so ties through outputs appear as they are first made.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use rusqlite::Connection;

use super::Log;
use super::catalog::{self, Role, Version};
use crate::model::link::SHORT_LINK;
use crate::model::names::category;
use crate::model::{Definition, Error, Result, Selection};

/// How one projection feeds a reader. Each is a stronger tie than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tie {
    /// It emits, and the reader takes events from any stream.
    AnyEmits,
    /// It emits into a stream or category that the reader names.
    NamedEmits,
    Links,
    Results,
}

/// The projections that feed a reader.
pub(crate) type Feeders = BTreeMap<String, Tie>;

/// The feeders with at least this tie, in order.
pub(crate) fn tied(feeders: &Feeders, weakest: Tie) -> impl Iterator<Item = &String> {
    feeders.iter().filter(move |&(_, &tie)| tie >= weakest).map(|(name, _)| name)
}

pub(crate) struct Node {
    pub version: Version,
    pub definition: Definition,
    /// It has had outputs, in this version or an earlier one.
    has_written: bool,
    pub feeders: Feeders,
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.version.id == other.version.id
            && self.has_written == other.has_written
            && self.feeders == other.feeders
    }
}

impl Node {
    /// Whether outputs are to be expected of it, and not merely possible.
    pub fn is_writer(&self) -> bool {
        self.definition.may_write() && (self.has_written || self.definition.outputs == Some(true))
    }
}

pub(crate) struct Wiring {
    /// It holds for as long as this is the log's.
    epoch: u64,
    nodes: BTreeMap<String, Node>,
}

/// For each projection that feeds one reader, however far up: the names from it down to the reader.
pub(super) struct Paths<'a>(Vec<(&'a Selection, Vec<&'a str>)>);

impl Paths<'_> {
    /// The cycle that the reader would close by writing such an output, in words.
    pub fn cycle(&self, stream: &str, kind: &str) -> Option<String> {
        let reads = |from: &Selection| match kind {
            _ if !from.results.is_empty() => false,
            SHORT_LINK => from.names_sources() && from.has_stream(stream),
            _ => from.matches(stream, kind),
        };
        let (_, path) = self.0.iter().find(|(from, _)| reads(from))?;
        Some(format!(
            "an output to stream {stream:?} closes {}; narrow what one of them reads",
            cycle(path)
        ))
    }
}

fn cycle(path: &[&str]) -> String {
    format!("the cycle {} -> {}", path[path.len() - 1], path.join(" -> "))
}

fn has_written(connection: &Connection, version: &Version) -> Result<bool> {
    let mut statement = connection.prepare_cached(
        "SELECT 1 FROM output_kinds WHERE version = ? UNION ALL SELECT 1 FROM emitted WHERE projection = ?",
    )?;
    Ok(statement.exists((version.id.0, &version.name))?)
}

/// How `version` feeds a reader of events, if it does.
fn tie(connection: &Connection, version: &Version, from: &Selection) -> Result<Option<Tie>> {
    let (id, mut tie) = (version.id.0, None);
    if !from.names_sources() {
        let mut any = connection.prepare_cached(
            "SELECT 1 FROM output_kinds WHERE version = ?1 AND type < ?2
             UNION ALL SELECT 1 FROM output_kinds WHERE version = ?1 AND type > ?2",
        )?;
        let mut typed = connection
            .prepare_cached("SELECT 1 FROM output_kinds WHERE version = ? AND type = ?")?;
        let mut emits = from.types.is_empty() && any.exists((id, SHORT_LINK))?;
        for kind in from.types.iter().filter(|&kind| kind != SHORT_LINK) {
            emits |= typed.exists((id, kind))?;
        }
        return Ok(emits.then_some(Tie::AnyEmits));
    }
    let mut kinds = connection
        .prepare_cached("SELECT type FROM output_kinds WHERE version = ? AND category = ?")?;
    let mut owns = connection.prepare_cached(
        "SELECT 1 FROM claims WHERE stream = ?1 AND version = ?2
         UNION ALL SELECT 1 FROM emitters WHERE stream = ?1 AND projection = ?3",
    )?;
    let mut categories: Vec<_> = from.categories.iter().map(String::as_str).collect();
    for stream in &from.streams {
        if owns.exists((stream, id, &version.name))? {
            categories.push(category(stream));
        }
    }
    for category in categories {
        for kind in kinds.query_map((id, category), |row| row.get::<_, String>(0))? {
            tie = tie.max(match kind?.as_str() {
                SHORT_LINK => Some(Tie::Links),
                kind => from.has_type(kind).then_some(Tie::NamedEmits),
            });
        }
    }
    Ok(tie)
}

impl Wiring {
    pub(super) fn load(connection: &Connection) -> Result<Self> {
        let mut wiring = Self { epoch: super::epoch(connection)?, nodes: BTreeMap::new() };
        for name in catalog::live_names(connection)? {
            let Some(version) = catalog::find(connection, &name, Role::Live)? else { continue };
            let definition = Definition::parse(&version.definition)?;
            let has_written = has_written(connection, &version)?;
            wiring
                .nodes
                .insert(name, Node { version, definition, has_written, feeders: Feeders::new() });
        }
        let feeders = (wiring.nodes.iter())
            .map(|(name, node)| wiring.feeders(connection, name, &node.definition.from))
            .collect::<Result<Vec<_>>>()?;
        wiring.nodes.values_mut().zip(feeders).for_each(|(node, feeders)| node.feeders = feeders);
        Ok(wiring)
    }

    /// Those that feed `reader`, if it reads `from`. A projection whose results are read may not exist.
    fn feeders(&self, connection: &Connection, reader: &str, from: &Selection) -> Result<Feeders> {
        let mut feeders: Feeders =
            from.results.iter().map(|it| (it.clone(), Tie::Results)).collect();
        for (name, node) in &self.nodes {
            if from.results.is_empty() && node.has_written && name != reader {
                feeders
                    .extend(tie(connection, &node.version, from)?.map(|tie| (name.clone(), tie)));
            }
        }
        Ok(feeders)
    }

    /// The shortest path from each projection that would feed `reader`, if it read `from`.
    pub(super) fn paths_to<'a>(
        &'a self,
        connection: &Connection,
        reader: &'a str,
        from: &Selection,
    ) -> Result<Paths<'a>> {
        let direct = self.feeders(connection, reader, from)?;
        let (mut paths, mut seen) = (Vec::new(), BTreeSet::from([reader]));
        let mut open = VecDeque::from([(&direct, vec![reader])]);
        while let Some((feeders, below)) = open.pop_front() {
            for (name, node) in feeders.keys().filter_map(|name| self.nodes.get_key_value(name)) {
                if seen.insert(name) {
                    let path = [&[name.as_str()], below.as_slice()].concat();
                    open.push_back((&node.feeders, path.clone()));
                    paths.push((&node.definition.from, path));
                }
            }
        }
        Ok(Paths(paths))
    }

    /// Refuses a new version that would read results which do not exist, or in the end its own.
    pub(super) fn check_results(
        &self,
        connection: &Connection,
        name: &str,
        from: &Selection,
    ) -> Result<()> {
        let Paths(mut paths) = self.paths_to(connection, name, from)?;
        paths.insert(0, (from, vec![name]));
        if let Some((_, path)) =
            paths.iter().find(|(from, _)| from.results.iter().any(|it| it == name))
        {
            return Err(Error::Input(format!("reading these results closes {}", cycle(path))));
        }
        match from.results.iter().find(|source| !self.nodes.contains_key(*source)) {
            Some(source) => Err(Error::Input(format!(
                "{name} reads the results of {source:?}, and there is no such projection; deploy that first"
            ))),
            None => Ok(()),
        }
    }

    pub fn node(&self, name: &str) -> Result<&Node> {
        self.nodes.get(name).ok_or_else(|| catalog::no_such_projection(name))
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn has_same_ties(&self, other: &Self) -> bool {
        self.nodes().eq(other.nodes())
    }

    /// The named projections and all that feed them by at least `weakest`, each after its feeders.
    pub fn in_order<'a>(
        &'a self,
        names: impl IntoIterator<Item = &'a String>,
        weakest: Tie,
    ) -> Result<Vec<&'a Node>> {
        let mut order = Vec::new();
        for name in names {
            self.visit(name, weakest, &mut Vec::new(), &mut order)?;
        }
        Ok(order)
    }

    fn visit<'a>(
        &'a self,
        name: &'a str,
        weakest: Tie,
        readers: &mut Vec<&'a str>,
        order: &mut Vec<&'a Node>,
    ) -> Result<()> {
        let Some(node) = self.nodes.get(name) else { return Ok(()) };
        // Two writers can each pass the check for cycles while the other is being built.
        if let Some(start) = readers.iter().position(|&reader| reader == name) {
            let path: Vec<_> = readers[start..].iter().rev().copied().collect();
            return Err(Error::Cycle(cycle(&path)));
        }
        if !order.contains(&node) {
            readers.push(name);
            for feeder in tied(&node.feeders, weakest) {
                self.visit(feeder, weakest, readers, order)?;
            }
            readers.pop();
            order.push(node);
        }
        Ok(())
    }
}

impl Log {
    pub fn wiring(&self) -> Result<Arc<Wiring>> {
        let (epoch, kept) =
            (super::epoch(&*self.database.connection()?)?, self.wiring.lock().clone());
        match kept.filter(|kept| kept.epoch == epoch) {
            Some(kept) => Ok(kept),
            None => {
                let loaded = self.snapshot(Wiring::load)?;
                Ok(self.wiring.lock().insert(loaded.into()).clone())
            }
        }
    }

    /// Whether it, or an earlier version, has had outputs.
    pub fn has_written(&self, version: &Version) -> Result<bool> {
        has_written(&*self.database.connection()?, version)
    }

    /// The first `count` categories that the version has written, each with a type.
    pub fn output_kinds(&self, version: &Version, count: usize) -> Result<Vec<(String, String)>> {
        let connection = self.connection()?;
        let mut kinds = connection.prepare_cached(
            "SELECT category, type FROM output_kinds WHERE version = ? ORDER BY 1, 2 LIMIT ?",
        )?;
        Ok(kinds
            .query_map((version.id.0, count), |row| row.try_into())?
            .collect::<Result<_, _>>()?)
    }

    /// The live projections that link into streams which `reader` names, in order.
    pub fn linkers_for(&self, reader: &str, from: &Selection) -> Result<Vec<String>> {
        // Each skip starts an epoch. Where nothing links, that need not mean loading the wiring again.
        let any_links = "SELECT 1 FROM output_kinds WHERE type = ?";
        if !from.names_sources()
            || !self.connection()?.prepare_cached(any_links)?.exists([SHORT_LINK])?
        {
            return Ok(Vec::new());
        }
        Ok(tied(&self.feeders(&*self.wiring()?, reader, from)?, Tie::Links).cloned().collect())
    }

    /// The live projections that feed `reader`, if it reads `from`. A read of events has no name.
    pub fn feeders(&self, wiring: &Wiring, reader: &str, from: &Selection) -> Result<Feeders> {
        self.snapshot(|connection| wiring.feeders(connection, reader, from))
    }
}
