//! schemathesis makes requests, valid and not, from `/openapi.json`, and holds the answers to it.

use std::io::ErrorKind;
use std::process::Command;

use serde_json::json;

use crate::noise::scaled;
use crate::served::Served;
use crate::support::{Guest, in_repository, leave_out, seed};

const HERE: &str = "tests/server_keeps_to_its_document";

/// What `schemathesis.toml` names. Returns the id of a token that may be revoked.
fn furnish(server: &Served) -> String {
    for count in 0..3 {
        server.add("a", json!({"count": count}));
        server.add("spare", json!({}));
    }
    let definition = json!({"from": {"streams": ["a"]}, "index": ["count"], "search": ["types"]});
    // With a version to roll back to.
    server.ok("PUT projections/changed", Guest::Raw.defined(json!({})));
    for name in ["read?on_error=skip", "changed", "spare"] {
        server.ok(&format!("PUT projections/{name}"), Guest::Raw.defined(definition.clone()));
    }
    let bearer = format!("Bearer {}", server.admin);
    let headers = [("authorization", bearer.as_str()), ("content-type", "text/javascript")];
    let script = server.send("PUT projections/script", &headers, "export default { fold() {} }");
    assert!(script.unwrap().status().is_success());
    server.tenant("limited");
    server.tenant("spare");
    server.token("default", &["read"])["id"].as_str().unwrap().into()
}

#[test]
fn every_route_answers_as_the_document_says_and_refuses_what_it_rules_out() {
    let found = Command::new("schemathesis").arg("--version").output();
    if found.is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return leave_out("the OpenAPI document", "schemathesis is not installed");
    }
    let (server, folder) = (Served::new(), tempfile::tempdir().unwrap());
    let admin_token = server.get("/v1/tokens")["tokens"][0]["id"].take();
    let spare_token = furnish(&server);
    let run = Command::new("schemathesis")
        .arg("--config-file")
        .arg(in_repository(HERE).join("schemathesis.toml"))
        .args(["run", &format!("{}/openapi.json", server.url)])
        .args(["--seed", &seed().to_string(), "--max-examples", &scaled(10).to_string()])
        .current_dir(&folder)
        .env("SCHEMATHESIS_HOOKS", in_repository(HERE).join("checks.py"))
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("no_proxy", "*")
        .env("ADMIN_TOKEN", &server.admin)
        .env("ADMIN_TOKEN_ID", admin_token.as_str().unwrap())
        .env("SPARE_TOKEN_ID", spare_token)
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();
    println!("{report}");
    assert!(run.status.success());
    // Without its token or its tenant, the run would have met nothing but refusals.
    assert_eq!(server.get("projections/read")["name"], "read");
}
