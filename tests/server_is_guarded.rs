//! Nobody gets further than their token allows, and a bad request gets a problem document and writes nothing.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::served::{DEFAULT, Served, events, eventually};
use crate::support::{Fixture, Guest, assert_says};

/// The scope that a route should need, from the manual and not from the document under test.
fn scope_of(method: &str, path: &str) -> &'static str {
    match (method, path.strip_prefix("/v1/tenants/{tenant}/")) {
        (_, None | Some("check")) | ("patch", _) => "admin",
        (_, Some("projections/{name}/script")) => "deploy",
        ("get", _) | (_, Some("sql")) => "read",
        (_, Some(rest)) if rest.starts_with("projections") => "deploy",
        _ => "write",
    }
}

#[test]
fn every_route_refuses_no_token_a_revoked_one_a_strangers_and_a_small_one() {
    let server = Served::new();
    server.tenant("other");
    let all = ["read", "write", "deploy"];
    let secret = |token: Value| token["token"].as_str().unwrap().to_owned();
    let revoked = server.token("default", &["admin"]);
    server.ok(&format!("DELETE /v1/tokens/{}", revoked["id"].as_str().unwrap()), "");
    let (revoked, strangers) = (secret(revoked), secret(server.token("other", &all)));

    let (status, document) = server.as_holder("", "GET /openapi.json", "");
    let mut routes = 0;
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let line = format!(
                "{} {}",
                method.to_uppercase(),
                path.replace("{tenant}", "default").replace(['{', '}'], "")
            );
            // Those for signing in take any token, or a code.
            if line == "POST /v1/sessions" {
                continue;
            } else if ["/v1/whoami", "/v1/codes", "/v1/sessions"].contains(&path.as_str()) {
                let status = |token| server.as_holder(token, &line, "").0 / 100;
                assert_eq!(["", "fh_made-up", &revoked, &strangers].map(status), [4, 4, 4, 2]);
                continue;
            }
            let scope = scope_of(method, path);
            assert_eq!(operation["security"], json!([{"token": [scope]}]), "{method} {path}");
            let others: Vec<_> = all.into_iter().filter(|&other| other != scope).collect();
            let small = secret(server.token("default", &others));
            for (token, status) in
                [("", 401), ("fh_made-up", 401), (&revoked, 401), (&strangers, 403), (&small, 403)]
            {
                assert_eq!(server.as_holder(token, &line, "").0, status, "{line} with {token:?}");
            }
            if scope != "admin" {
                let status =
                    server.as_holder(&secret(server.token("default", &[scope])), &line, "").0;
                assert!([200, 400, 404].contains(&status), "{line}: {status}");
            }
            routes += 1;
        }
    }
    assert!(status == 200 && routes > 30);
    assert_eq!(server.as_holder("", "GET /healthz", ""), (200, json!({"status": "ok"})));
    // A stranger cannot tell which tenants exist.
    assert_eq!(server.as_holder(&strangers, "GET /v1/tenants/absent/events", "").0, 403);
}

#[test]
fn every_reference_in_the_document_leads_somewhere() {
    let document = Served::new().get("/openapi.json");
    let text = document.to_string();
    let references: Vec<_> =
        text.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(references.len() > 50);
    for reference in references {
        assert!(document.pointer(reference).is_some(), "{reference}");
    }
}

