//! The API through a server.

mod http;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};
use ureq::SendBody;
use ureq::http::Method;

use self::http::{Http, Target, encoded};
use super::{Action, Api, Each, Upload};
use crate::import::{Import, Imported};
use crate::inputs::Read;
use crate::log::Deleted;
use crate::model::{
    Append, Error, Event, Freshness, Limit, Limits, Query, Receipt, Result, Revision, Stream, names,
};
use crate::protocol::{
    self, AS_OF_HEADER, Appends, BackupParams, Code, DeleteParams, DeployParams, EventPage,
    ImportAnswer, ImportParams, Logs, NDJSON, Named, Paging, Prefix, QueryParams, ReadParams,
    Receipts, SqlRequest, SqlRows, Statuses, StreamPage, TenantPage, TokenPage, TokenRequest,
    Waiting,
};
use crate::results::Entry;
use crate::sql::SqlRow;
use crate::store::{
    self, Answer, AsOf, Checked, Deploy, Deployed, Info, SqlAnswer, Status, Update, Verified,
};
use crate::tenants::{NewToken, Scope, Token, Usage};

/// A tenant of a server.
pub struct Client {
    http: Http,
    tenant: String,
    /// The tenant's folder, if the server is on this machine.
    folder: Option<std::path::PathBuf>,
}

impl Client {
    /// A client of the server at `url`. Its certificate is checked against the system's roots.
    pub fn new(url: &str, token: Option<&str>, tenant: &str) -> Result<Self> {
        names::check_tenant(tenant)?;
        if !(url.starts_with("http://") || url.starts_with("https://")) {
            return Err(Error::Input(format!(
                "the URL {url:?} must start with http:// or https://"
            )));
        }
        let host = url.parse::<ureq::http::Uri>().ok().and_then(|uri| uri.host().map(String::from));
        let is_local =
            host.is_some_and(|host| matches!(host.as_str(), "localhost" | "127.0.0.1" | "[::1]"));
        Ok(Self { http: Http::new(url, token, is_local), tenant: tenant.into(), folder: None })
    }

    /// A client of the server that holds the data folder, if one does. The default token is the admin's.
    ///
    /// As with no server, the tenant is created when it is first needed.
    pub fn of_folder(data: &Path, token: Option<&str>, tenant: &str) -> Result<Option<Self>> {
        let Some(url) = protocol::running_server(data)? else { return Ok(None) };
        let admin = || protocol::admin_token(data);
        let (secret, folder) =
            (token.map_or_else(admin, |it| Ok(it.into()))?, store::tenant_folder(data, tenant)?);
        Ok(Some(Self {
            http: Http::new(&url, Some(&secret), true),
            tenant: tenant.into(),
            folder: token.is_none().then_some(folder),
        }))
    }

    /// A link that signs one browser in to the console with this client's rights, within an hour.
    pub fn console_link(&self) -> Result<String> {
        let code: Code = self.http.call(Method::POST, &Target("/v1/codes".into()))?;
        Ok(code.link(&self.http.url, &self.tenant))
    }

    fn create_own_tenant(&self) {
        if self.folder.as_ref().is_some_and(|folder| !folder.exists()) {
            // Whatever has gone wrong, the request itself will meet it too.
            _ = self.create_tenant(&self.tenant);
        }
    }

    fn at(&self, path: impl std::fmt::Display) -> Target {
        self.create_own_tenant();
        Target(format!("/v1/tenants/{}/{path}", self.tenant))
    }

    fn projection(&self, name: &str, rest: &str) -> Target {
        self.at(format_args!("projections/{}{rest}", encoded(name)))
    }

    fn events(&self, read: &Read) -> Target {
        let target = match &read.stream {
            Some(stream) => self.at(format_args!("streams/{}", encoded(stream))),
            None => self.at("events"),
        };
        target.with(&ReadParams::from(read)).with(&Waiting::from(read.freshness))
    }

