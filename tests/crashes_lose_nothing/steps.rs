//! What the host is asked to do, as a command and as a request.

use std::fmt;
use std::fs;
use std::path::Path;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::projections::Module;
use crate::support::ndjson;

/// An event that a step writes. No other has its number.
#[derive(Clone)]
pub struct Input {
    pub number: u64,
    pub stream: String,
}

impl Input {
    /// Text that only this event, and what is folded from it, holds.
    pub fn mark(&self) -> String {
        format!("mark-{}.", self.number)
    }

    pub fn data(&self) -> Value {
        let state = json!({"keys": [format!("group-{}", self.number % 7)], "mark": self.mark()});
        json!({"do": "set", "n": self.number, "state": state})
    }

    /// In no order, so that many events are late.
    pub fn time(&self) -> Timestamp {
        Timestamp::from_second((1_700_000_000 + self.number * 7919 % 1000) as i64).unwrap()
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{}@{}", self.number, self.stream)
    }
}

#[derive(Clone, Debug)]
pub enum Step {
    /// Each input has an id, and a stream of its own.
    Append(Vec<Input>),
    /// They have no ids, so nothing but the file's digest keeps a retry from repeating them.
    Import(Vec<Input>),
    Deploy(&'static str, Module),
    Takeover(&'static str, Module),
    /// The inputs are the one revision, or else all of the stream.
    Delete(Vec<Input>, Option<u64>),
    Rebuild(&'static str),
    Remove(&'static str),
    /// A read that waits, and so folds, emits, repairs and erases.
    Fold(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Append,
    Import,
    Deploy,
    Takeover,
    Delete,
    Rebuild,
    Remove,
    Fold,
    /// Of a server.
    Start,
}

fn rows(inputs: &[Input]) -> String {
    let row = |it: &Input| json!({"stream": it.stream, "type": "T", "data": it.data(), "time": it.time()});
    ndjson(inputs.iter().map(row))
}

impl Step {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Append(_) => Kind::Append,
            Self::Import(_) => Kind::Import,
            Self::Deploy(..) => Kind::Deploy,
            Self::Takeover(..) => Kind::Takeover,
            Self::Delete(..) => Kind::Delete,
            Self::Rebuild(_) => Kind::Rebuild,
            Self::Remove(_) => Kind::Remove,
            Self::Fold(_) => Kind::Fold,
        }
    }

    pub fn needs_server(&self) -> bool {
        matches!(self, Self::Append(inputs) if inputs.len() > 1)
    }

    /// The exit code and the status that tell a retry that the first try has done it.
    pub fn done_before(&self) -> Option<(i32, u16)> {
        match self {
            Self::Import(_) => Some((4, 409)),
            Self::Delete(..) | Self::Remove(_) => Some((3, 404)),
            _ => None,
        }
    }

    /// A file to import goes into `scratch`.
    pub fn arguments(&self, scratch: &Path) -> Vec<String> {
        let words = |line: String| line.split(' ').map(String::from).collect::<Vec<_>>();
        let with_file =
            |line, file: &Path| [words(line), vec![file.display().to_string()]].concat();
        match self {
            Self::Append(inputs) => {
                let [it @ Input { number, stream }] = &inputs[..] else { panic!("{self:?}") };
                words(format!("append {stream} T {} --id {number} --time {}", it.data(), it.time()))
            }
            Self::Import(inputs) => {
                let file = scratch.join("import.ndjson");
                fs::write(&file, rows(inputs)).unwrap();
                with_file("import".into(), &file)
            }
            Self::Deploy(name, module) | Self::Takeover(name, module) => {
                with_file(format!("deploy {name}"), &module.file())
            }
            Self::Delete(inputs, revision) => {
                let only = revision.map(|it| format!(" --revision {it}")).unwrap_or_default();
                words(format!("delete {}{only}", inputs[0].stream))
            }
            Self::Rebuild(name) => words(format!("rebuild {name}")),
            Self::Remove(name) => words(format!("remove {name}")),
            Self::Fold(name) => words(format!("query {name} --limit 1")),
        }
    }

    /// The method, the path within the tenant, and the body.
    pub fn request(&self) -> (&'static str, String, Vec<u8>) {
        match self {
            Self::Append(inputs) => {
                let part = |it: &Input| {
                    let id = it.number.to_string();
                    let event =
                        json!({"type": "T", "data": it.data(), "time": it.time(), "id": id});
                    json!({"stream": it.stream, "events": [event]})
                };
                let body = json!({"streams": inputs.iter().map(part).collect::<Value>()});
                ("POST", "append".into(), body.to_string().into())
            }
            Self::Import(inputs) => ("POST", "import".into(), rows(inputs).into()),
            Self::Deploy(name, module) | Self::Takeover(name, module) => {
                ("PUT", format!("projections/{name}"), fs::read(module.file()).unwrap())
            }
            Self::Delete(inputs, revision) => {
                let only = revision.map(|it| format!("?revision={it}")).unwrap_or_default();
                ("DELETE", format!("streams/{}{only}", inputs[0].stream), Vec::new())
            }
            Self::Rebuild(name) => ("POST", format!("projections/{name}/rebuild"), Vec::new()),
            Self::Remove(name) => ("DELETE", format!("projections/{name}"), Vec::new()),
            Self::Fold(name) => ("GET", format!("projections/{name}/results?limit=1"), Vec::new()),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Import(inputs) => write!(to, "Import({} from {:?})", inputs.len(), inputs[0]),
            step => write!(to, "{step:?}"),
        }
    }
}
