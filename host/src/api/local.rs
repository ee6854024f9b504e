//! The API on the files themselves.

use std::cell::OnceCell;
use std::io::Write;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Action, Api, Each, Upload};
use crate::backup;
use crate::database;
use crate::import::{Import, Imported};
use crate::inputs::Read;
use crate::log::Deleted;
use crate::model::{
    Append, ErrorKind, Event, Freshness, Limit, Limits, Query, Receipt, Result, Revision, Stream,
};
use crate::results::Entry;
use crate::sql::SqlRow;
use crate::store::{
    self, Answer, AsOf, Checked, Deploy, Deployed, EventFollower, Follower, Info, SqlAnswer,
    Status, Store, Update, Verified,
};
use crate::tenants::{JOINED, NewToken, Scope, Tenants, Token, Usage};

const FOLLOW_POLL: Duration = Duration::from_millis(50);

/// A tenant of a data folder on this machine. It is opened, and created, when it is first needed.
pub struct Local {
    data: PathBuf,
    tenant: String,
    store: OnceCell<Store>,
    prepare: Box<dyn Fn(Store) -> Store>,
}

/// Calls `each` until it breaks or an item is an error.
fn feed<T>(mut items: impl Iterator<Item = Result<T>>, each: Each<'_, T>) -> Result<()> {
    let stopped = items.try_for_each(|item| match item {
        Ok(item) => each(item).map_break(Ok),
        Err(error) => ControlFlow::Break(Err(error)),
    });
    stopped.break_value().unwrap_or(Ok(()))
}

/// Gives `each` the items of page after page. After the last for the moment, it waits and has `fold` run.
fn follow<T>(
    mut page: impl FnMut() -> Result<(Vec<T>, bool)>,
    fold: impl Fn() -> Result<()>,
    each: Each<'_, Option<T>>,
) -> Result<()> {
    loop {
        let (items, has_more) = page()?;
        if items
            .into_iter()
            .map(Some)
            .chain((!has_more).then_some(None))
            .try_for_each(&mut *each)
            .is_break()
        {
            return Ok(());
        }
        if !has_more {
            std::thread::sleep(FOLLOW_POLL);
            // As with a server, a follower outlasts a fault or a pause.
            fold().or_else(|error| {
                if error.kind() == ErrorKind::Projection { Ok(()) } else { Err(error) }
            })?;
        }
    }
}

impl Local {
    /// `prepare` sets the store's options once it is open.
    pub fn new(data: &Path, tenant: &str, prepare: impl Fn(Store) -> Store + 'static) -> Self {
        Self {
            data: data.into(),
            tenant: tenant.into(),
            store: OnceCell::new(),
            prepare: Box::new(prepare),
        }
    }

    fn store(&self) -> Result<&Store> {
        if let Some(store) = self.store.get() {
            return Ok(store);
        }
        // On a node that is stopped, a new folder would pass for the tenant that other nodes serve.
        if self.data.join(JOINED).exists()
            && !store::tenant_folder(&self.data, &self.tenant)?.exists()
        {
            return Err(database::not_alone());
        }
        let store = (self.prepare)(Store::open_tenant(&self.data, &self.tenant)?);
        Ok(self.store.get_or_init(|| store))
    }

    fn all(&self) -> Result<Tenants> {
        Tenants::open(&self.data)
    }
}

impl Api for Local {
    fn append_all(&self, parts: &[Append]) -> Result<Vec<Receipt>> {
        self.store()?.append_all(parts)
    }

    fn import(&self, upload: Upload<'_>, options: &Import) -> Result<Imported> {
        match upload {
            Upload::Path(path) => self.store()?.import(path, options),
            Upload::Reader(name, reader) => self.store()?.import_from(name, reader, options),
        }
    }

    fn export(&self, each: Each<'_, String>) -> Result<()> {
        feed(self.store()?.export()?, each)
    }

    fn read(&self, read: &Read, limit: usize, each: Each<'_, Event>) -> Result<()> {
        feed(self.store()?.read(read)?.take(limit), each)
    }

    fn follow_events(&self, read: &Read, each: Each<'_, Option<Event>>) -> Result<()> {
        let (store, mut follower) = (self.store()?, EventFollower::new(read.clone(), None)?);
        let page = || {
            let page = store.next_events(&mut follower)?;
            Ok((page.events.into_iter().map(|(event, _)| event).collect(), page.has_more))
        };
        follow(page, || store.wait_for_outputs(read.freshness), each)
    }

