//! All that the command line does, whether on the files themselves or through a server.

mod local;
mod remote;

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

pub use self::local::Local;
pub use self::remote::Client;
use crate::backup::{self, Backup};
use crate::import::{Import, Imported};
use crate::inputs::Read;
use crate::log::Deleted;
use crate::model::{
    Append, Event, Freshness, Limit, Limits, Query, Receipt, Result, Revision, Stream,
};
use crate::results::Entry;
use crate::sql::SqlRow;
use crate::store::{
    Answer, AsOf, Checked, Deploy, Deployed, Info, SqlAnswer, Status, Update, Verified,
};
use crate::tenants::{NewToken, Scope, Token, Usage};

/// Takes items one by one, until it breaks.
pub type Each<'a, T> = &'a mut dyn FnMut(T) -> ControlFlow<()>;

/// What can be done to a projection that answers with its status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// [`Store::rebuild`](crate::Store::rebuild)
    Rebuild,
    /// [`Store::pause`](crate::Store::pause)
    Pause,
    /// [`Store::resume`](crate::Store::resume)
    Resume,
    /// [`Store::skip`](crate::Store::skip)
    Skip,
}

/// What to import.
pub enum Upload<'a> {
    /// A file.
    Path(&'a Path),
    /// A reader, and what messages call it.
    Reader(&'a str, &'a mut dyn io::Read),
}

/// One tenant of a data folder, on this machine ([`Local`]) or behind a server ([`Client`]).
///
/// Where [`Store`](crate::Store) has a method of the same name, this does the same. It is not meant to be
/// implemented elsewhere, and gains a method with each new command.
pub trait Api {
    /// Appends to one or more streams, all or nothing.
    fn append_all(&self, parts: &[Append]) -> Result<Vec<Receipt>>;
    /// Imports a file, all or nothing.
    fn import(&self, upload: Upload<'_>, options: &Import) -> Result<Imported>;
    /// Gives the lines of an export.
    fn export(&self, each: Each<'_, String>) -> Result<()>;
    /// Reads at most `limit` events.
    fn read(&self, read: &Read, limit: usize, each: Each<'_, Event>) -> Result<()>;
    /// Reads events, and then those that come. It gives None whenever there are no more for the moment.
    fn follow_events(&self, read: &Read, each: Each<'_, Option<Event>>) -> Result<()>;
    /// Lists streams.
    fn streams(&self, prefix: &str, freshness: Freshness, each: Each<'_, Stream>) -> Result<()>;
    /// Deletes a stream, or one of its events.
    fn delete(&self, stream: &str, revision: Option<Revision>) -> Result<Deleted>;

    /// Deploys a `.wasm`, `.js` or `.ts` file, or a project, which is built on this machine.
    fn deploy_path(&self, name: &str, source: &Path, options: &Deploy) -> Result<Deployed>;
    /// Has the version that was live before take over again.
    fn rollback(&self, name: &str) -> Result<Deployed>;
    /// Rebuilds, pauses, resumes or skips.
    fn act(&self, name: &str, action: Action) -> Result<Status>;
    /// Compares the results with a refold.
    fn verify(&self, name: &str) -> Result<Verified>;
    /// Removes a projection.
    fn remove(&self, name: &str) -> Result<()>;
    /// One projection's status.
    fn status(&self, name: &str) -> Result<Status>;
    /// Every projection's status.
    fn statuses(&self) -> Result<Vec<Status>>;
    /// The end of what a projection has printed.
    fn logs(&self, name: &str) -> Result<String>;

    /// Reads one result. A key without a state is an error.
    fn get(&self, name: &str, key: &str, freshness: Freshness) -> Result<Answer>;
    /// Reads results, all from one moment.
    fn query(
        &self,
        name: &str,
        query: &Query,
        freshness: Freshness,
        each: Each<'_, Entry>,
    ) -> Result<AsOf>;
    /// Gives a snapshot and then changes, and None whenever there are no more for the moment.
    fn follow_results(
        &self,
        name: &str,
        query: &Query,
        freshness: Freshness,
        each: Each<'_, Option<Update>>,
    ) -> Result<()>;
    /// Runs one `SELECT`.
    fn sql(
        &self,
        sql: &str,
        freshness: Freshness,
        each: &mut dyn FnMut(SqlRow<'_>) -> ControlFlow<()>,
    ) -> Result<SqlAnswer>;

    /// Where the files are, and the log's last position.
    fn info(&self) -> Result<Info>;
    /// Reads the tenant's files whole, for damage.
    fn check(&self) -> Result<Checked>;
    /// Makes the changes, if there are any, and returns all the limits.
    fn limits(&self, changes: &[(Limit, u64)]) -> Result<Limits>;
    /// What the tenant has used.
    fn usage(&self) -> Result<Usage>;

    /// Creates another tenant.
    fn create_tenant(&self, name: &str) -> Result<()>;
    /// The names of all tenants.
    fn tenants(&self) -> Result<Vec<String>>;
    /// Removes a tenant with all of its data and tokens.
    fn remove_tenant(&self, name: &str) -> Result<()>;
    /// Makes a token for this tenant, or an admin's.
    fn create_token(&self, scopes: &[Scope]) -> Result<NewToken>;
    /// The tokens of all tenants.
    fn tokens(&self) -> Result<Vec<Token>>;
    /// Revokes a token by its id.
    fn revoke_token(&self, id: &str) -> Result<()>;

    /// Writes a backup of the tenants in `only`, or of all if it is empty. Writers go on meanwhile.
    fn backup_to(&self, out: &mut dyn io::Write, only: &[String]) -> Result<()>;
    /// As [`Api::backup_to`], into a file. It replaces only an earlier backup, and only with a whole one.
    fn backup(&self, path: &Path, only: &[String]) -> Result<Backup> {
        backup::save(path, |out| self.backup_to(out, only))
    }
}
