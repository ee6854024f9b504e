//! What is done through one node holds on the others.

use std::sync::Barrier;

use serde_json::{Value, json};

use super::{assert_alike, emitter, fields, jetstream, wipe};
use crate::served::{events, eventually};
use crate::support::{Guest, ndjson, row};

#[test]
fn of_racing_appends_one_wins_and_every_node_then_has_it() {
    let Some(nats) = jetstream(3, "") else { return };
    let nodes = [(); 3].map(|()| nats.node());
    nodes[0].ok("PUT projections/p", emitter(0));
    for round in 0..20 {
        let (start, expect) =
            (Barrier::new(6), if round == 0 { json!("none") } else { json!(round - 1) });
        let statuses: Vec<u16> = std::thread::scope(|scope| {
            let race = |nth: usize| {
                let body = json!({"expect": expect, "events": [{"type": "T", "data": {"n": nth}}]});
                let (node, start) = (&nodes[nth % 3], &start);
                scope.spawn(move || {
                    (
                        start.wait(),
                        node.as_holder(&node.admin, "POST streams/in-1", body.to_string()).0,
                    )
                        .1
                })
            };
            (0..6).map(race).collect::<Vec<_>>().into_iter().map(|it| it.join().unwrap()).collect()
        });
        assert_eq!(itertools::sorted(statuses).collect::<Vec<_>>(), [200, 409, 409, 409, 409, 409]);
        let node = &nodes[round % 3];
        assert_eq!(node.get("projections/p/results/in-1")["state"]["count"], round + 1);
        assert_eq!(node.get("streams/out")["events"].as_array().unwrap().len(), round + 1);
    }

    let with_id = |data: u64| {
        json!({"events": [{"type": "T", "data": {"n": data}, "id": "once"}]}).to_string()
    };
    let receipts = nodes.each_ref().map(|node| node.ok("POST streams/in-2", with_id(1)));
    assert!(receipts.iter().all(|receipt| *receipt == receipts[0]));
    nodes[1].refuses("POST streams/in-2", with_id(2), 409, "other content");
    nodes[2].refuses("POST streams/out", events(json!(1)), 409, "belongs to projection p");

    // Both are too large for one message.
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise =
        |length| std::iter::repeat_with(|| random.alphanumeric()).take(length).collect::<String>();
    let file =
        ndjson((0..3000).map(|nth| row(format!("in-{}", nth % 9), json!({"noise": noise(500)}))));
    assert_eq!(nodes[1].ok("POST import", &file)["events"], 3000);
    nodes[2].refuses("POST import", &file, 409, "already imported");
    nodes[2].add("in-3", json!({"noise": noise(900_000)}));
    assert_alike(&nodes);
}

