//! A build's indexes, its full-text table and its view. Users' field names reach SQL only through here.

use rusqlite::Connection;

use crate::model::{Field, Fields, Result};

/// A name as an SQL identifier.
pub(super) fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A field as an SQL string that holds its JSON path. An index serves only this very spelling.
pub(super) fn path(field: &Field) -> String {
    let labels: String = field.keys().map(|key| format!(".{}", serde_json::json!(key))).collect();
    format!("'${}'", labels.replace('\'', "''"))
}

/// A field's value as an SQL expression.
pub(super) fn value(field: &Field) -> String {
    format!("json_extract(state, {})", path(field))
}

pub(super) fn search_table(states: &str) -> String {
    format!("{states}_search")
}

/// Triggers keep the full-text table in step, so it commits with the states however they are written.
pub(super) fn create(connection: &Connection, states: &str, fields: &Fields) -> Result<()> {
    for (nth, field) in fields.index.iter().enumerate() {
        connection.execute(
            &format!("CREATE INDEX {states}_by_{nth} ON {states} ({}, key)", value(field)),
            [],
        )?;
    }
    if fields.search.is_empty() {
        return Ok(());
    }
    let search = search_table(states);
    let text_of = |row: &str| {
        let words = fields.search.iter().map(|field| {
            // A word is taken out by its text, and SQLite's own for a real changes with its version.
            format!(
                "SELECT iif(type = 'real', {row}.state -> fullkey, atom) AS atom
                 FROM json_tree({row}.state, {}) WHERE type IN ('text', 'integer', 'real')",
                path(field)
            )
        });
        format!(
            "(SELECT group_concat(atom, ' ') FROM ({}))",
            words.collect::<Vec<_>>().join(" UNION ALL ")
        )
    };
    // The tokenizer knows Unicode 6.1, and takes any newer sign for a letter.
    let signs = [
        '\u{20a0}'..='\u{20cf}',
        '\u{2300}'..='\u{23ff}',
        '\u{2b00}'..='\u{2bff}',
        '\u{fe00}'..='\u{fe0f}',
        '\u{1f300}'..='\u{1faff}',
    ];
    let signs: String = signs.into_iter().flatten().collect();
    let (old, new) = (text_of("old"), text_of("new"));
    let add = format!("INSERT INTO {search} (rowid, text) VALUES (new.id, {new});");
    let remove =
        format!("INSERT INTO {search} ({search}, rowid, text) VALUES ('delete', old.id, {old});");
    Ok(connection.execute_batch(&format!(
        "CREATE VIRTUAL TABLE {search} USING fts5 (
             text, content = '', columnsize = 0,
             tokenize = \"unicode61 remove_diacritics 2 categories 'L* N* Co M*' separators '{signs}'\"
         );
         INSERT INTO {search} (rowid, text) SELECT new.id, {new} FROM {states} AS new;
         CREATE TRIGGER {search}_add AFTER INSERT ON {states} BEGIN {add} END;
         CREATE TRIGGER {search}_remove AFTER DELETE ON {states} BEGIN {remove} END;
         CREATE TRIGGER {search}_change AFTER UPDATE ON {states} WHEN {old} IS NOT {new} BEGIN {remove} {add} END;"
    ))?)
}

/// Runs `write` without the indexes and the full-text table, and then makes them again.
pub(super) fn anew(
    connection: &Connection,
    states: &str,
    fields: &Fields,
    write: impl FnOnce() -> Result<()>,
) -> Result<()> {
    // Those that `create` has named. The triggers of followers and readers stay.
    let made = "SELECT printf('DROP %s %s;', type, name) FROM sqlite_schema
                WHERE type IN ('index', 'trigger') AND tbl_name = ?1 AND name GLOB ?1 || '_*'";
    let drops: String = connection
        .prepare(made)?
        .query_map([states], |row| row.get::<_, String>(0))?
        .collect::<Result<_, _>>()?;
    connection.execute_batch(&drops)?;
    drop(connection, states)?;
    write()?;
    create(connection, states, fields)
}

/// A word that is taken out stays in the full-text table, marked as gone, until that is merged.
pub(super) fn purge(connection: &Connection, states: &str, fields: &Fields) -> Result<()> {
    if !fields.search.is_empty() {
        let search = search_table(states);
        connection.execute(&format!("INSERT INTO {search} ({search}) VALUES ('optimize')"), [])?;
    }
    Ok(())
}

/// The indexes and triggers go with the states.
pub(super) fn drop(connection: &Connection, states: &str) -> Result<()> {
    Ok(connection.execute_batch(&format!("DROP TABLE IF EXISTS {}", search_table(states)))?)
}

pub(super) fn create_view(
    connection: &Connection,
    name: &str,
    states: &str,
    fields: &Fields,
) -> Result<()> {
    let column = |field: &Field| {
        let name = field.to_string();
        let is_taken =
            ["key", "state", "true", "false"].iter().any(|own| own.eq_ignore_ascii_case(&name));
        format!(
            ", {} AS {}",
            value(field),
            quoted(&if is_taken { format!("state.{name}") } else { name })
        )
    };
    let columns: String = fields.index.iter().map(column).collect();
    connection.execute(
        &format!("CREATE VIEW {} AS SELECT key, state{columns} FROM {states}", quoted(name)),
        [],
    )?;
    Ok(())
}