    fn results(&self, name: &str, query: &Query, freshness: Freshness) -> Target {
        self.projection(name, "/results")
            .with(&QueryParams::from(query))
            .with(&Waiting::from(freshness))
    }

    /// Gives `each` at most `left` items, from page after page. It fetches one page ahead.
    fn pages<P: DeserializeOwned + 'static, T: Send + 'static>(
        &self,
        target: &Target,
        mut left: usize,
        open: fn(P) -> (Vec<T>, Option<String>),
        each: Each<'_, T>,
    ) -> Result<()> {
        let fetch = |cursor, left: usize| {
            let paging = Paging { cursor, limit: Some((left as u64).clamp(1, Paging::MOST)) };
            let (http, target) = (self.http.clone(), target.clone().with(&paging));
            move || http.call(Method::GET, &target).map(open)
        };
        let (mut items, mut cursor) = fetch(None, left)()?;
        loop {
            items.truncate(left);
            left -= items.len();
            let next =
                cursor.filter(|_| left > 0).map(|it| std::thread::spawn(fetch(Some(it), left)));
            let flow = items.into_iter().try_for_each(&mut *each);
            let Some(next) = next.filter(|_| flow.is_continue()) else { return Ok(()) };
            (items, cursor) =
                next.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
    }

    fn all<P: DeserializeOwned + 'static, T: Send + 'static>(
        &self,
        path: &str,
        open: fn(P) -> (Vec<T>, Option<String>),
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.pages(&Target(path.into()), usize::MAX, open, &mut |item| {
            all.push(item);
            ControlFlow::Continue(())
        })?;
        Ok(all)
    }
}

impl Api for Client {
    fn append_all(&self, parts: &[Append]) -> Result<Vec<Receipt>> {
        let body = Appends { streams: parts.into() };
        Ok(self.http.call_with::<Receipts>(Method::POST, &self.at("append"), &body)?.receipts)
    }

    fn import(&self, upload: Upload<'_>, options: &Import) -> Result<Imported> {
        let send = |name: &str, body: SendBody<'_>| {
            let target = self.at("import").with(&ImportParams::new(name, options));
            self.http.upload(Method::POST, &target, "application/octet-stream", body, true)
        };
        let send_pipe = |name: &str, pipe: &mut dyn io::Read| {
            let mut counted = io::Read::take(pipe, u64::MAX);
            let answer = send(name, SendBody::from_reader(&mut counted));
            // A server that has had enough hangs up, and its answer is lost.
            if matches!(answer, Err(Error::Storage(_)))
                && let Ok(limits) = self.limits(&[])
            {
                let sent = u64::MAX - counted.limit();
                limits.check(limits.on_uploads(), sent as usize, "the file")?;
            }
            answer
        };
        let ImportAnswer { imported, sample } = match upload {
            Upload::Reader(name, reader) => send_pipe(name, reader)?,
            Upload::Path(path) => {
                let name = path.display().to_string();
                let mut file =
                    File::open(path).map_err(|error| Error::Input(format!("{name}: {error}")))?;
                match path.is_file() {
                    true => send(&name, ureq::AsSendBody::as_body(&mut file))?,
                    false => send_pipe(&name, &mut file)?,
                }
            }
        };
        Ok(Imported { sample, ..imported })
    }

    fn export(&self, each: Each<'_, String>) -> Result<()> {
        self.http
            .lines(self.http.send(Method::GET, &self.at("export"), &[], ())?, |line| Ok(each(line)))
    }

    fn read(&self, read: &Read, limit: usize, each: Each<'_, Event>) -> Result<()> {
        self.pages(&self.events(read), limit, |page: EventPage| (page.events, page.next), each)
    }

    fn follow_events(&self, read: &Read, each: Each<'_, Option<Event>>) -> Result<()> {
        self.http.follow(&self.events(read), |_, data| serde_json::from_str(data), each)
    }

