//! Users' own SQL, on a connection that can only read.

mod events;
mod limited;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashSet;
use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use serde_json::Value;

pub(crate) use self::events::NAME as EVENTS;
pub(crate) use self::limited::{Limited, run_for_parent};
use crate::database::WAIT_FOR_WRITER;
use crate::model::{Error, Result};

const ONLY_SELECT: &str = "only a SELECT can be run here, with no PRAGMA functions or extensions";

/// Sees `events`, and every projection's view.
pub(crate) struct Reader {
    connection: Connection,
    views_read: Arc<Mutex<HashSet<String>>>,
    reads_events: Arc<AtomicBool>,
}

/// One row of an SQL query.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SqlRow<'a> {
    /// The columns' names. One that comes again gets `:1`, `:2` and so on.
    pub columns: &'a [String],
    /// Null, numbers and text. A blob is given as hexadecimal text, and so is not told from text.
    pub values: Vec<Value>,
}

impl serde::Serialize for SqlRow<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.columns.iter().zip(&self.values))
    }
}

/// SQLite's own failures stay the operator's. The rest are the query's.
fn blame(error: rusqlite::Error) -> Error {
    use ErrorCode::{
        AuthorizationForStatementDenied, OutOfMemory, ReadOnly, TooBig, TypeMismatch, Unknown,
    };
    match &error {
        rusqlite::Error::SqlInputError { msg, .. } => Error::Input(format!("bad SQL: {msg}")),
        rusqlite::Error::SqliteFailure(failure, _) => match failure.code {
            AuthorizationForStatementDenied | ReadOnly => Error::input(ONLY_SELECT),
            Unknown | TooBig | TypeMismatch => Error::Input(format!("bad SQL: {error}")),
            OutOfMemory => {
                Error::input("the query needs more memory than it may have; see `sql_memory_bytes`")
            }
            _ => error.into(),
        },
        _ => Error::Input(format!("bad SQL: {error}")),
    }
}

impl Reader {
    pub fn open(results: &Path, events: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut connection = Connection::open_with_flags(results, flags)?;
        connection.busy_timeout(WAIT_FOR_WRITER)?;
        // Otherwise a mistyped "column" silently becomes a string.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        let reads_events = events::add_to(&connection, events.into())?;
        let views_read = Arc::<Mutex<HashSet<String>>>::default();
        let seen = views_read.clone();
        // An allow-list, because a read-only connection would still ATTACH other files.
        connection.authorizer(Some(move |context: AuthContext<'_>| match context.action {
            AuthAction::Read { table_name, .. } => {
                if table_name.starts_with('_') {
                    seen.lock().extend(context.accessor.map(str::to_ascii_lowercase));
                }
                Authorization::Allow
            }
            AuthAction::Function { function_name: "load_extension" | "fts3_tokenizer" } => {
                Authorization::Deny
            }
            AuthAction::Select | AuthAction::Recursive | AuthAction::Function { .. } => {
                Authorization::Allow
            }
            _ => Authorization::Deny,
        }))?;
        Ok(Self { connection, views_read, reads_events })
    }
}

pub(crate) trait Runner {
    /// The views that the query reads, in lower case.
    fn views(&self, sql: &str) -> Result<HashSet<String>>;

    /// Returns the columns' names.
    fn run(
        &self,
        sql: &str,
        each: &mut dyn FnMut(SqlRow<'_>) -> ControlFlow<()>,
    ) -> Result<Vec<String>>;
}

impl Runner for Reader {
    fn views(&self, sql: &str) -> Result<HashSet<String>> {
        let statement = self.connection.prepare(sql).map_err(blame)?;
        if statement.column_count() == 0 || !statement.readonly() {
            return Err(Error::input(ONLY_SELECT));
        }
        let mut views = std::mem::take(&mut *self.views_read.lock());
        views.extend(self.reads_events.load(Relaxed).then(|| EVENTS.into()));
        Ok(views)
    }

    fn run(
        &self,
        sql: &str,
        each: &mut dyn FnMut(SqlRow<'_>) -> ControlFlow<()>,
    ) -> Result<Vec<String>> {
        let mut statement = self.connection.prepare(sql).map_err(blame)?;
        let mut columns = distinct(statement.column_names());
        let mut rows = statement.query([]).map_err(blame)?;
        let mut is_first = true;
        while let Some(row) = rows.next().map_err(blame)? {
            // The first step prepares the query again if a takeover has changed its columns.
            if std::mem::take(&mut is_first) {
                columns = distinct(row.as_ref().column_names());
            }
            let values = (0..columns.len()).map(|index| json(row.get_ref_unwrap(index))).collect();
            if each(SqlRow { columns: &columns, values }).is_break() {
                break;
            }
        }
        Ok(columns)
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = HashSet::default();
    let unused = |name: &str| {
        let mut spellings =
            (0..).map(|nth| if nth == 0 { name.into() } else { format!("{name}:{nth}") });
        spellings.find(|spelling: &String| seen.insert(spelling.clone())).unwrap_or_default()
    };
    names.map(unused).collect()
}

fn json(value: ValueRef<'_>) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) if number.is_finite() => number.into(),
        ValueRef::Real(number) => number.to_string().into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => {
            bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into()
        }
    }
}