#[test]
fn a_projection_is_changed_through_any_node_and_never_serves_half_a_version() {
    let Some(nats) = jetstream(1, "") else { return };
    let [a, b, c] = [(); 3].map(|()| nats.node());
    a.ok("POST import", ndjson((0..5000).map(|nth| row(format!("in-{}", nth % 50), json!({})))));
    a.ok("PUT projections/p", emitter(0));
    let count = |node: &crate::served::Served, how: &str| {
        node.get(&format!("projections/p/results/in-7{how}"))["state"]["count"].take()
    };
    assert_eq!([&b, &c].map(|node| count(node, "")), [100, 100]);
    let changes = [
        ("PUT projections/p", emitter(1), 200),
        ("POST projections/p/rollback", Vec::new(), 100),
        ("PUT projections/p?no_wait=true", emitter(2), 300),
    ];
    let mut before = json!(100);
    for (line, body, after) in changes {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually(|| {
                    let seen = count(&c, "?stale=true");
                    assert!(seen == before || seen == after, "{line}: {seen}");
                    seen == after
                });
            });
            b.ok(line, body);
            assert!(line.contains("no_wait") || count(&a, "") == after);
        });
        before = json!(after);
    }
    for node in [&a, &b, &c] {
        eventually(|| node.get("projections/p")["status"] == "running");
        assert_eq!(node.get("projections/p").get("failed_deploy"), None);
    }

    a.ok("POST projections/p/pause", "");
    a.add("in-7", json!({}));
    b.refuses("GET projections/p/results/in-7", "", 503, "paused");
    c.ok("POST projections/p/resume", "");
    assert_eq!(count(&b, ""), 303);
    assert_alike([&a, &b, &c]);

    a.add("in-7", json!({"do": "error"}));
    b.refuses("GET projections/p/results/in-7", "", 503, "cannot fold");
    b.ok("POST projections/p/skip", "");
    assert_eq!([&a, &c].map(|node| count(node, "")), [303, 303]);
    c.ok("PATCH limits", json!({"event_bytes": 50}).to_string());
    a.refuses("POST streams/s", events(json!("x".repeat(60))), 400, "event_bytes");

    let emitted = fields(&a, "read out", "/position");
    a.ok("DELETE projections/p", "");
    b.refuses("GET projections/p/results", "", 404, "no projection");
    eventually(|| b.as_holder(&b.admin, "POST sql", r#"{"sql":"SELECT * FROM p"}"#).0 == 400);
    b.ok("PUT projections/p?on_error=skip", emitter(0));
    assert_eq!(fields(&c, "read out", "/position"), emitted);
}

#[test]
fn tenants_and_tokens_are_shared() {
    let Some(nats) = jetstream(1, "") else { return };
    let [a, mut b] = [(); 2].map(|()| nats.node());
    let acme = a.tenant("acme");
    b.refuses("POST /v1/tenants", r#"{"name":"acme"}"#, 409, "already");
    let token = b.token("acme", &["read", "write"]);
    let (secret, append) = (token["token"].as_str().unwrap(), format!("POST {acme}/streams/s"));
    assert_eq!(a.as_holder(secret, &append, events(json!("old"))).0, 200);
    assert_eq!(
        b.as_holder(&a.admin, "GET /v1/tenants", "").1["tenants"],
        json!([{"name": "acme"}, {"name": "default"}])
    );
    a.ok(&format!("DELETE /v1/tokens/{}", token["id"].as_str().unwrap()), "");
    eventually(|| b.as_holder(secret, &format!("GET {acme}/info"), "").0 == 401);

    // A node that was away does not take the new tenant of that name for the old one.
    b.stop();
    a.ok(&format!("DELETE {acme}"), "");
    assert!(nats.streams("acme").is_empty());
    a.tenant("acme");
    a.ok(&append, events(json!("new")));
    b.start_again();
    assert_eq!(fields(&b, "read s --tenant acme", "/data"), ["new"]);
}

#[test]
fn deleted_content_leaves_every_node_and_jetstream() {
    let Some(nats) = jetstream(3, "") else { return };
    let mut nodes = [(); 3].map(|()| nats.node());
    nodes[0].ok("PUT projections/p", emitter(0));
    nodes[0]
        .ok("PUT projections/q", Guest::Raw.listing(json!({"from": {"categories": ["private"]}})));
    nodes[1].add("private-1", json!({"do": "say", "keys": ["Forget me"]}));
    nodes[2].get("projections/q/results/private-1");
    assert!(nats.holds("Forget me") && !nodes[2].files.files_with("Forget me").is_empty());
    nodes[2].stop();

    // Appends go on while the order moves to its next generation.
    nodes[0].ok("DELETE streams/private-1", "");
    let mut appended = 0;
    eventually(|| {
        appended += 1;
        nodes[appended % 2].add("in-1", json!({"n": appended}));
        nats.streams("foldhost_default").iter().all(|(name, _)| name.contains("_2_"))
    });
    eventually(|| !nats.holds("Forget me"));
    nodes[2].start_again();
    wipe(&mut nodes[1]);
    nodes[1].start_again();
    // The new node has caught up before it answers even a stale read.
    assert_eq!(
        fields(&nodes[1], "read in-1 --stale", "/data/n"),
        (1..=appended).map(Value::from).collect::<Vec<_>>()
    );
    assert_alike(&nodes);
    for node in &nodes {
        eventually(|| node.files.files_with("Forget me").is_empty());
    }
}