    fn streams(&self, prefix: &str, freshness: Freshness, each: Each<'_, Stream>) -> Result<()> {
        let target = self
            .at("streams")
            .with(&Prefix { prefix: prefix.into() })
            .with(&Waiting::from(freshness));
        self.pages(&target, usize::MAX, |page: StreamPage| (page.streams, page.next), each)
    }

    fn delete(&self, stream: &str, revision: Option<Revision>) -> Result<Deleted> {
        let params = DeleteParams { revision: revision.map(|it| it.0) };
        self.http.call(
            Method::DELETE,
            &self.at(format_args!("streams/{}", encoded(stream))).with(&params),
        )
    }

    fn deploy_path(&self, name: &str, source: &Path, options: &Deploy) -> Result<Deployed> {
        // The tenant's own limit is for the server to check.
        store::from_path(name, source, &Limits::highest(), |wasm| {
            let target = self.projection(name, "").with(&DeployParams::from(options));
            self.http.upload(Method::PUT, &target, "application/wasm", wasm, true)
        })
    }

    fn rollback(&self, name: &str) -> Result<Deployed> {
        self.http.call(Method::POST, &self.projection(name, "/rollback"))
    }

    fn act(&self, name: &str, action: Action) -> Result<Status> {
        let rest = match action {
            Action::Rebuild => "/rebuild",
            Action::Pause => "/pause",
            Action::Resume => "/resume",
            Action::Skip => "/skip",
        };
        self.http.call(Method::POST, &self.projection(name, rest))
    }

    fn verify(&self, name: &str) -> Result<Verified> {
        self.http.call(Method::POST, &self.projection(name, "/verify"))
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.http.call::<IgnoredAny>(Method::DELETE, &self.projection(name, "")).map(drop)
    }

    fn status(&self, name: &str) -> Result<Status> {
        self.http.call(Method::GET, &self.projection(name, ""))
    }

    fn statuses(&self) -> Result<Vec<Status>> {
        Ok(self.http.call::<Statuses>(Method::GET, &self.at("projections"))?.projections)
    }

    fn logs(&self, name: &str) -> Result<String> {
        Ok(self.http.call::<Logs>(Method::GET, &self.projection(name, "/logs"))?.text)
    }

    fn get(&self, name: &str, key: &str, freshness: Freshness) -> Result<Answer> {
        if key.is_empty() {
            // No path can name it, but it sorts first.
            let (first, mut state) = (Query { limit: Some(1), ..Query::default() }, None);
            let as_of = self.query(name, &first, freshness, &mut |entry| {
                state = entry.key.is_empty().then_some(entry.state);
                ControlFlow::Break(())
            })?;
            return Answer { key: String::new(), state, as_of }.or_not_found(name);
        }
        let target = self.projection(name, &format!("/results/{}", encoded(key)));
        let answer: Answer =
            self.http.call(Method::GET, &target.with(&Waiting::from(freshness)))?;
        // The key exists, so its state is JSON's own null.
        Ok(Answer {
            state: answer.state.or_else(|| Some(serde_json::Value::Null.into())),
            ..answer
        })
    }

    fn query(
        &self,
        name: &str,
        query: &Query,
        freshness: Freshness,
        each: Each<'_, Entry>,
    ) -> Result<AsOf> {
        let target =
            self.results(name, query, freshness).with(&Paging { limit: query.limit, cursor: None });
        let response = self.http.send(Method::GET, &target, &[("accept", NDJSON)], ())?;
        let as_of = response.headers().get(AS_OF_HEADER).map_or(&[][..], |value| value.as_bytes());
        let as_of = serde_json::from_slice(as_of).map_err(|error| self.http.failed(error))?;
        self.http.lines(response, |line| {
            serde_json::from_str(&line).map(&mut *each).map_err(|error| self.http.failed(error))
        })?;
        Ok(as_of)
    }