    fn streams(&self, prefix: &str, freshness: Freshness, each: Each<'_, Stream>) -> Result<()> {
        self.store()?.wait_for_outputs(freshness)?;
        feed(self.store()?.streams(prefix), each)
    }

    fn delete(&self, stream: &str, revision: Option<Revision>) -> Result<Deleted> {
        self.store()?.delete(stream, revision)
    }

    fn deploy_path(&self, name: &str, source: &Path, options: &Deploy) -> Result<Deployed> {
        let store = self.store()?;
        // With no server, nobody else would build a later version. A first one is folded when it is read.
        let options = Deploy {
            no_wait: options.no_wait && !store.projections()?.contains(&name.into()),
            ..*options
        };
        store::from_path(name, source, &store.limits()?, |wasm| {
            store.deploy_with(name, wasm, &options)
        })
    }

    fn rollback(&self, name: &str) -> Result<Deployed> {
        self.store()?.rollback(name)
    }

    fn act(&self, name: &str, action: Action) -> Result<Status> {
        let act = match action {
            Action::Rebuild => Store::rebuild,
            Action::Pause => Store::pause,
            Action::Resume => Store::resume,
            Action::Skip => Store::skip,
        };
        act(self.store()?, name)
    }

    fn verify(&self, name: &str) -> Result<Verified> {
        self.store()?.verify(name)
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.store()?.remove(name)
    }

    fn status(&self, name: &str) -> Result<Status> {
        self.store()?.status(name)
    }

    fn statuses(&self) -> Result<Vec<Status>> {
        self.store()?.statuses()
    }

    fn logs(&self, name: &str) -> Result<String> {
        self.store()?.logs(name)
    }

    fn get(&self, name: &str, key: &str, freshness: Freshness) -> Result<Answer> {
        self.store()?.get(name, key, freshness)?.or_not_found(name)
    }

    fn query(
        &self,
        name: &str,
        query: &Query,
        freshness: Freshness,
        each: Each<'_, Entry>,
    ) -> Result<AsOf> {
        self.store()?.query(name, query, freshness, each)
    }

    fn follow_results(
        &self,
        name: &str,
        query: &Query,
        freshness: Freshness,
        each: Each<'_, Option<Update>>,
    ) -> Result<()> {
        let store = self.store()?;
        let mut follower = Follower::new(store, name, query.clone(), freshness, None)?;
        let page = || {
            let page = store.updates(&mut follower)?;
            Ok((page.updates.into_iter().map(|(update, _)| update).collect(), page.has_more))
        };
        follow(page, || store.wait_for(name, Freshness::default()), each)
    }

    fn sql(
        &self,
        sql: &str,
        freshness: Freshness,
        each: &mut dyn FnMut(SqlRow<'_>) -> ControlFlow<()>,
    ) -> Result<SqlAnswer> {
        self.store()?.sql(sql, freshness, each)
    }

    fn info(&self) -> Result<Info> {
        self.store()?.info()
    }

    fn check(&self) -> Result<Checked> {
        self.store()?.check()
    }

    fn limits(&self, changes: &[(Limit, u64)]) -> Result<Limits> {
        if !changes.is_empty() {
            self.store()?.set_limits(changes)?;
        }
        self.store()?.limits()
    }

    fn usage(&self) -> Result<Usage> {
        self.all()?.usage(&self.tenant, self.store()?, &Default::default())
    }

    fn create_tenant(&self, name: &str) -> Result<()> {
        self.all()?.create(name)
    }

    fn tenants(&self) -> Result<Vec<String>> {
        self.all()?.names()
    }

    fn remove_tenant(&self, name: &str) -> Result<()> {
        self.all()?.remove(name)
    }

    fn create_token(&self, scopes: &[Scope]) -> Result<NewToken> {
        self.store()?;
        self.all()?.create_token(Some(&self.tenant), scopes)
    }

    fn tokens(&self) -> Result<Vec<Token>> {
        self.all()?.tokens()
    }

    fn revoke_token(&self, id: &str) -> Result<()> {
        self.all()?.revoke(id)
    }

    fn backup_to(&self, out: &mut dyn Write, only: &[String]) -> Result<()> {
        let copy_log = |name: &str| Store::open_tenant(&self.data, name)?.copy_log();
        backup::write(&self.all()?, only, copy_log, out)
    }
}
