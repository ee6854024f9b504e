//! A node stops when JetStream no longer has the history that it has applied.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::{fields, jetstream};
use crate::served::{Served, eventually};
use crate::support::{Fixture, assert_says, in_repository};

fn stops_saying(node: &mut Served, words: &str) {
    eventually(|| node.child.try_wait().unwrap().is_some());
    assert_eq!(node.child.wait().unwrap().code(), Some(1));
    assert_says(node.logged(), &[words, "This node has stopped"]);
}

#[test]
fn a_stream_that_has_lost_its_end_stops_the_node_with_its_events_whole() {
    let Some(mut nats) = jetstream(1, "") else { return };
    let mut node = nats.node();
    node.add("s", json!(1));
    let (store, older) = (nats.store(0), nats.store(0).with_extension("older"));
    // JetStream writes to its files a moment after it acknowledges.
    eventually(|| nats.holds("\"appends\""));
    assert!(Command::new("cp").arg("-a").args([&store, &older]).status().unwrap().success());
    node.add("s", json!(2));
    nats.kill(0);
    fs::remove_dir_all(&store).and_then(|()| fs::rename(&older, &store)).unwrap();
    nats.revive(0);
    stops_saying(&mut node, "has lost history");
    assert_eq!(fields(&node, "export", "/data"), [1, 2]);

    // Others have since written where its events were.
    let other = nats.node();
    (3..9).for_each(|data| _ = other.add("s", json!(data)));
    node.start_again();
    stops_saying(&mut node, "history has changed");

    // Nor do its events go if it no longer serves the tenant, or is offered a snapshot.
    let mut elsewhere =
        node.files.command(&["serve", "--listen", "127.0.0.1:0", "--tenants", "none"]);
    let said = elsewhere.args(nats.options()).output().unwrap().stderr;
    assert_says(String::from_utf8(said).unwrap(), &["history has changed"]);
    other.ok("DELETE streams/s?revision=0", "");
    eventually(|| nats.streams("foldhost_default").iter().all(|(name, _)| name.contains("_2_")));
    node.start_again();
    stops_saying(&mut node, "what its snapshot holds");
    assert_eq!(fields(&node, "export", "/data"), [1, 2]);
}

#[test]
fn a_node_of_another_cluster_keeps_its_events_until_it_leaves() {
    let (Some(first), Some(second)) = (jetstream(1, ""), jetstream(1, "")) else { return };
    let mut node = first.node();
    let acme = node.tenant("acme");
    node.ok(&format!("POST {acme}/streams/s"), crate::served::events(json!(1)));
    node.stop();
    let other = second.node_on(Fixture::new(), &[]);
    fs::remove_file(node.files.folder.path().join("tenants/all.db")).unwrap();
    assert_says(second.refusal(&node.files), &["from another cluster"]);

    node.files.prints("leave");
    node.options = second.options().into();
    node.start_again();
    assert_eq!(fields(&other, "read s --tenant acme", "/data"), [1]);
}

/// `formats/make-streams` makes the fixtures, and says what is in them.
#[test]
fn a_new_node_replays_the_streams_of_every_release() {
    let fixtures = (3..).map(|nth| in_repository(&format!("tests/formats/{nth}")));
    let fixtures: Vec<_> = fixtures.take_while(|folder| folder.is_dir()).collect();
    assert!(!fixtures.is_empty());
    for fixture in fixtures {
        let Some(mut nats) = jetstream(1, "") else { return };
        nats.kill(0);
        let packed =
            flate2::read::GzDecoder::new(fs::File::open(fixture.join("streams.tar.gz")).unwrap());
        tar::Archive::new(packed).unpack(nats.store(0)).unwrap();
        nats.revive(0);
        nats.wait_for_health();
        let node = nats.node();
        assert_eq!(
            node.files.prints("export"),
            fs::read_to_string(fixture.join("streams.ndjson")).unwrap()
        );
        let status = node.files.json("status");
        assert_eq!((status.as_array().unwrap().len(), &status[0]["status"]), (1, &json!("paused")));
        assert_eq!(
            (node.get("limits")["cpu_ms"].take(), fields(&node, "tenant list", "/name")),
            (json!(5000), vec![json!("default")])
        );
        assert_eq!(fields(&node, "token list", "/scopes/0"), ["admin", "admin"]);
        node.ok("POST projections/p/resume", "");
        assert_eq!(fields(&node, "query p", "/state/count"), [2, 2]);
        assert_eq!(node.files.json("read out").as_array().unwrap().len(), 3);
    }
}
