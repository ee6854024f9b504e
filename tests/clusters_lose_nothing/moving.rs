//! A data folder moves into a cluster, and back.

use serde_json::json;

use super::{assert_alike, emitter, jetstream};
use crate::served::Served;
use crate::support::{Fixture, assert_says, row};

#[test]
fn a_folder_moves_in_and_out_with_its_events_projections_limits_and_tokens() {
    let Some(nats) = jetstream(1, "") else { return };
    let mut store = Fixture::new();
    store.add_all((0..500).map(|nth| row(format!("in-{}", nth % 7), json!({}))));
    store.deploy("p", &emitter(0)).unwrap();
    store.close();
    store.prints("--tenant acme append s T 1 --id first");
    store.prints("--tenant acme tenant limits cpu_ms=77");
    let token = store.json("--tenant acme token create --scope read")[0]["token"].take();
    let lines = ["export", "query p", "--tenant acme export", "--tenant acme tenant limits"];
    let before = lines.map(|line| store.json(line));
    let has_it_all = |node: &Served, answers: &[serde_json::Value; 4]| {
        assert!(lines.map(|line| node.files.json(line)) == *answers);
        assert_eq!(
            node.as_holder(token.as_str().unwrap(), "GET /v1/tenants/acme/events", "").0,
            200
        );
    };

    let (first, mut second) = (nats.node_on(store, &[]), nats.node());
    [&first, &second].into_iter().for_each(|node| has_it_all(node, &before));
    second.add("in-1", json!({}));
    assert_alike([&first, &second]);
    let after = lines.map(|line| first.files.json(line));

    // Out through a backup, while the cluster runs.
    let (mut restored, backup) = (Fixture::new(), first.files.folder.path().join("backup"));
    restored.close();
    first.files.prints(&format!("backup {}", backup.display()));
    restored.prints(&format!("restore {}", backup.display()));
    let mut restored = Served::on(restored, &[]);
    has_it_all(&restored, &after);

    // Out as a stopped node's folder, which until then takes no writes of its own.
    second.files.fails("leave", 1, "a server is running");
    second.stop();
    for line in [
        "append s T 1",
        "--tenant new append s T 1",
        "delete in-1",
        "token create --scope read",
        "tenant remove acme",
        "serve --listen 127.0.0.1:0",
    ] {
        second.files.fails(line, 1, "`foldhost leave`");
    }
    assert_eq!(second.files.json("leave"), json!([{"tenants": ["acme", "default"]}]));
    second.options.clear();
    second.start_again();
    has_it_all(&second, &after);
    second.add("in-2", json!({}));
    assert_alike([&second]);

    // A log that cannot be moved in is not passed over.
    let mut damaged = Fixture::new();
    damaged.close();
    damaged.prints("--tenant lost append s T 1");
    std::fs::write(damaged.folder.path().join("tenants/lost/events.db"), [7; 20_000]).unwrap();
    assert_says(nats.refusal(&damaged), &["tenants/lost/events.db is damaged"]);

    // Neither side's data gives way to the other's.
    restored.stop();
    assert_says(nats.refusal(&restored.files), &["\"acme\" with data"]);
    assert_eq!(restored.files.json("export"), after[0]);
    has_it_all(&first, &after);
}
