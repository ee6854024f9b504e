//! Pages and streams give everything once, and appends that share a commit stay apart.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::served::{Served, events, eventually};
use crate::support::{Guest, ndjson, row, seed};

/// Every item of a paged list, and how many pages there were.
fn paged(server: &Served, path: &str, field: &str) -> (Vec<Value>, usize) {
    let (mut items, mut cursor) = (Vec::new(), String::new());
    for pages in 1.. {
        let page = server.get(&format!("{path}{cursor}"));
        items.extend(page[field].as_array().unwrap().iter().cloned());
        match page["next"].as_str() {
            Some(next) => cursor = format!("&cursor={next}"),
            None => return (items, pages),
        }
    }
    unreachable!()
}

#[test]
fn appends_that_share_commits_succeed_and_fail_each_by_itself() {
    let server = Served::new();
    server.ok("POST streams/ids", r#"{"events":[{"type":"T","data":{},"id":"used"}]}"#);
    let owner = json!({"define": {"from": {"streams": ["ids"]}}, "always": {"link": ["owned"]}});
    server.ok("PUT projections/p", Guest::Raw.with(owner));
    let winners: usize = std::thread::scope(|scope| {
        let server = &server;
        let race = move |racer: u64| {
            let mut wins = 0;
            for round in 0..30 {
                let once = json!({"events": [{"type": "T", "data": racer}], "expect": "none"});
                let (status, _) = server.as_holder(
                    &server.admin,
                    &format!("POST streams/race-{round}"),
                    once.to_string(),
                );
                wins += usize::from(status == 200);
                server.refuses("POST streams/owned", events(json!(1)), 409, "belongs to");
                let half = json!({"streams": [
                    {"stream": "half", "events": [{"type": "T", "data": 1}]},
                    {"stream": "ids", "events": [{"type": "T", "data": 1, "id": "used"}]},
                ]});
                server.refuses("POST append", half.to_string(), 409, "other content");
                assert_eq!(server.add(&format!("own-{racer}"), json!(1))["revision"], round);
            }
            wins
        };
        let racers: Vec<_> = (0..8).map(|racer| scope.spawn(move || race(racer))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).sum()
    });
    assert_eq!((winners, &server.get("info")["position"]), (30, &json!(1 + 30 + 8 * 30)));
}

#[test]
fn pages_of_any_size_add_up_to_the_whole() {
    let (server, mut random) = (Served::new(), Rng::with_seed(seed()));
    let values = [
        json!(null),
        json!(1),
        json!(1.5),
        json!(true),
        json!("a"),
        json!("é'"),
        json!(["long".repeat(30_000)]),
        json!(-2),
    ];
    let set = |nth| {
        row(format!("s-{nth}"), json!({"do": "set", "state": {"v": values[random.usize(..8)]}}))
    };
    server.ok("POST import", ndjson((0..60).map(set).chain((0..20).map(|_| row("t", json!({}))))));
    server.ok(
        "PUT projections/p",
        Guest::Raw
            .with(json!({"define": {"index": ["v"]}, "always": {"link": ["l-1", "l-2", "l-1"]}})),
    );
    for (path, field, count) in [
        ("events?", "events", 80),
        ("events?backwards=true&", "events", 80),
        ("events?category=l&", "events", 60),
        ("events?category=l&backwards=true&", "events", 60),
        ("streams/l-1?from=3&", "events", 37),
        ("streams/l-1?from=30&backwards=true&", "events", 31),
        ("streams/t?backwards=true&", "events", 20),
        ("streams?prefix=s-&", "streams", 60),
        ("projections/p/results?", "results", 61),
        ("projections/p/results?desc=true&prefix=s&", "results", 60),
        ("projections/p/results?order_by=v&", "results", 61),
        ("projections/p/results?order_by=v&desc=true&", "results", 61),
    ] {
        let (whole, _) = paged(&server, &format!("{path}limit=1000"), field);
        assert_eq!(whole.len(), count, "{path}");
        for limit in [1, 2, 7] {
            assert_eq!(
                paged(&server, &format!("{path}limit={limit}"), field),
                (whole.clone(), count.div_ceil(limit)),
                "{path}"
            );
        }
    }
    let cursor = server.get("projections/p/results?limit=1")["next"].as_str().unwrap().to_owned();
    server.ok("PUT projections/p", Guest::Raw.defined(json!({})));
    server.refuses(&format!("GET projections/p/results?cursor={cursor}"), "", 409, "taken over");
}

#[test]
fn a_cursor_of_a_link_stream_outlasts_its_renumbering() {
    let server = Served::new();
    server.ok(
        "PUT projections/p",
        Guest::Raw.with(json!({"define": {}, "always": {"link": ["index"]}})),
    );
    (0..6).for_each(|nth| _ = server.add(&format!("s-{nth}"), json!({})));
    let cursor = server.get("streams/index?limit=3")["next"].as_str().unwrap().to_owned();
    server.ok("DELETE streams/s-0", "");
    server.get("streams/index");
    assert_eq!(server.get(&format!("streams/index?cursor={cursor}"))["events"][0]["stream"], "s-3");
    assert_eq!(server.follow("streams/index", Some(&cursor)).next().unwrap()["stream"], "s-3");
    server.refuses("GET events?cursor=3.1.7", "", 400, "no cursor");
}

#[test]
fn a_page_among_dead_links_is_bounded_and_moves_on() {
    let server = Served::new();
    let link = |target| json!({"stream": "l", "type": "$>", "data": target});
    server.ok(
        "POST import",
        ndjson((0..50_000).map(|_| link("0@absent")).chain([row("s", json!(1)), link("0@s")])),
    );
    let (events, pages) = paged(&server, "streams/l?limit=10", "events");
    assert!(events.len() == 1 && pages > 1);
}

#[test]
fn an_event_stream_resumes_anywhere_without_a_gap_or_a_repeat() {
    let server = Served::new();
    server.ok(
        "PUT projections/p",
        Guest::Raw.with(
            json!({"define": {"from": {"streams": ["s"]}}, "always": {"link": ["l-1", "l-2"]}}),
        ),
    );
    (0..20).for_each(|nth| _ = server.add("s", json!({"n": nth})));
    std::thread::scope(|scope| {
        let server = &server;
        scope.spawn(|| (20..120).for_each(|nth| _ = server.add("s", json!({"n": nth}))));
        for (path, copies) in
            [("events", 1), ("streams/s", 1), ("streams/l-2", 1), ("events?category=l", 2)]
        {
            scope.spawn(move || {
                let (mut random, mut seen, mut id) =
                    (Rng::with_seed(seed()), Vec::new(), None::<String>);
                while seen.len() < 120 * copies {
                    let mut following = server.follow(path, id.as_deref());
                    let count = random.usize(1..12).min(120 * copies - seen.len());
                    seen.extend(
                        following
                            .by_ref()
                            .take(count)
                            .map(|event| event["data"]["n"].as_u64().unwrap()),
                    );
                    id = Some(following.id);
                }
                assert_eq!(
                    seen,
                    (0..120).flat_map(|nth| vec![nth; copies]).collect::<Vec<_>>(),
                    "{path}"
                );
            });
        }
    });
}

#[test]
fn a_follower_gets_the_first_link_of_a_stream_that_did_not_exist() {
    let server = Served::new();
    server.ok("PUT projections/p", Guest::Raw.defined(json!({})));
    for (path, stream) in [("streams/one", "one"), ("events?category=two", "two-1")] {
        let mut following = server.follow(path, None);
        for revision in 0..2 {
            server.add("s", json!({"out": {"link": [stream]}}));
            assert_eq!(
                following.next().unwrap()["link"],
                json!({"stream": stream, "revision": revision})
            );
        }
    }
}

fn set(server: &Served, key: &str, state: Value) {
    server.add(key, json!({"do": "set", "state": state}));
}

#[test]
fn a_follower_of_results_gets_a_snapshot_and_then_what_changes_for_it() {
    let mut server = Served::new();
    server.ok("PUT projections/p", Guest::Raw.defined(json!({})));
    [("b", 5), ("a", 7), ("low", 1)]
        .into_iter()
        .for_each(|(key, n)| set(&server, key, json!({"n": n})));
    let path = "projections/p/results?where=n%3E%3D5";
    let change =
        |key, n: Option<u64>| Some(json!({"key": key, "state": n.map(|n| json!({"n": n}))}));
    let mut following = server.follow(path, None);
    assert_eq!([following.next(), following.next()], [change("a", Some(7)), change("b", Some(5))]);

    set(&server, "low", json!({"n": 2}));
    set(&server, "a", json!({"n": 3}));
    assert_eq!(following.next(), change("a", None));
    server.ok("DELETE streams/b", "");
    assert_eq!(following.next(), change("b", None));

    // Away for a restart and many changes, it gets the latest state alone.
    let id = following.id.clone();
    server.stop();
    server.start_again();
    (10..30).for_each(|n| set(&server, "c", json!({"n": n})));
    let mut following = server.follow(path, Some(&id));
    assert_eq!(following.next(), change("c", Some(29)));
    server.ok("PUT projections/p", Guest::Raw.defined(json!({"index": ["n"]})));
    assert_eq!(
        [following.next(), following.next()],
        [Some(json!({"reset": true})), change("c", Some(29))]
    );

    server.ok("DELETE projections/p", "");
    assert_eq!((following.next().unwrap()["status"].as_u64(), following.next()), (Some(404), None));
}

#[test]
fn a_follower_that_takes_nothing_for_a_while_gets_no_backlog() {
    let server = Served::new();
    server.ok("PUT projections/p", Guest::Raw.defined(json!({})));
    let following = server.follow("projections/p/results", None);
    for n in 1..=200 {
        set(&server, "k", json!({"n": n, "padding": "x".repeat(500_000)}));
        server.get("projections/p/results?prefix=none");
    }
    // What does come is what fits in the sockets' buffers.
    assert!(following.take_while(|change| change["state"]["n"] != 200).count() < 100);
}

#[test]
fn a_revoked_token_gets_nothing_further_from_its_stream() {
    let server = Served::new();
    let token = server.token("default", &["read"]);
    let following = server.follow_as(token["token"].as_str().unwrap(), "events", None);
    server.ok(&format!("DELETE /v1/tokens/{}", token["id"].as_str().unwrap()), "");
    server.add("s", json!("secret"));
    assert_eq!(following.map(|it| it["status"].clone()).collect::<Vec<_>>(), [401]);
}

#[test]
fn the_server_folds_emits_repairs_and_erases_with_no_read() {
    let server = Served::new();
    server.ok(
        "PUT projections/p",
        Guest::Raw.with(json!({"define": {"key": "computed"}, "always": {"emit": ["out"]}})),
    );
    server.add("s", json!({"keys": ["zsecret"]}));
    eventually(|| server.get("info")["position"] == 2 && server.get("projections/p")["lag"] == 0);
    for stream in ["s", "out"] {
        server.ok(&format!("DELETE streams/{stream}"), "");
    }
    eventually(|| server.get("info")["erasure_pending"].is_null());
    assert!(server.files.files_with("zsecret").is_empty());
}

#[test]
fn behind_a_stalled_projection_stale_reads_answer_and_waited_ones_time_out() {
    let server = Served::new();
    for name in ["slow", "quick"] {
        server.ok(
            &format!("PUT projections/{name}"),
            Guest::Batch.defined(json!({"from": {"categories": [name]}})),
        );
    }
    server.add("slow", json!({}));
    server.get("projections/slow/results/slow");
    server.ok(
        "POST import",
        ndjson((0..50_000).map(|_| row("slow", json!({"do": "work", "n": 20_000_000})))),
    );
    server.add("quick", json!({}));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                server.refuses(
                    "GET projections/slow/results/slow?timeout=0.3",
                    "",
                    503,
                    "time is up",
                )
            });
        }
    });
    assert_eq!(server.get("projections/slow/results/slow?stale=true")["stale"], true);
    assert_eq!(server.get("projections/quick/results/quick")["stale"], false);
    let metrics = server.get("/metrics");
    let values: BTreeMap<_, _> =
        metrics.as_str().unwrap().lines().filter_map(|line| line.rsplit_once(' ')).collect();
    assert_ne!(values[r#"foldhost_projection_lag{tenant="default",projection="slow"}"#], "0");
    assert_eq!(values[r#"foldhost_events_appended_total{tenant="default"}"#], "50002");

    // Either would otherwise have to wait for many minutes.
    let paused = server.ok("POST projections/slow/pause", "");
    server.refuses("GET projections/slow/results/slow", "", 503, "paused");
    assert_eq!(server.get("projections/slow"), paused);
    server.ok("POST projections/slow/resume", "");
    eventually(|| server.get("projections/slow")["position"] != paused["position"]);
    server.ok("DELETE projections/slow", "");
}
