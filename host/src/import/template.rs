//! Text with `{field}` in it. `{{` and `}}` stand for braces.

use super::row::Row;
use crate::model::{Error, Result};

pub(super) struct Template {
    flag: &'static str,
    parts: Vec<Part>,
}

enum Part {
    Letter(char),
    Field(String),
}

impl Template {
    pub fn parse(flag: &'static str, template: &str) -> Result<Self> {
        let refused = |cause| Error::Input(format!("{flag} {template:?}: {cause}"));
        let (mut parts, mut rest) = (Vec::new(), template);
        while let Some(first) = rest.chars().next() {
            let (part, length) = match first {
                _ if rest.starts_with("{{") || rest.starts_with("}}") => (Part::Letter(first), 2),
                '{' => {
                    let end = rest.find('}').ok_or_else(|| refused("a `{` is never closed"))?;
                    match rest[1..end].trim() {
                        "" => return Err(refused("`{}` names no field")),
                        name => (Part::Field(name.into()), end + 1),
                    }
                }
                '}' => return Err(refused("a `}` closes nothing; write `}}` for the character")),
                _ => (Part::Letter(first), first.len_utf8()),
            };
            parts.push(part);
            rest = &rest[length..];
        }
        Ok(Self { flag, parts })
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Field(name) => Some(name.as_str()),
            Part::Letter(_) => None,
        })
    }

    /// A field with no value is an error: leaving it out would merge rows that do not belong together.
    pub fn fill(&self, row: &dyn Row) -> Result<String> {
        let mut filled = String::with_capacity(64);
        for part in &self.parts {
            match part {
                Part::Letter(letter) => filled.push(*letter),
                Part::Field(name) => {
                    filled.push_str(&row.text(name)?.ok_or_else(|| self.missing(name, row))?)
                }
            }
        }
        Ok(filled)
    }

    fn missing(&self, name: &str, row: &dyn Row) -> Error {
        let flag = self.flag;
        Error::Input(format!("{flag} needs {name:?}, which {}", row.lack(name)))
    }
}
