//! Each example builds from its folder and gives its documented result.

use foldhost::ErrorKind;
use serde_json::{Value, json};

use crate::support::{Fixture, assert_says, built_if_possible, in_repository, seed};

fn results(
    example: &str,
    events: impl IntoIterator<Item = (&'static str, &'static str, &'static str, Value)>,
) -> Value {
    let store = Fixture::new();
    store.add_all(events.into_iter().map(|(stream, kind, time, data)| {
        json!({"stream": stream, "type": kind, "time": time, "data": data})
    }));
    store.deploy_path(example, in_repository("examples").join(example)).unwrap();
    json!(store.states(example))
}

#[test]
fn cart() {
    let add = |id, cents| json!({"product_id": id, "product_name": "Tea", "price_cents": cents});
    let events = [
        ("cart-1", "Remove", "2024-01-05", json!({"product_id": "b"})),
        ("cart-1", "Add", "2024-01-02", add("a", 350)),
        ("cart-1", "Add", "2024-01-03", add("b", 900)),
        ("cart-1", "Add", "2024-01-04", add("a", 350)),
        ("cart-1", "Remove", "2024-01-06", json!({"product_id": "absent"})),
        (
            "cart-1",
            "Create",
            "2024-01-01",
            json!({"customer_id": 7, "customer_name": "Customer é"}),
        ),
        ("order-1", "Add", "2024-01-01", json!("not a cart's")),
    ];
    let items =
        json!([{"product_id": "a", "product_name": "Tea", "price_cents": 350, "quantity": 2}]);
    let cart =
        json!({"customer": {"id": 7, "name": "Customer é"}, "items": items, "total_cents": 700});
    assert_eq!(results("cart", events), json!({"cart-1": cart}));
}

#[test]
fn billing_and_statements() {
    let usage = |name, seconds, cents| json!({"from": "7", "name": name, "to": "8", "at": "2013-01-05T10:00:00Z", "seconds": seconds, "cents": cents});
    let events = [
        ("sms-7", "Sms", "2013-01-05", usage("Old", 0, 10)),
        ("mms-7", "Mms", "2013-01-05", usage("Old", 0, 30)),
        ("call-7", "Call", "2013-01-05", usage("\"New\"", 90, 45)),
    ];
    let bill = json!({"name": "\"New\"", "month": "2013-01", "sms": 1, "mms": 1, "call_seconds": 90, "total_cents": 85});
    for example in ["billing", "statements"] {
        assert_eq!(results(example, events.clone()), json!({"customers/7/2013-01": bill}));
    }
}

#[test]
fn billing_is_the_same_in_every_language() {
    let (store, mut random) = (Fixture::new(), fastrand::Rng::with_seed(seed()));
    store.add_all((0..20_000).map(|_| {
        let (kind, from) = (["Sms", "Mms", "Call", "Fax"][random.usize(..4)], random.u32(..300));
        let name = ["Plain", "Zoë \"Z\" 日本 🙂", "<a>\\\n", ""][random.usize(..4)];
        let at = format!("2013-{:02}-05T10:00:00Z", random.u8(1..4));
        let mut data = json!({"from": from, "name": name, "to": "8", "at": at, "cents": random.i64(-5..1 << 40)});
        if random.bool() {
            data["from"] = json!(from.to_string());
        }
        if kind == "Call" || random.bool() {
            data["seconds"] = json!((kind == "Call").then(|| random.u32(..)));
        }
        json!({"stream": format!("{}-{from}", kind.to_lowercase()), "type": kind, "data": data})
    }));
    store.deploy_path("billing", in_repository("examples/billing")).unwrap();
    let (bills, mut names) = (store.states("billing"), vec!["billing"]);
    assert_eq!(bills.len(), 900);
    for name in ["billing-js", "billing-python", "billing-go", "billing-c"] {
        if let Some(wasm) = built_if_possible(&format!("examples/{name}")) {
            store.deploy(name, &wasm).unwrap();
            assert!(store.states(name) == bills, "{name}");
            names.push(name);
        }
    }
    let data = json!({"from": 7, "name": "N", "at": "2013-01-05T10:00:00Z", "cents": "12"});
    store.add_all([json!({"stream": "sms-7", "type": "Sms", "data": data})]);
    for name in names {
        let fault = store.fault(name);
        assert_eq!(fault.position.0, 20_001, "{name}");
        assert_says(fault.message, &["cents"]);
    }
}

#[test]
fn a_sum_that_overflows_is_a_fault() {
    let store = Fixture::new();
    let data = json!({"from": 7, "name": "N", "at": "2013-01-05T10:00:00Z", "cents": i64::MAX});
    store.add_all([(); 2].map(|()| json!({"stream": "sms-7", "type": "Sms", "data": data})));
    assert_says(
        store.deploy_path("billing", in_repository("examples/billing")).unwrap_err(),
        &["position 2", "customers/7/2013-01", "overflow"],
    );
}

#[test]
fn activity() {
    let events = [
        ("s", "Closed", "2011-10-12 08:00+02:00", json!(1)),
        ("s", "Opened", "2011-10-11 13:45:40.276", json!(null)),
    ];
    let expected = json!({"events": 2, "first": "2011-10-11T13:45:40.276Z", "last": "2011-10-12T06:00:00Z", "path": ["Opened", "Closed"]});
    assert_eq!(results("activity", events), json!({"s": expected}));
}

#[test]
fn a_folder_that_is_no_project_is_refused() {
    let error = Fixture::new().deploy_path("p", in_repository("wit")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input);
    assert_says(error, &["wit", "no Cargo.toml"]);
}
