//! Signing in, and the routes that show how a result came about.

use serde_json::{Value, json};

use crate::served::Served;
use crate::support::{Guest, ndjson, row};

fn sign_in(server: &Served, link: &str) -> (u16, Value) {
    let code = link.split_once("#code=").unwrap().1.split('&').next();
    server.as_holder("", "POST /v1/sessions", json!({"code": code}).to_string())
}

#[test]
fn a_link_signs_in_once_with_its_tokens_rights_and_for_no_longer() {
    let server = Served::new();
    server.tenant("acme");
    let token = server.token("acme", &["read"]);
    let line = format!("console --tenant acme --token {}", token["token"].as_str().unwrap());
    let start = || {
        let link = server.files.prints(&line);
        assert!(
            link.starts_with(&format!("{}/#code=", server.url)) && link.ends_with("&tenant=acme\n")
        );
        let (status, session) = sign_in(&server, &link);
        assert_eq!((status, sign_in(&server, &link).0), (201, 401));
        session["token"].as_str().unwrap().to_owned()
    };
    let ([one, other], read) = ([start(), start()], "GET /v1/tenants/acme/events");
    assert_eq!(server.as_holder(&one, "GET /v1/whoami", "").1["id"], token["id"]);
    for (line, status) in [(read, 200), ("GET events", 403), ("POST /v1/codes", 403)] {
        assert_eq!(server.as_holder(&one, line, "").0, status, "{line}");
    }
    assert_eq!(server.as_holder(&one, "DELETE /v1/sessions", "").0, 204);
    assert_eq!([&one, &other].map(|it| server.as_holder(it, read, "").0), [401, 200]);
    server.ok(&format!("DELETE /v1/tokens/{}", token["id"].as_str().unwrap()), "");
    assert_eq!(server.as_holder(&other, read, "").0, 401);

    // A code is no token, and a token no code.
    let code = server.ok("POST /v1/codes", "")["code"].take();
    assert_eq!(server.as_holder(code.as_str().unwrap(), "GET /v1/whoami", "").0, 401);
    assert_eq!(sign_in(&server, &format!("#code={}", server.admin)).0, 401);
}

#[test]
fn a_flood_of_codes_ends_only_its_own_tokens_oldest() {
    let server = Served::new();
    let (admins, token) = (server.files.prints("console"), server.token("default", &["read"]));
    let code = |_| server.as_holder(token["token"].as_str().unwrap(), "POST /v1/codes", "").1;
    let codes: Vec<_> = (0..101).map(code).collect();
    let status = |code: &Value| server.as_holder("", "POST /v1/sessions", code.to_string()).0;
    assert_eq!([&codes[0], &codes[1], &codes[100]].map(status), [401, 201, 201]);
    assert_eq!(sign_in(&server, admins.trim()).0, 201);
}

/// All of a key's inputs, from pages of three, as the test guests list them.
fn inputs(server: &Served, name: &str, key: &str) -> Vec<String> {
    let (mut all, mut before) = (Vec::new(), String::new());
    loop {
        let page = server.get(&format!("projections/{name}/inputs?key={key}&limit=3{before}"));
        for event in page["inputs"].as_array().unwrap().iter().map(|input| &input["event"]) {
            let place =
                |it: &Value| format!("{}@{}", it["revision"], it["stream"].as_str().unwrap());
            let via = event.get("link").map(|link| format!(" via {}", place(link)));
            all.push(place(event) + &via.unwrap_or_default());
        }
        match &page["next"] {
            Value::Null => return all,
            next => before = format!("&before={next}"),
        }
    }
}

#[test]
fn a_keys_inputs_are_those_that_were_folded_into_it() {
    let server = Served::new();
    let rows = (0..40_000).map(|nth| match (nth % 2999, nth / 2999) {
        (0, turn) => {
            row(format!("in-{}", turn % 2), json!({"keys": ["both", (turn % 3).to_string()]}))
        }
        (1, turn) => {
            json!({"stream": "in-links", "type": "$>", "data": format!("{}@in-0", turn / 2)})
        }
        (2, 5) => row("in-0", json!({"do": "error", "keys": ["both"]})),
        _ => row("other", json!({})),
    });
    server.ok("POST import", ndjson(rows));
    for key in ["stream", "single", "computed"] {
        let definition = json!({"from": {"categories": ["in"]}, "key": key});
        server
            .ok(&format!("PUT projections/{key}?on_error=skip"), Guest::Batch.listing(definition));
        let results = server.get(&format!("projections/{key}/results"))["results"].take();
        assert!(!results.as_array().unwrap().is_empty());
        for result in results.as_array().unwrap() {
            let mut found = inputs(&server, key, result["key"].as_str().unwrap());
            found.reverse();
            assert_eq!(json!(found), result["state"]["seen"], "{key}: {}", result["key"]);
        }
        assert!(inputs(&server, key, "absent").is_empty());
    }
    let definition = json!({"from": {"results": ["stream", "single"]}, "key": "single"});
    server.ok("PUT projections/chained", Guest::Raw.listing(definition));
    let seen = server.get("projections/chained/results/all")["state"]["seen"].take();
    assert_eq!(json!(inputs(&server, "chained", "all")), seen);
    assert_eq!(seen.as_array().unwrap().len(), 4);
}

#[test]
fn the_flow_names_sources_outputs_and_feeders_and_a_script_is_given_back() {
    let server = Served::new();
    server.add("in-1", json!({"out": {"link": ["large-1"], "emit": ["alerts"]}}));
    server.ok("PUT projections/first", Guest::Raw.defined(json!({"from": {"streams": ["none"]}})));
    server.ok("PUT projections/first", Guest::Raw.defined(json!({"from": {"categories": ["in"]}})));
    let text = "export default { from: { categories: ['large'] }, index: ['a.b'], init: () => ({}), fold() {} };";
    let bearer = format!("Bearer {}", server.admin);
    let headers = [("authorization", bearer.as_str()), ("content-type", "text/javascript")];
    assert_eq!(server.send("PUT projections/second", &headers, text).unwrap().status(), 200);

    let flow = server.get("flow")["projections"].take();
    let outputs =
        json!([{"category": "alerts", "type": "Emitted"}, {"category": "large", "type": "$>"}]);
    assert_eq!((&flow[0]["outputs"], &flow[0]["previous_version"]), (&outputs, &json!(1)));
    assert_eq!(
        flow[1],
        json!({"name": "second", "from": {"streams": [], "categories": ["large"], "results": [], "types": []},
               "key": "stream", "order": "arrival", "index": ["a.b"], "search": [], "outputs": [],
               "fed_by": ["first"], "previous_version": null, "is_script": true})
    );
    assert_eq!(server.get("projections/second/script"), json!({"file": "second.js", "text": text}));
    server.refuses("GET projections/first/script", "", 404, "not a script");
}