    fn follow_results(
        &self,
        name: &str,
        query: &Query,
        freshness: Freshness,
        each: Each<'_, Option<Update>>,
    ) -> Result<()> {
        let parse = |event: &str, data: &str| match event {
            "reset" => Ok(Update::Reset),
            _ => serde_json::from_str(data).map(Update::Changed),
        };
        self.http.follow(&self.results(name, query, freshness), parse, each)
    }

    fn sql(
        &self,
        sql: &str,
        freshness: Freshness,
        each: &mut dyn FnMut(SqlRow<'_>) -> ControlFlow<()>,
    ) -> Result<SqlAnswer> {
        let target = self.at("sql").with(&Waiting::from(freshness));
        let SqlRows { rows, columns, as_of } =
            self.http.call_with(Method::POST, &target, &SqlRequest { sql: sql.into() })?;
        _ = rows.into_iter().try_for_each(|mut row| {
            let values =
                columns.iter().map(|column| row.remove(column).unwrap_or_default()).collect();
            each(SqlRow { columns: &columns, values })
        });
        Ok(SqlAnswer { columns, as_of })
    }

    fn info(&self) -> Result<Info> {
        self.http.call(Method::GET, &self.at("info"))
    }

    fn check(&self) -> Result<Checked> {
        self.http.call(Method::POST, &self.at("check"))
    }

    fn limits(&self, changes: &[(Limit, u64)]) -> Result<Limits> {
        let changes: BTreeMap<_, _> =
            changes.iter().map(|(limit, value)| (limit.to_string(), value)).collect();
        let given: BTreeMap<String, u64> = match changes.is_empty() {
            true => self.http.call(Method::GET, &self.at("limits"))?,
            false => self.http.call_with(Method::PATCH, &self.at("limits"), &changes)?,
        };
        let mut limits = Limits::default();
        // A newer server may have more.
        for (limit, value) in
            given.into_iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)))
        {
            limits.set(limit, value)?;
        }
        Ok(limits)
    }

    fn usage(&self) -> Result<Usage> {
        self.http.call(Method::GET, &self.at("usage"))
    }

    fn create_tenant(&self, name: &str) -> Result<()> {
        let (target, body) = (Target("/v1/tenants".into()), Named { name: name.into() });
        self.http.call_with::<IgnoredAny>(Method::POST, &target, &body).map(drop)
    }

    fn tenants(&self) -> Result<Vec<String>> {
        self.all("/v1/tenants", |page: TenantPage| {
            (page.tenants.into_iter().map(|it| it.name).collect(), page.next)
        })
    }

    fn remove_tenant(&self, name: &str) -> Result<()> {
        names::check_tenant(name)?;
        self.http
            .call::<IgnoredAny>(Method::DELETE, &Target(format!("/v1/tenants/{name}")))
            .map(drop)
    }

    fn create_token(&self, scopes: &[Scope]) -> Result<NewToken> {
        self.create_own_tenant();
        let body = TokenRequest { tenant: Some(self.tenant.clone()), scopes: scopes.into() };
        self.http.call_with(Method::POST, &Target("/v1/tokens".into()), &body)
    }

    fn tokens(&self) -> Result<Vec<Token>> {
        self.all("/v1/tokens", |page: TokenPage| (page.tokens, page.next))
    }

    fn revoke_token(&self, id: &str) -> Result<()> {
        self.http
            .send(Method::DELETE, &Target(format!("/v1/tokens/{}", encoded(id))), &[], ())
            .map(drop)
    }

    fn backup_to(&self, out: &mut dyn io::Write, only: &[String]) -> Result<()> {
        let target = Target("/v1/backup".into()).with(&BackupParams { only: only.into() });
        let body = self.http.send(Method::GET, &target, &[], ())?.into_body().into_reader();
        let copied = io::copy(&mut io::BufReader::with_capacity(256 << 10, body), out);
        copied.map(drop).map_err(|error| Error::Storage(format!("cannot save the backup: {error}")))
    }
}
