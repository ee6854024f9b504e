//! A tenant's SQL, guest, upload or damaged file harms no other, and each keeps to its quotas.

use serde_json::json;

use crate::served::{Served, events, eventually};
use crate::support::{Guest, ndjson, row};

/// A server whose tenant `good` has a projection, and a check that it still serves.
fn with_neighbour() -> (Served, impl Fn(&Served)) {
    let server = Served::new();
    let good = server.tenant("good");
    server.ok(&format!("PUT {good}/projections/p"), Guest::Batch.defined(json!({})));
    (server, move |server: &Served| {
        let revision = server.ok(&format!("POST {good}/streams/s"), events(json!({})))["revision"]
            .as_u64()
            .unwrap();
        assert_eq!(
            server.get(&format!("{good}/projections/p/results/s"))["state"]["count"],
            revision + 1
        );
    })
}

#[test]
fn sql_is_held_to_its_time_rows_and_memory_and_to_its_own_tenant() {
    let (server, check) = with_neighbour();
    server.add("mine", json!(1));
    let sql = |text: &str| json!({"sql": text}).to_string();
    let answer = server.ok("POST sql", sql("SELECT stream, 1.5 AS n, null AS n FROM events"));
    let rows = json!([{"stream": "mine", "n": 1.5, "n:1": null}]);
    assert_eq!(
        answer,
        json!({"rows": rows, "columns": ["stream", "n", "n:1"], "position": 1, "stale": false})
    );
    assert_eq!(server.ok("POST sql", sql("SELECT 1 AS n WHERE false"))["columns"], json!(["n"]));

    let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";
    server.ok("PATCH limits", r#"{"sql_bytes":100000}"#);
    server.refuses("POST sql", sql(&format!("{endless} SELECT i FROM n")), 400, "sql_bytes");
    server.refuses(
        "POST sql",
        sql("SELECT length(hex(randomblob(400000000)))"),
        400,
        "sql_memory_bytes",
    );
    let attach = format!(
        "ATTACH '{}' AS good",
        server.files.folder.path().join("tenants/good/events.db").display()
    );
    server.refuses("POST sql", sql(&attach), 400, "only a SELECT");
    server.ok("PATCH limits", r#"{"sql_ms":1000}"#);
    server.refuses("POST sql", sql(&format!("{endless} SELECT max(i) FROM n")), 400, "sql_ms");
    check(&server);
}

#[test]
fn an_upload_is_held_to_its_size_and_to_the_compilers_time_and_memory() {
    let (server, check) = with_neighbour();
    let wasm = Guest::Batch.defined(json!({"key": "single"}));
    server.ok("PATCH limits", r#"{"compile_ms":5}"#);
    server.refuses("PUT projections/p", &wasm, 400, "compile_ms");

    // Well formed, but the compiler has to hold all of it.
    let mut large = wasm.clone();
    large.extend([0, 0x80, 0x80, 0x80, 0x1e, 0]);
    large.resize(large.len() + (60 << 20) - 1, 0);
    server
        .ok("PATCH limits", json!({"compile_ms": 120_000, "compile_bytes": 64 << 20}).to_string());
    server.refuses("PUT projections/p", &large, 400, "compile_bytes");

    server.ok("PATCH limits", r#"{"module_bytes":10}"#);
    server.refuses("PUT projections/p", [0; 11], 413, "module_bytes");
    assert_eq!(server.get("projections"), json!({"projections": []}));
    check(&server);
}

#[test]
fn guests_that_loop_or_hog_fault_alone() {
    let (server, check) = with_neighbour();
    server.ok("PATCH limits", json!({"cpu_ms": 200, "memory_bytes": 32 << 20}).to_string());
    let actions = ["loop", "hog", "recurse"];
    for action in actions {
        server.ok(
            &format!("PUT projections/{action}"),
            Guest::Batch.defined(json!({"from": {"streams": [action]}})),
        );
    }
    let cpu = || {
        ["usage", "/v1/tenants/good/usage"].map(|path| server.get(path)["cpu_ms"].as_f64().unwrap())
    };
    let before = cpu();
    actions.iter().for_each(|action| _ = server.add(action, json!({"do": action})));
    check(&server);
    for (action, words) in
        [("loop", "cpu_ms"), ("hog", "memory_bytes"), ("recurse", "stack overflow")]
    {
        server.refuses(&format!("GET projections/{action}/results/k"), "", 503, words);
    }
    assert_eq!(
        server
            .get("/metrics")
            .as_str()
            .unwrap()
            .lines()
            .filter(|it| it.contains("faulted{") && it.ends_with(" 1"))
            .count(),
        3
    );
    let (after, good) = (cpu(), server.get("/v1/tenants/good/usage"));
    assert!(after[0] - before[0] > 200.0 && after[0] - before[0] > after[1] - before[1]);
    assert!(
        good["memory_byte_seconds"].as_f64() > Some(0.0)
            && good["peak_memory_bytes"].as_u64() > Some(1 << 20)
    );
    assert!(good["events"] == 1 && good["storage_bytes"].as_u64() > Some(1 << 20));
}

#[test]
fn a_damaged_file_fails_only_its_tenant_and_usage_outlasts_a_restart() {
    let (mut server, check) = with_neighbour();
    check(&server);
    let cpu = |server: &Served| server.get("/v1/tenants/good/usage")["cpu_ms"].as_f64().unwrap();
    let before = cpu(&server);
    server.stop();
    std::fs::write(server.files.file("events.db"), [7; 20_000]).unwrap();
    server.start_again();
    server.refuses("POST streams/s", events(json!(1)), 503, "not a database");
    let (status, problem) = server.as_holder(&server.admin, "GET events", "");
    assert!(
        status == 503
            && problem["detail"].as_str().unwrap().starts_with("tenants/default/events.db")
    );
    assert!(before > 0.0 && cpu(&server) >= before);
    check(&server);
}

#[test]
fn a_full_tenant_cannot_grow_until_it_deletes_or_gets_more() {
    let server = Served::new();
    server.ok("PUT projections/p", Guest::Raw.defined(json!({"from": {"streams": ["grow"]}})));
    let quota = |more: u64| {
        json!({"storage_bytes": server.get("usage")["storage_bytes"].as_u64().unwrap() + more})
            .to_string()
    };
    server.ok("PATCH limits", quota(500_000));
    let large = || json!("x".repeat(600_000));
    server.refuses(
        "POST import",
        ndjson([row("a", large()), row("a", large())]),
        507,
        "storage_bytes",
    );
    server.add("a", large());
    server.refuses("POST streams/b", events(json!(1)), 507, "storage_bytes");
    server.ok("DELETE streams/a", "");

    server.add("grow", json!({"do": "grow", "n": 2_000_000}));
    server.get("projections/p/results?prefix=none");
    server.refuses("POST streams/b", events(json!(1)), 507, "storage_bytes");
    server.ok("PATCH limits", quota(500_000));
    server.add("b", json!(1));
}

#[test]
fn a_fold_that_outgrows_the_quota_is_stopped_and_leaves_nothing() {
    let server = Served::new();
    let (small, large) =
        (Guest::Raw.defined(json!({"from": {"streams": ["none"]}})), Guest::Raw.defined(json!({})));
    server.ok("PUT projections/p", small);
    server.ok(
        "POST import",
        ndjson((0..400).map(|nth| row(nth, json!({"do": "grow", "n": 200_000})))),
    );
    server.ok(
        "PATCH limits",
        json!({"storage_bytes": 10_000_000, "memory_bytes": 16 << 20}).to_string(),
    );
    for line in ["PUT projections/p", "PUT projections/p?dry_run=true"] {
        server.refuses(line, &large, 507, "storage_bytes");
        server.add("s", json!({}));
    }
}

#[test]
fn appends_beyond_the_rate_are_refused_until_time_has_passed() {
    let (server, check) = with_neighbour();
    server.ok("PATCH limits", r#"{"appends_per_second":2}"#);
    let mut accepted = 0;
    let mut append = || {
        let status = server.as_holder(&server.admin, "POST streams/s", events(json!(1))).0;
        accepted += u64::from(status == 200);
        status
    };
    eventually(|| append() == 429);
    (0..5).for_each(|_| check(&server));
    eventually(|| append() == 200);
    assert_eq!(server.get("info")["position"], accepted);
}

#[test]
fn a_removed_tenant_leaves_nothing_to_its_successor() {
    let server = Served::new();
    let path = server.tenant("acme");
    let token = server.token("acme", &["read"]);
    server.ok(&format!("PUT {path}/projections/p"), Guest::Batch.defined(json!({})));
    server.ok(
        &format!("POST {path}/import"),
        ndjson((0..20_000).map(|_| row("zsecret", json!({"do": "work", "n": 20_000_000})))),
    );
    let following = server.follow(&format!("{path}/streams/quiet?stale=true"), None);
    server.ok(&format!("DELETE {path}"), "");
    assert_eq!(following.map(|it| it["status"].clone()).collect::<Vec<_>>(), [404]);
    assert!(server.files.files_with("zsecret").is_empty());

    server.tenant("acme");
    assert_eq!(server.get(&format!("{path}/events"))["events"], json!([]));
    assert_eq!(
        server.as_holder(token["token"].as_str().unwrap(), &format!("GET {path}/events"), "").0,
        401
    );
}

#[test]
fn more_tenants_than_can_be_open_all_keep_working() {
    let server = Served::new();
    let wasm = Guest::Raw.defined(json!({}));
    let paths: Vec<_> = (0..140).map(|nth| server.tenant(&format!("t{nth}"))).collect();
    server.ok(&format!("PUT {}/projections/p", paths[0]), &wasm);
    for round in 1..=2 {
        for path in &paths {
            assert_eq!(
                server.ok(&format!("POST {path}/streams/s"), events(json!({})))["position"],
                round
            );
        }
        assert_eq!(
            server.get(&format!("{}/projections/p/results/s", paths[0]))["state"]["count"],
            round
        );
    }
}

#[test]
fn an_instance_serves_its_next_append_and_nobody_elses() {
    let server = Served::new();
    server.ok("POST /v1/tenants", r#"{"name":"other"}"#);
    let wasm = Guest::Batch.defined(json!({"outputs": false}));
    let places = [("default", "p"), ("default", "q"), ("other", "p")];
    for (tenant, name) in places {
        server.ok(&format!("PUT /v1/tenants/{tenant}/projections/{name}"), &wasm);
    }
    // The fold adds how often its instance has been called, and then 1.
    let mut counts = Vec::new();
    for stream in ["a", "b", "c"] {
        for tenant in ["default", "other"] {
            let body = r#"{"events":[{"type":"T","data":{"do":"impure"}}]}"#;
            server.ok(&format!("POST /v1/tenants/{tenant}/streams/{stream}"), body);
        }
        counts.push(places.map(|(tenant, name)| {
            let result =
                server.get(&format!("/v1/tenants/{tenant}/projections/{name}/results/{stream}"));
            result["state"]["count"].as_u64().unwrap()
        }));
    }
    assert_eq!(counts, [[1; 3], [2; 3], [3; 3]]);
}
