//! The real binary on one data folder, as commands or as a server, with a fuse that kills it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;
use ureq::Agent;
use ureq::http::Request;

use super::projections::supply_code;
use super::recorder::{Call, Recorder};
use super::steps::Step;
use crate::served::DEFAULT;

/// It only keeps a failure from hanging.
const PATIENCE: Duration = Duration::from_secs(300);

/// When the process is killed, counted from now. All but the first need a recorder.
#[derive(Clone, Copy, Debug)]
pub enum Fuse {
    After(Duration),
    AtCall(u64),
    AtSync(u64),
}

pub struct Host {
    scratch: TempDir,
    /// It holds the data folder, once the host has made that.
    pub root: PathBuf,
    pub recorder: Option<Recorder>,
    deadline: Mutex<Option<Instant>>,
}

impl Host {
    pub fn new(recorder: Option<Recorder>) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap().join("disk");
        fs::create_dir(&root).unwrap();
        Self { scratch, root, recorder, deadline: Mutex::default() }
    }

    pub fn data(&self) -> PathBuf {
        self.root.join("data")
    }

    pub fn light(&self, fuse: Fuse) {
        let held = || self.recorder.as_ref().unwrap().hold();
        match fuse {
            Fuse::After(time) => *self.deadline.lock() = Some(Instant::now() + time),
            Fuse::AtCall(nth) => held().set_fuse(nth, 0),
            Fuse::AtSync(nth) => held().set_fuse(0, nth),
        }
    }

    pub fn put_out(&self) {
        *self.deadline.lock() = None;
        self.recorder.iter().for_each(|recorder| recorder.hold().set_fuse(0, 0));
    }

    fn spawn(&self, arguments: &[impl AsRef<str>], stdout: impl Into<Stdio>) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_foldhost"));
        command.env_clear().env("FOLDHOST_DATA", self.data()).env("FOLDHOST_THREADS", "2");
        command.arg("--json").args(arguments.iter().map(AsRef::as_ref));
        self.recorder.iter().for_each(|recorder| recorder.preload(&mut command, &self.root));
        command.stdin(Stdio::null()).stdout(stdout).stderr(self.create("stderr")).spawn().unwrap()
    }

    fn create(&self, name: &str) -> fs::File {
        fs::File::create(self.scratch.path().join(name)).unwrap()
    }

    fn printed(&self, name: &str) -> String {
        fs::read_to_string(self.scratch.path().join(name)).unwrap()
    }

    /// The exit code, or None if the fuse has killed it.
    fn watch(&self, mut child: Child) -> Option<i32> {
        let started = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait().unwrap() {
                break status;
            }
            let is_due = self.deadline.lock().is_some_and(|deadline| deadline <= Instant::now());
            if is_due || started.elapsed() > PATIENCE {
                let _between_calls = self.recorder.as_ref().map(Recorder::hold);
                child.kill().unwrap();
                let status = child.wait().unwrap();
                assert!(is_due, "the host hangs");
                break status;
            }
            std::thread::sleep(Duration::from_micros(300));
        };
        assert!(status.signal().is_none_or(|it| it == 9), "{status}: {}", self.printed("stderr"));
        status.code()
    }

    /// The exit code with the output, or None if it was killed.
    pub fn run(&self, arguments: &[impl AsRef<str>]) -> Option<(i32, String)> {
        let code = self.watch(self.spawn(arguments, self.create("stdout")))?;
        Some((code, self.printed(if code == 0 { "stdout" } else { "stderr" })))
    }

    /// The output of a command that must succeed.
    pub fn succeed(&self, arguments: &[&str]) -> String {
        let (code, text) = self.run(arguments).unwrap();
        assert_eq!(code, 0, "{arguments:?}: {text}");
        text
    }

    /// What the recorder has seen since this was last asked. No process may be running.
    pub fn calls(&self) -> Vec<(PathBuf, Call)> {
        self.recorder.iter().flat_map(Recorder::take_calls).collect()
    }

    pub fn commands(&self) -> Client<'_> {
        Client { host: self, server: None }
    }

    /// Starts a server, and kills it after `work` unless the fuse has. None if it died before it was ready.
    pub fn serve<T>(&self, work: impl FnOnce(&Client<'_>) -> T) -> Option<T> {
        struct Kills<'a>(&'a Host);
        impl Drop for Kills<'_> {
            fn drop(&mut self) {
                self.0.light(Fuse::After(Duration::ZERO));
            }
        }

        let mut child = self.spawn(&["serve", "--listen", "127.0.0.1:0"], Stdio::piped());
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        std::thread::scope(|scope| {
            scope.spawn(|| assert_eq!(self.watch(child), None, "{}", self.printed("stderr")));
            let _at_the_end = Kills(self);
            let ready: Value = serde_json::from_str(&lines.next()?.unwrap()).unwrap();
            let token = fs::read_to_string(self.data().join("admin.token")).unwrap();
            let server = Server {
                url: ready["url"].as_str().unwrap().into(),
                bearer: format!("Bearer {}", token.trim()),
                agent: Agent::config_builder()
                    .http_status_as_error(false)
                    .proxy(None)
                    .build()
                    .into(),
            };
            Some(work(&Client { host: self, server: Some(server) }))
        })
    }
}

struct Server {
    url: String,
    bearer: String,
    agent: Agent,
}

pub struct Client<'a> {
    host: &'a Host,
    server: Option<Server>,
}

impl Client<'_> {
    pub fn has_server(&self) -> bool {
        self.server.is_some()
    }

    /// The acknowledgement, or None if the host died first. Only a retry may hear that it has been done.
    pub fn send(&self, step: &Step, is_retry: bool) -> Option<Value> {
        if let Step::Deploy(..) | Step::Takeover(..) = step {
            supply_code(&self.host.data());
        }
        let done_before = step.done_before().filter(|_| is_retry);
        let (is_done, text) = match &self.server {
            None => {
                let (code, text) = self.host.run(&step.arguments(self.host.scratch.path()))?;
                (code == 0 || done_before.is_some_and(|it| it.0 == code), text)
            }
            Some(Server { url, bearer, agent }) => {
                let (method, path, body) = step.request();
                let request = Request::builder().method(method).header("authorization", bearer);
                let request = request.uri(format!("{url}{DEFAULT}/{path}"));
                let response = match method {
                    "GET" | "DELETE" => agent.run(request.body(()).unwrap()),
                    _ => agent.run(request.body(body).unwrap()),
                };
                let (head, mut body) = response.ok()?.into_parts();
                let is_done =
                    head.status.is_success() || done_before.is_some_and(|it| head.status == it.1);
                (is_done, body.read_to_string().ok()?)
            }
        };
        assert!(is_done, "{step} has failed: {text}");
        Some(serde_json::from_str(&text).unwrap_or_default())
    }
}
