//! `nats-server` processes on 127.0.0.1, for the tests and the benchmark.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::Value;
use tempfile::TempDir;

pub struct JetStream {
    folder: TempDir,
    program: &'static str,
    servers: Vec<Server>,
}

struct Server {
    /// For clients, for routes and for monitoring.
    ports: [u16; 3],
    child: Option<Child>,
}

/// Below those that the kernel hands out, so that it is still free when its server starts again.
fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let next = || 12_000 + (std::process::id() % 100) as u16 * 200 + TAKEN.fetch_add(1, Relaxed);
    std::iter::repeat_with(next)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

impl Drop for JetStream {
    fn drop(&mut self) {
        (0..self.len()).for_each(|nth| self.kill(nth));
    }
}

impl JetStream {
    /// None if the program is not installed. `config` is added to each server's.
    pub fn start(count: usize, config: &str) -> Option<Self> {
        let is_there = |program: &&str| Command::new(program).arg("-v").output().is_ok();
        let program = ["nats-server", "/usr/sbin/nats-server"].into_iter().find(is_there)?;
        let servers =
            (0..count).map(|_| Server { ports: [(); 3].map(|()| free_port()), child: None });
        let mut all = Self {
            folder: tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(),
            program,
            servers: servers.collect(),
        };
        let routes =
            all.servers.iter().map(|it| format!("nats://127.0.0.1:{}", it.ports[1])).join(",");
        for nth in 0..count {
            let ([client, route, monitor], store) = (all.servers[nth].ports, all.store(nth));
            let cluster =
                format!("cluster {{ name: test, listen: 127.0.0.1:{route}, routes: [{routes}] }}");
            let lines = [
                format!(
                    "server_name: s{nth}\nlisten: 127.0.0.1:{client}\nhttp: 127.0.0.1:{monitor}"
                ),
                format!("jetstream {{ store_dir: {store:?} }}\n{config}"),
                if count > 1 { cluster } else { String::new() },
            ];
            fs::write(store.with_extension("conf"), lines.join("\n")).unwrap();
            all.revive(nth);
        }
        all.wait_for_health();
        Some(all)
    }

    pub fn len(&self) -> usize {
        self.servers.len()
    }

    pub fn store(&self, nth: usize) -> PathBuf {
        self.folder.path().join(nth.to_string())
    }

    pub fn urls(&self) -> String {
        self.servers.iter().map(|it| format!("nats://127.0.0.1:{}", it.ports[0])).join(",")
    }

    pub fn kill(&mut self, nth: usize) {
        _ = self.servers[nth]
            .child
            .take()
            .map(|mut child| child.kill().and_then(|()| child.wait()));
    }

    pub fn revive(&mut self, nth: usize) {
        let (mut command, store) = (Command::new(self.program), self.store(nth));
        command
            .arg("--config")
            .arg(store.with_extension("conf"))
            .arg("--log")
            .arg(store.with_extension("log"));
        self.servers[nth].child = Some(command.stderr(Stdio::null()).spawn().unwrap());
    }

    fn monitor(&self, nth: usize, path: &str) -> Option<Value> {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let answer =
            agent.get(format!("http://127.0.0.1:{}/{path}", self.servers[nth].ports[2])).call();
        serde_json::from_reader(answer.ok()?.into_body().into_reader()).ok()
    }

    /// Until every server has a leader, and is up to date in all of its streams.
    pub fn wait_for_health(&self) {
        let started = Instant::now();
        while !(0..self.len()).all(|nth| self.monitor(nth, "healthz").is_some()) {
            assert!(started.elapsed() < Duration::from_secs(90), "JetStream has not come up");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// The streams whose names hold the text, as any running server sees them, each with its leader if it has one.
    pub fn streams(&self, text: &str) -> Vec<(String, Option<usize>)> {
        let reports = (0..self.len()).filter_map(|nth| self.monitor(nth, "jsz?streams=true"));
        let streams =
            reports.filter_map(|it| it["account_details"][0]["stream_detail"].as_array().cloned());
        let described = streams.flatten().map(|stream| {
            let leader =
                stream["cluster"]["leader"].as_str().and_then(|name| name[1..].parse().ok());
            (stream["name"].as_str().unwrap().to_owned(), leader)
        });
        described.filter(|(name, _)| name.contains(text)).sorted().dedup().collect()
    }

    /// Whether any of its files holds the text.
    pub fn holds(&self, text: &str) -> bool {
        Command::new("grep")
            .args(["-rqsaF", text])
            .arg(self.folder.path())
            .status()
            .unwrap()
            .success()
    }
}
