//! The real binary, serving a temporary folder on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use ureq::http::{Request, Response};
use ureq::{Agent, Body};

use crate::support::Fixture;

pub const DEFAULT: &str = "/v1/tenants/default";

pub struct Served {
    pub files: Fixture,
    pub url: String,
    pub admin: String,
    pub child: Child,
    /// What it is started with.
    pub options: Vec<String>,
    log: NamedTempFile,
    agent: Agent,
}

impl Drop for Served {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            println!("{} has logged:\n{}", self.url, self.logged());
        }
    }
}

/// The process, its URL and its admin's token.
fn start(files: &Fixture, options: &[String], log: &NamedTempFile) -> (Child, String, String) {
    let mut command = files.command(&["serve", "--json", "--listen", "127.0.0.1:0"]);
    command.args(options).stdout(Stdio::piped()).stderr(log.as_file().try_clone().unwrap());
    let mut child = command.spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
    let line = line.unwrap_or_else(|| panic!("{}", fs::read_to_string(log).unwrap())).unwrap();
    let admin = fs::read_to_string(files.folder.path().join("admin.token")).unwrap();
    (
        child,
        serde_json::from_str::<Value>(&line).unwrap()["url"].as_str().unwrap().into(),
        admin.trim().into(),
    )
}

impl Served {
    pub fn new() -> Self {
        Self::with(&[])
    }

    pub fn with(options: &[&str]) -> Self {
        Self::on(Fixture::new(), options)
    }

    pub fn on(mut files: Fixture, options: &[&str]) -> Self {
        files.close();
        let options: Vec<_> = options.iter().map(|it| it.to_string()).collect();
        let log = NamedTempFile::new().unwrap();
        let (child, url, admin) = start(&files, &options, &log);
        let config = Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(Duration::from_secs(120))).build().into();
        Self { files, url, admin, child, options, log, agent }
    }

    pub fn logged(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }

    /// Ends it as an operator would, and waits for that.
    pub fn stop(&mut self) {
        self.interrupt();
        assert!(self.child.wait().unwrap().success());
    }

    pub fn interrupt(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    pub fn start_again(&mut self) {
        (self.child, self.url, self.admin) = start(&self.files, &self.options, &self.log);
    }

    pub fn send(
        &self,
        line: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Result<Response<Body>, ureq::Error> {
        let (method, path) = line.split_once(' ').unwrap();
        let path = if path.starts_with('/') { path.into() } else { format!("{DEFAULT}/{path}") };
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        match (body.as_ref(), method) {
            ([], "GET" | "DELETE" | "OPTIONS") => self.agent.run(request.body(()).unwrap()),
            (body, _) => self.agent.run(request.body(body).unwrap()),
        }
    }

    /// Sends a line such as `GET events`, whose path starts at the default tenant unless it has a `/` first.
    /// Every error must be a problem document.
    pub fn as_holder(&self, token: &str, line: &str, body: impl AsRef<[u8]>) -> (u16, Value) {
        let bearer = format!("Bearer {token}");
        let response = self
            .send(
                line,
                &[("authorization", bearer.as_str())][..usize::from(!token.is_empty())],
                body,
            )
            .unwrap();
        let (status, kind) =
            (response.status().as_u16(), response.headers().get("content-type").cloned());
        let text = response.into_body().into_with_config().read_to_string().unwrap();
        let value = serde_json::from_str(&text).unwrap_or(Value::String(text));
        if status >= 400 {
            assert_eq!(kind.unwrap(), "application/problem+json", "{line}");
            assert!(value["status"] == status && value["detail"].is_string(), "{line}: {value}");
        }
        (status, value)
    }

    #[track_caller]
    pub fn ok(&self, line: &str, body: impl AsRef<[u8]>) -> Value {
        let (status, value) = self.as_holder(&self.admin, line, body);
        assert!(status < 300, "{line}: {value}");
        value
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), "")
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, body: impl AsRef<[u8]>, status: u16, words: &str) {
        let (found, problem) = self.as_holder(&self.admin, line, body);
        assert!(
            found == status && problem["detail"].as_str().unwrap().contains(words),
            "{line}: {found} {problem}"
        );
    }

    #[track_caller]
    pub fn add(&self, stream: &str, data: Value) -> Value {
        self.ok(&format!("POST streams/{stream}"), events(data))
    }

    pub fn tenant(&self, name: &str) -> String {
        self.ok("POST /v1/tenants", json!({"name": name}).to_string());
        format!("/v1/tenants/{name}")
    }

    pub fn token(&self, tenant: &str, scopes: &[&str]) -> Value {
        self.ok("POST /v1/tokens", json!({"tenant": tenant, "scopes": scopes}).to_string())
    }

    pub fn follow(&self, path: &str, last_id: Option<&str>) -> Following {
        self.follow_as(&self.admin, path, last_id)
    }

    pub fn follow_as(&self, token: &str, path: &str, last_id: Option<&str>) -> Following {
        let bearer = format!("Bearer {token}");
        let mut headers = vec![("authorization", bearer.as_str()), ("accept", "text/event-stream")];
        headers.extend(last_id.map(|id| ("last-event-id", id)));
        let response = self.send(&format!("GET {path}"), &headers, "").unwrap();
        assert_eq!(response.status(), 200);
        let reader: Box<dyn Read + Send> = Box::new(response.into_body().into_reader());
        Following { lines: BufReader::new(reader).lines(), id: String::new() }
    }
}

/// The data of server-sent events.
pub struct Following {
    lines: std::io::Lines<BufReader<Box<dyn Read + Send>>>,
    pub id: String,
}

impl Iterator for Following {
    type Item = Value;

    fn next(&mut self) -> Option<Value> {
        loop {
            match self.lines.next()?.unwrap().split_once(": ") {
                Some(("id", id)) => self.id = id.into(),
                Some(("data", data)) => return Some(serde_json::from_str(data).unwrap()),
                _ => {}
            }
        }
    }
}

pub fn events(data: Value) -> String {
    json!({"events": [{"type": "T", "data": data}]}).to_string()
}

/// Waits for what happens in the background. The limit only keeps a failure from hanging.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(90), "it never came about");
        std::thread::sleep(Duration::from_millis(10));
    }
}