#[test]
fn a_bad_request_names_its_cause_and_writes_nothing() {
    let server = Served::new();
    server.add("s", json!({}));
    server.ok("PUT projections/p", Guest::Raw.defined(json!({})));
    let deep =
        format!(r#"{{"events":[{{"type":"T","data":{}{}}}]}}"#, "[".repeat(5000), "]".repeat(5000));
    let second_bad = r#"{"streams":[{"stream":"a","events":[{"type":"T","data":1}]},{"stream":"s","expect":"none","events":[{"type":"T","data":1}]}]}"#;
    for (line, body, status, words) in [
        ("POST streams/s", "", 400, "JSON object"),
        ("POST streams/s", "{\"events\":[", 400, "bad JSON body"),
        ("POST streams/s", r#"{"events":[]}"#, 400, "at least one event"),
        ("POST streams/s", r#"{"events":[{"type":"T"}]}"#, 400, "`data`"),
        ("POST streams/s", r#"{"events":[{"type":"T","data":1,"meta":2}]}"#, 400, "`meta`"),
        (
            "POST streams/s",
            r#"{"events":[{"type":"T","data":1,"time":"yesterday"}]}"#,
            400,
            "bad JSON body",
        ),
        (
            "POST streams/s",
            r#"{"events":[{"type":"T","data":1}],"expect":"latest"}"#,
            400,
            "`expect` must be",
        ),
        ("POST streams/s", r#"{"events":[{"type":"T","data":1}],"expect":7}"#, 409, "revision 7"),
        ("POST streams/s", &deep, 400, "event_depth"),
        ("POST streams/%24all", &events(json!(1)), 400, "reserved"),
        ("POST streams/a%0Ab", &events(json!(1)), 400, "control character"),
        ("POST streams/%FF", &events(json!(1)), 400, "UTF-8"),
        ("POST append", r#"{"streams":[]}"#, 400, "at least one stream"),
        ("POST append", second_bad, 409, "no events"),
        ("POST import", "{\"stream\":\"a\",\"type\":\"T\",\"data\":1}\n{", 400, "line 2"),
        ("POST import?stream=x", "{}", 400, "both"),
        ("GET events?limit=0", "", 400, "at least 1"),
        ("GET events?from=-1", "", 400, "from"),
        ("GET events?cursor=x", "", 400, "no cursor"),
        ("GET events?timeout=-1", "", 400, "timeout"),
        ("GET events?stael=true", "", 400, "\"stael\""),
        ("GET streams/absent", "", 404, "no stream"),
        ("GET projections/absent/results/k", "", 404, "no projection"),
        ("GET projections/p/results/a%2Fb", "", 404, "no key \"a/b\""),
        ("GET projections/p/results?where=x", "", 400, "no filter"),
        ("GET projections/p/results?cursor=x", "", 400, "no cursor"),
        ("GET projections/p/results/s?at=9", "", 400, "only as far as"),
        ("PUT projections/q", "text", 400, "not a Wasm component"),
        ("PUT projections/..%2Fq", "", 400, "cannot name a projection"),
        ("POST projections/..%2Fq/pause", "", 404, "no projection"),
        ("POST projections/p/rollback", "", 400, "no other version"),
        ("POST sql", r#"{"sql":"DELETE FROM _builds"}"#, 400, "only a SELECT"),
        ("POST sql", r#"{"sql":"SELECT nothing"}"#, 400, "bad SQL"),
        ("PATCH limits", r#"{"cpu_ms":1}"#, 400, "must be from"),
        ("PUT events", "", 405, "method"),
        ("GET /nowhere", "", 404, "no such path"),
        ("GET /v1/tenants/absent/events", "", 404, "no tenant"),
        ("GET /v1/tenants/..%2F..%2Fx/events", "", 400, "cannot name a tenant"),
        ("POST /v1/tenants", r#"{"name":"../x"}"#, 400, "cannot name a tenant"),
        ("POST /v1/tenants", r#"{"name":"default"}"#, 409, "already"),
        ("POST /v1/tokens", r#"{"scopes":["read"]}"#, 400, "needs a tenant"),
        (
            "POST /v1/tokens",
            r#"{"tenant":"default","scopes":["read","admin"]}"#,
            400,
            "admin alone",
        ),
    ] {
        server.refuses(line, body, status, words);
    }
    assert_eq!(server.get("info")["position"], 1);
    assert_eq!(server.get("projections")["projections"].as_array().unwrap().len(), 1);
    assert_eq!(server.get("/v1/tenants")["tenants"], json!([{"name": "default"}]));
}

fn connect(server: &Served) -> TcpStream {
    TcpStream::connect(server.url.strip_prefix("http://").unwrap()).unwrap()
}

/// Sends text, and returns all that comes until the server closes the connection.
fn exchange(mut socket: TcpStream, text: &str) -> String {
    socket.write_all(text.as_bytes()).unwrap();
    let mut answer = String::new();
    _ = socket.read_to_string(&mut answer);
    answer
}

#[test]
fn large_slow_and_surplus_requests_are_cut_off() {
    let server = Served::with(&["--client-timeout", "1", "--max-connections", "2"]);
    let head = |length: u64| {
        format!(
            "POST {DEFAULT}/streams/s HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {}\r\ncontent-length: {length}\r\n\r\n",
            server.admin
        )
    };
    assert_says(exchange(connect(&server), &head(1 << 40)), &["413", "append_bytes"]);
    assert_says(exchange(connect(&server), &(head(100) + "{")), &["408", "too slowly"]);

    // The third is served only once one of the two that say nothing has been closed.
    let idle = [connect(&server), connect(&server)];
    assert_says(
        exchange(connect(&server), "GET /healthz HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n"),
        &["200 OK"],
    );
    assert!(idle.iter().any(|mut socket| {
        socket.set_nonblocking(true).unwrap();
        socket.read(&mut [0]).is_ok()
    }));
}

#[test]
fn the_admins_token_is_private_and_no_other_is_in_any_file() {
    let mut server = Served::new();
    let path = server.files.folder.path().join("admin.token");
    assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
    let token = server.token("default", &["read"]);
    assert!(server.files.files_with(token["token"].as_str().unwrap()).is_empty());
    assert_eq!(server.files.files_with(&server.admin), [path]);

    server.stop();
    server.start_again();
    assert_eq!(server.as_holder(token["token"].as_str().unwrap(), "GET events", "").0, 200);
    assert_eq!(server.get("/v1/tokens")["tokens"].as_array().unwrap().len(), 2);
}

#[test]
fn a_second_server_and_an_open_address_are_refused() {
    let refusal = |files: &Fixture, address| {
        let output = files.command(&["serve", "--listen", address]).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    };
    assert_says(refusal(&Served::new().files, "127.0.0.1:0"), &["another server"]);
    assert_says(refusal(&Fixture::new(), "0.0.0.0:0"), &["--tls-cert", "--behind-proxy"]);
}

#[test]
fn tls_serves_those_who_trust_its_certificate_and_commands_on_its_machine() {
    let folder = tempfile::tempdir().unwrap();
    let [chain, key, other] =
        ["chain", "key", "other"].map(|name| folder.path().join(name).display().to_string());
    let [made, unrelated] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    std::fs::write(&chain, made.cert.pem()).unwrap();
    std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    std::fs::write(&other, unrelated.cert.pem()).unwrap();
    let server = Served::with(&["--tls-cert", &chain, "--tls-key", &key]);
    assert!(server.url.starts_with("https://"));
    let append = |roots: &str| {
        let mut command = server.files.command(&[
            "append",
            "s",
            "T",
            "1",
            "--url",
            &server.url,
            "--token",
            &server.admin,
        ]);
        command.env("SSL_CERT_FILE", roots).env_remove("SSL_CERT_DIR").output().unwrap()
    };
    assert!(append(&chain).status.success());
    assert_says(String::from_utf8(append(&other).stderr).unwrap(), &["certificate"]);
    assert_says(
        String::from_utf8(server.files.command(&["streams"]).output().unwrap().stdout).unwrap(),
        &["s       1"],
    );
}

#[test]
fn only_the_origins_given_may_call_from_a_page() {
    for (options, is_allowed) in [
        (&[][..], false),
        (&["--cors", "https://b.test"], false),
        (&["--cors", "https://a.test"], true),
    ] {
        let headers = [("origin", "https://a.test"), ("access-control-request-method", "POST")];
        let response = Served::with(options).send("OPTIONS streams/s", &headers, "").unwrap();
        assert_eq!(response.headers().contains_key("access-control-allow-origin"), is_allowed);
    }
}

#[test]
fn a_shutdown_under_appends_keeps_each_that_was_acknowledged_and_ends_streams() {
    let (mut server, acknowledged) = (Served::new(), AtomicU64::new(0));
    let (follower, bearer) =
        (server.follow("streams/quiet", None), format!("Bearer {}", server.admin));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while let Ok(response) =
                    server.send("POST streams/s", &[("authorization", &bearer)], events(json!(1)))
                {
                    assert_eq!(response.status(), 200);
                    acknowledged.fetch_add(1, Relaxed);
                }
            });
        }
        eventually(|| acknowledged.load(Relaxed) > 200);
        server.interrupt();
    });
    assert!(server.child.wait().unwrap().success());
    assert_eq!(follower.count(), 0);
    server.files.restart(1);
    assert_eq!(server.files.events().len() as u64, acknowledged.load(Relaxed));
}
