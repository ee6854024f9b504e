//! Nodes of the real binary, on real JetStream servers, answer as one machine does and survive their failures.

mod jetstream;

mod as_one;
mod failures;
mod history;
mod moving;
mod secrets;
mod spreading;

use serde_json::{Value, json};

use self::jetstream::JetStream;
use crate::served::Served;
use crate::support::{Fixture, Guest, leave_out};

fn jetstream(servers: usize, config: &str) -> Option<JetStream> {
    let started = JetStream::start(servers, config);
    if started.is_none() {
        leave_out("clusters", "nats-server is not installed");
    }
    started
}

impl JetStream {
    fn options(&self) -> [String; 4] {
        ["--nats".into(), self.urls(), "--nats-replicas".into(), self.len().to_string()]
    }

    fn node_on(&self, files: Fixture, more: &[&str]) -> Served {
        Served::on(files, &[&self.options().each_ref().map(String::as_str), more].concat())
    }

    fn node(&self) -> Served {
        self.node_on(Fixture::new(), &[])
    }

    /// What a node says as it refuses to start.
    fn refusal(&self, files: &Fixture) -> String {
        let output = files
            .command(&["serve", "--listen", "127.0.0.1:0"])
            .args(self.options())
            .output()
            .unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        String::from_utf8(output.stderr).unwrap()
    }
}

/// For each event of the category `in`, it emits one into `out` and links it into `all`.
fn emitter(bonus: u64) -> Vec<u8> {
    let definition = json!({"from": {"categories": ["in"]}, "outputs": true});
    Guest::Raw.with(
        json!({"define": definition, "bonus": bonus, "always": {"emit": ["out"], "link": ["all"]}}),
    )
}

fn fields(node: &Served, line: &str, pointer: &str) -> Vec<Value> {
    let lines = node.files.json(line);
    lines.as_array().unwrap().iter().map(|line| line.pointer(pointer).unwrap().clone()).collect()
}

/// Checks that the nodes have the same log and results, and that `p` has emitted once for each input.
#[track_caller]
fn assert_alike<'a>(nodes: impl IntoIterator<Item = &'a Served>) {
    let nodes: Vec<_> = nodes.into_iter().collect();
    let all = |node: &Served| {
        ["query p", "read --raw", "export", "read all"].map(|line| node.files.json(line))
    };
    let first = all(nodes[0]);
    for node in &nodes {
        assert!(all(node) == first, "{} differs", node.url);
        assert_eq!(node.files.json("verify p")[0]["different"], 0);
    }
    let inputs = fields(nodes[0], "read --category in", "/position");
    assert_eq!(fields(nodes[0], "read out", "/data/cause"), inputs);
    assert_eq!(fields(nodes[0], "read all", "/position"), inputs);
}

fn wipe(node: &mut Served) {
    node.kill();
    std::fs::remove_dir_all(node.files.folder.path()).unwrap();
}
