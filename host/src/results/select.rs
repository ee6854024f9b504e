//! Turns a query into SQL. Users' values are always bound, never written into it.

use rusqlite::Connection;
use rusqlite::types::Value;

use super::fields;
use crate::model::{Comparison, Error, Fields, Filter, Json, Operand, Query, Result};

const MOST_FILTERS: usize = 100;
const MOST_WORDS: usize = 100;

/// SQL with the values that it binds.
pub(super) struct Select {
    pub sql: String,
    pub values: Vec<Value>,
}

struct Writer<'a> {
    connection: &'a Connection,
    states: &'a str,
    fields: &'a Fields,
    values: Vec<Value>,
}

/// The last result of the page before.
#[derive(Clone, Copy)]
pub(crate) struct After<'a> {
    pub key: &'a str,
    /// The field that is sorted by, if it has one.
    pub value: Option<&'a Json>,
}

/// Whether a result matches, as an expression.
pub(super) fn condition(
    connection: &Connection,
    states: &str,
    fields: &Fields,
    query: &Query,
) -> Result<Select> {
    if query.filters.len() > MOST_FILTERS {
        return Err(Error::Input(format!("a query can have at most {MOST_FILTERS} filters")));
    }
    let mut writer = Writer { connection, states, fields, values: Vec::new() };
    let mut conditions = vec!["TRUE".to_owned()];
    if !query.prefix.is_empty() {
        // No UTF-8 has the byte FF, so this is just past every key with the prefix.
        let prefix = writer.bind(query.prefix.clone());
        conditions.push(format!("key >= {prefix} AND key < {prefix} || CAST(x'ff' AS TEXT)"));
    }
    for filter in &query.filters {
        conditions.push(writer.filter(filter)?);
    }
    if let Some(text) = &query.search {
        conditions.push(writer.search(text)?);
    }
    Ok(Select { sql: conditions.join(" AND "), values: writer.values })
}

pub(super) fn select(
    connection: &Connection,
    states: &str,
    fields: &Fields,
    query: &Query,
    after: Option<After<'_>>,
) -> Result<Select> {
    let Select { sql, values } = condition(connection, states, fields, query)?;
    let (mut writer, mut conditions) = (Writer { connection, states, fields, values }, vec![sql]);
    conditions.extend(after.map(|after| writer.after(query, after)));
    let direction = if query.descending { " DESC" } else { "" };
    let first =
        query.order_by.as_ref().map(|field| format!("{}{direction}, ", fields::value(field)));
    let limit = writer.bind(query.limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(-1));
    let sql = format!(
        "SELECT key, state FROM {states} WHERE {} ORDER BY {}key{direction} LIMIT +{limit}",
        conditions.join(" AND "),
        first.unwrap_or_default(),
    );
    Ok(Select { sql, values: writer.values })
}

impl Writer<'_> {
    fn bind(&mut self, value: impl Into<Value>) -> String {
        self.values.push(value.into());
        format!("?{}", self.values.len())
    }

    /// Missing values sort first.
    fn after(&mut self, query: &Query, after: After<'_>) -> String {
        let (key, sign) =
            (self.bind(after.key.to_owned()), if query.descending { '<' } else { '>' });
        let Some(value) = query.order_by.as_ref().map(fields::value) else {
            return format!("key {sign} {key}");
        };
        match (after.value.map(|json| self.bind(json.to_string())), query.descending) {
            (None, false) => format!("({value} IS NOT NULL OR key > {key})"),
            (None, true) => format!("({value} IS NULL AND key < {key})"),
            (Some(json), false) => {
                format!("{value} >= ({json} ->> '$') AND ({value}, key) > ({json} ->> '$', {key})")
            }
            (Some(json), true) => {
                format!("({value} IS NULL OR ({value}, key) < ({json} ->> '$', {key}))")
            }
        }
    }

    /// SQLite sees `true` as 1 and an object as text, and sorts all numbers before all text. So each way
    /// of matching names its JSON type, and its own stretch of the index.
    fn filter(&mut self, filter: &Filter) -> Result<String> {
        let value = fields::value(&filter.field);
        let kind = format!("json_type(state, {})", fields::path(&filter.field));
        let sign = match filter.comparison {
            Comparison::Equal | Comparison::NotEqual => "=",
            Comparison::Less => "<",
            Comparison::AtMost => "<=",
            Comparison::Greater => ">",
            Comparison::AtLeast => ">=",
        };
        let (word, text) = match &filter.operand {
            Operand::Word(word) => (word.as_str(), word),
            Operand::Text(text) => ("", text),
        };
        let mut ways = Vec::new();
        match word {
            "true" | "false" if sign == "=" => {
                ways.push(format!("{value} = {word} AND {kind} = '{word}'"))
            }
            "null" if sign == "=" => ways.push(format!("{value} IS NULL")),
            _ if let Some(number) = number(word) => {
                let stretch = if sign.starts_with('>') {
                    format!(" AND {value} < ''")
                } else {
                    String::new()
                };
                ways.push(format!(
                    "{value} {sign} {}{stretch} AND {kind} IN ('integer', 'real')",
                    self.bind(number)
                ));
            }
            _ => {}
        }
        // Two ways cannot be read from an index in order, so one that can match nothing is left out.
        if ways.is_empty() || !self.fields.index.contains(&filter.field) || self.has_text(&value)? {
            let stretch =
                if sign.starts_with('<') { format!(" AND {value} >= ''") } else { String::new() };
            ways.push(format!(
                "{value} {sign} {}{stretch} AND {kind} = 'text'",
                self.bind(text.clone())
            ));
        }
        let negation = if filter.comparison == Comparison::NotEqual { " IS NOT TRUE" } else { "" };
        Ok(format!("({}){negation}", ways.join(" OR ")))
    }

    fn has_text(&self, indexed_value: &str) -> Result<bool> {
        let sql = format!("SELECT 1 FROM {} WHERE {indexed_value} >= ''", self.states);
        Ok(self.connection.prepare_cached(&sql)?.exists([])?)
    }

    /// Each word is quoted, so none is taken for one of FTS5's operators.
    fn search(&mut self, text: &str) -> Result<String> {
        if self.fields.search.is_empty() {
            return Err(Error::input("this projection declares no fields to search"));
        }
        let words = text.split(|next: char| {
            next.is_whitespace() || next.is_control() || next.is_ascii_punctuation()
        });
        let words: Vec<_> = words.filter(|word| !word.is_empty()).map(fields::quoted).collect();
        if text.trim().is_empty() || words.len() > MOST_WORDS {
            return Err(Error::Input(format!("a search needs from 1 to {MOST_WORDS} words")));
        }
        if words.is_empty() {
            return Ok("FALSE".into());
        }
        let search = fields::search_table(self.states);
        Ok(format!(
            "id IN (SELECT rowid FROM {search} WHERE {search} MATCH {})",
            self.bind(words.join(" "))
        ))
    }
}

fn number(word: &str) -> Option<Value> {
    let number: serde_json::Number = word.parse().ok()?;
    number.as_i64().map(Value::Integer).or(number.as_f64().map(Value::Real))
}
