//! What each projection reads and writes, and the script that it runs.

use serde::Serialize;
use utoipa::ToSchema;

use super::Store;
use crate::guest::Script;
use crate::log::{Node, Role};
use crate::model::{Error, Keying, Order, Result};

#[derive(Serialize, ToSchema)]
pub(crate) struct Flow {
    /// In name order.
    projections: Vec<Wired>,
}

#[derive(Serialize, ToSchema)]
struct Wired {
    name: String,
    from: Sources,
    key: Keying,
    order: Order,
    index: Vec<String>,
    search: Vec<String>,
    /// The first hundred kinds that it has written so far.
    outputs: Vec<OutputKind>,
    /// The projections whose results or outputs it reads.
    fed_by: Vec<String>,
    /// What a rollback would go back to.
    previous_version: Option<u32>,
    is_script: bool,
}

#[derive(Serialize, ToSchema)]
struct Sources {
    streams: Vec<String>,
    categories: Vec<String>,
    results: Vec<String>,
    types: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct OutputKind {
    category: String,
    /// `$>` for links.
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct ScriptText {
    file: String,
    /// TypeScript is kept without its types.
    text: String,
}

const OUTPUT_KINDS: usize = 100;

fn texts<'a, T: ToString + 'a>(items: impl IntoIterator<Item = &'a T>) -> Vec<String> {
    items.into_iter().map(T::to_string).collect()
}

impl Store {
    pub(crate) fn flow(&self) -> Result<Flow> {
        let wiring = self.log.wiring()?;
        Ok(Flow {
            projections: wiring.nodes().map(|node| self.wired(node)).collect::<Result<_>>()?,
        })
    }

    fn wired(&self, Node { version, definition, feeders, .. }: &Node) -> Result<Wired> {
        let (from, fields) = (&definition.from, definition.fields());
        let [streams, categories, types] = [&from.streams, &from.categories, &from.types]
            .map(|names| texts(itertools::sorted(names)));
        let outputs = self.log.output_kinds(version, OUTPUT_KINDS)?.into_iter();
        Ok(Wired {
            name: version.name.clone(),
            from: Sources { streams, categories, results: from.results.clone(), types },
            key: definition.key,
            order: definition.order,
            index: texts(&fields.index),
            search: texts(&fields.search),
            outputs: outputs.map(|(category, kind)| OutputKind { category, kind }).collect(),
            fed_by: texts(feeders.keys()),
            previous_version: self.log.version(&version.name, Role::Previous)?.map(|it| it.number),
            is_script: Script::is_in(&version.module),
        })
    }

    /// The script of the live version.
    pub(crate) fn script(&self, name: &str) -> Result<ScriptText> {
        match Script::split(&self.log.module(&self.log.live_version(name)?.module)?) {
            Some((_, Script { name, text })) => Ok(ScriptText { file: name, text }),
            None => Err(Error::NotFound(format!("{name} is a compiled module, and not a script"))),
        }
    }
}
