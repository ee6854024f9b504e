//! A node keeps only its own tenants, and passes the others' requests on.

use serde_json::json;

use super::{emitter, fields, jetstream};
use crate::served::{Served, events, eventually};
use crate::support::{Fixture, ndjson, row};

#[test]
fn a_request_reaches_a_node_that_serves_its_tenant() {
    let Some(nats) = jetstream(1, "") else { return };
    let [mut a, mut b] =
        ["a*,default", "b?"].map(|tenants| nats.node_on(Fixture::new(), &["--tenants", tenants]));
    let (b1, kept) = (a.tenant("b1"), |node: &Served, name| {
        node.files.folder.path().join("tenants").join(name).exists()
    });
    let token = a.token("b1", &["read"]);
    a.ok(&format!("PUT {b1}/projections/p"), emitter(0));
    a.ok(&format!("POST {b1}/import"), ndjson((0..20_000).map(|_| row("in-1", json!({})))));
    assert_eq!(a.get(&format!("{b1}/projections/p/results/in-1"))["state"]["count"], 20_000);
    assert_eq!(a.files.prints("--tenant b1 export"), b.files.prints("--tenant b1 export"));
    b.add("s", json!(1));
    assert_eq!(
        [kept(&a, "b1"), kept(&b, "b1"), kept(&a, "default"), kept(&b, "default")],
        [false, true, true, false]
    );

    // With the rights of the caller and not the node's, a session's included.
    let code = a.as_holder(token["token"].as_str().unwrap(), "POST /v1/codes", "").1;
    let session = a.as_holder("", "POST /v1/sessions", code.to_string()).1["token"].take();
    let session = session.as_str().unwrap();
    assert_eq!(
        a.as_holder(session, &format!("GET {b1}/info"), "").1["events_db"],
        "tenants/b1/events.db"
    );
    assert_eq!(a.as_holder(session, &format!("POST {b1}/streams/s"), events(json!(1))).0, 403);
    let (bearer, admin) =
        (format!("Bearer {session}"), blake3::hash(a.admin.as_bytes()).to_string());
    let posing =
        a.send("GET /v1/tokens", &[("authorization", &bearer), ("foldhost-for", &admin)], "");
    assert_eq!(posing.unwrap().status(), 403);
    let mut following = a.follow_as(session, &format!("{b1}/streams/s"), None);
    b.ok(&format!("POST {b1}/streams/s"), events(json!("live")));
    assert_eq!(following.next().unwrap()["data"], "live");

    // A node whose own token is revoked makes another.
    b.files.prints(&format!("token revoke {}", a.admin));
    eventually(|| a.as_holder(&a.admin, "GET /v1/whoami", "").0 == 401);
    a.admin.clone_from(&b.admin);
    a.get(&format!("{b1}/info"));

    a.refuses("GET /v1/tenants/b2/events", "", 404, "no tenant");
    let nobodys = a.tenant("c");
    a.refuses(&format!("GET {nobodys}/events"), "", 503, "no node that serves");
    b.ok(&format!("DELETE {nobodys}"), "");

    // A tenant moves by being served elsewhere.
    b.stop();
    a.refuses(&format!("GET {b1}/events"), "", 503, "the tenant \"b1\"");
    for (node, tenants) in [(&mut b, "default"), (&mut a, "b*")] {
        node.kill();
        *node.options.last_mut().unwrap() = tenants.into();
        node.start_again();
    }
    eventually(|| b.as_holder(&b.admin, &format!("GET {b1}/info"), "").0 == 200);
    assert_eq!(fields(&b, "--tenant b1 read out", "/position").len(), 20_000);
    assert_eq!(fields(&a, "read s", "/data"), [1]);
    assert_eq!(
        [kept(&a, "b1"), kept(&b, "b1"), kept(&a, "default"), kept(&b, "default")],
        [true, false, false, true]
    );
}
