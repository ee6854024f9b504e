//! Through appends, late events, links, deletes, redeploys and restarts, every example equals a model.

use std::collections::BTreeMap;

use fastrand::Rng;
use foldhost::{Read, Timestamp};
use serde_json::{Value, json};

use crate::model::{Delivery, Log};
use crate::support::{Fixture, built, of_stream, seed};

/// Each comes after those whose results it reads.
const EXAMPLES: [&str; 10] = [
    "cart",
    "billing",
    "statements",
    "revenue",
    "bank",
    "activity",
    "variants",
    "customers",
    "order-totals",
    "orders",
];
const CATEGORIES: [&str; 7] = ["cart", "sms", "call", "account", "customer", "order", "misc"];

type States = BTreeMap<String, Value>;

fn add(field: &mut Value, amount: i64) {
    *field = json!(field.as_i64().unwrap_or(0) + amount);
}

fn number(value: &Value) -> i64 {
    value.as_i64().unwrap()
}

fn note_random(log: &mut Log, random: &mut Rng, step: i64) {
    let category = CATEGORIES[random.usize(..CATEGORIES.len())];
    let stream = format!("{category}-{}", random.u8(..3));
    if random.u8(..4) == 0 {
        let other = if random.u8(..4) == 0 {
            CATEGORIES[random.usize(..CATEGORIES.len())]
        } else {
            category
        };
        return log.note_link(&stream, &format!("{other}-{}", random.u8(..3)), random);
    }
    let (who, cents) = (random.u8(..4), random.i64(-50..400));
    let name = format!("Customer {}", random.u8(..));
    let at = format!("2013-0{}-01T00:00:00Z", random.u8(1..4));
    let usage =
        json!({"from": who, "name": name, "at": at, "seconds": random.u8(..), "cents": cents});
    let (kind, data) = match (category, random.u8(..4)) {
        ("cart", 0) => ("Create", json!({"customer_id": who, "customer_name": name})),
        ("cart", 1) => ("Remove", json!({"product_id": who})),
        ("cart", _) => {
            ("Add", json!({"product_id": who, "product_name": name, "price_cents": cents}))
        }
        ("sms", 0) => ("Mms", usage),
        ("sms", _) => ("Sms", usage),
        ("call", _) => ("Call", usage),
        ("account", nth) => (
            ["Credit", "Debit"][nth as usize % 2],
            json!({"amount_cents": random.u32(..1_500_000)}),
        ),
        ("customer", nth) => (["Registered", "Renamed"][nth as usize % 2], json!({"name": name})),
        ("order", _) => ("Placed", json!({"customer_id": who, "total_cents": cents})),
        _ => ("Other", json!(null)),
    };
    let day = step * 10 - if random.u8(..4) == 0 { random.i64(0..200) } else { 0 };
    log.note(&stream, kind, Timestamp::from_second(1_700_000_000 + day * 86_400).unwrap(), data);
}

fn inputs<'a>(log: &'a Log, categories: &[&str], types: &[&str]) -> Vec<Delivery<'a>> {
    let mut all = log.arrivals();
    all.retain(|it| categories.contains(&it.category()) && types.contains(&it.event.kind.as_str()));
    all
}

fn cart(log: &Log) -> States {
    let (mut states, mut all) =
        (States::new(), inputs(log, &["cart"], &["Create", "Add", "Remove"]));
    all.sort_by_key(|it| it.event.time);
    for input in all {
        let blank = json!({"customer": null, "items": []});
        let (cart, data) =
            (states.entry(input.stream().into()).or_insert(blank), &input.event.data);
        let items = cart["items"].as_array_mut().unwrap();
        let line = items.iter_mut().find(|item| item["product_id"] == data["product_id"]);
        match (input.event.kind.as_str(), line) {
            ("Add", Some(line)) => add(&mut line["quantity"], 1),
            ("Add", None) => {
                items.push(data.clone());
                add(&mut items.last_mut().unwrap()["quantity"], 1);
            }
            ("Remove", Some(line)) => add(&mut line["quantity"], -1),
            _ => {}
        }
        items.retain(|item| item["quantity"] != 0);
        let total: i64 =
            items.iter().map(|it| number(&it["quantity"]) * number(&it["price_cents"])).sum();
        cart["total_cents"] = json!(total);
        if input.event.kind == "Create" {
            cart["customer"] = json!({"id": data["customer_id"], "name": data["customer_name"]});
        }
    }
    states
}

fn billing(log: &Log) -> States {
    let mut states = States::new();
    for Delivery { event, .. } in inputs(log, &["sms", "call"], &["Sms", "Mms", "Call"]) {
        let (data, month) = (&event.data, &event.data["at"].as_str().unwrap()[..7]);
        let bill = states.entry(format!("customers/{}/{month}", data["from"])).or_default();
        (bill["name"], bill["month"]) = (data["name"].clone(), json!(month));
        add(&mut bill["sms"], (event.kind == "Sms").into());
        add(&mut bill["mms"], (event.kind == "Mms").into());
        add(
            &mut bill["call_seconds"],
            if event.kind == "Call" { number(&data["seconds"]) } else { 0 },
        );
        add(&mut bill["total_cents"], number(&data["cents"]));
    }
    states
}

fn revenue(log: &Log) -> States {
    let mut states = States::new();
    for bill in billing(log).values() {
        let month = states.entry(bill["month"].as_str().unwrap().into()).or_default();
        add(&mut month["customers"], 1);
        add(&mut month["total_cents"], number(&bill["total_cents"]));
        month["max_cents"] = json!(month["max_cents"].as_i64().max(bill["total_cents"].as_i64()));
    }
    states
}

#[derive(Default)]
struct Bank {
    states: States,
    links: BTreeMap<String, Vec<String>>,
    /// The arrival, account and time of each overdraft.
    overdrafts: Vec<(u64, String, Timestamp)>,
}

fn bank(log: &Log) -> Bank {
    let (mut bank, mut all) = (Bank::default(), inputs(log, &["account"], &["Credit", "Debit"]));
    all.sort_by_key(|it| (it.arrival, it.stream().to_owned()));
    for input in all {
        let (event, amount) = (input.event, number(&input.event.data["amount_cents"]));
        let balance = &mut bank.states.entry(input.stream().into()).or_default()["balance_cents"];
        let before = balance.as_i64().unwrap_or(0);
        add(balance, if event.kind == "Credit" { amount } else { -amount });
        if before >= 0 && number(balance) < 0 {
            bank.overdrafts.push((input.arrival, input.stream().into(), event.time));
        }
        let year = format!("year-{}", &event.time.to_string()[..4]);
        for stream in [year].into_iter().chain((amount > 1_000_000).then(|| "large".into())) {
            let links = bank.links.entry(stream.clone()).or_default();
            links.push(
                Delivery { via: Some((stream, links.len() as u64)), ..input.clone() }.place(),
            );
        }
    }
    bank
}

fn activity(log: &Log) -> States {
    let (mut states, mut all) = (States::new(), log.arrivals());
    all.sort_by_key(|it| it.event.time);
    for Delivery { event, .. } in all.into_iter().filter(|it| it.via.is_none()) {
        let state =
            states.entry(event.stream.clone()).or_insert(json!({"first": event.time, "path": []}));
        add(&mut state["events"], 1);
        state["last"] = json!(event.time);
        state["path"].as_array_mut().unwrap().push(json!(event.kind));
    }
    states
}

/// By path, where the example has a digest of it.
fn variants(log: &Log) -> States {
    let mut states = States::new();
    for state in activity(log).values() {
        let variant =
            states.entry(state["path"].to_string()).or_insert(json!({"path": state["path"]}));
        add(&mut variant["count"], 1);
    }
    states
}

fn customers(log: &Log) -> States {
    let all = inputs(log, &["customer"], &["Registered", "Renamed"]);
    all.iter().map(|it| (it.stream().into(), it.event.data.clone())).collect()
}

fn order_totals(log: &Log) -> States {
    let mut states = States::new();
    for Delivery { event, .. } in inputs(log, &["order"], &["Placed"]) {
        let totals = states.entry(format!("customer-{}", event.data["customer_id"])).or_default();
        add(&mut totals["orders"], 1);
        add(&mut totals["total_cents"], number(&event.data["total_cents"]));
    }
    states
}

fn orders(log: &Log) -> States {
    let (mut states, customers) = (order_totals(log), customers(log));
    for (key, totals) in &mut states {
        totals["name"] = json!(customers.get(key).map(|customer| &customer["name"]));
    }
    states
}

fn check(store: &Fixture, log: &Log, example: &str, context: &str) {
    let mut found = store.states(example);
    let expected = match example {
        "cart" => cart(log),
        "billing" | "statements" => billing(log),
        "revenue" => revenue(log),
        "bank" => bank(log).states,
        "activity" => activity(log),
        "variants" => {
            found = found.into_values().map(|it| (it["path"].to_string(), it)).collect();
            variants(log)
        }
        "customers" => customers(log),
        "order-totals" => order_totals(log),
        _ => orders(log),
    };
    assert_eq!(found, expected, "{example} {context}");
}

/// The same code as another module.
fn with_custom_section(mut wasm: Vec<u8>, byte: u8) -> Vec<u8> {
    wasm.extend([0, 3, 1, b'v', byte]);
    wasm
}

#[test]
fn after_each_step_every_example_equals_the_model() {
    let (mut random, mut store, mut log) = (Rng::with_seed(seed()), Fixture::new(), Log::default());
    let modules = EXAMPLES.map(|name| built(&format!("examples/{name}")));
    for (name, wasm) in EXAMPLES.iter().zip(&modules) {
        store.deploy(name, wasm).unwrap();
    }
    let (mut handled, mut alerts) = (0, 0);
    for step in 0..80 {
        let before = log.head;
        for _ in 0..[0, 1, 3, 25][random.usize(..4)] {
            note_random(&mut log, &mut random, step);
        }
        if log.head > before {
            log.write(&store, before, random.bool());
        }
        for _ in 0..[0, 0, 1, 4][random.usize(..4)] {
            log.delete_some(&store, &mut random);
        }
        let nth = if random.bool() { 4 } else { random.usize(..EXAMPLES.len()) };
        match random.u8(..12) {
            0 | 1 => store.restart(random.usize(1..=3)),
            2 => {
                _ = store
                    .deploy(EXAMPLES[nth], &with_custom_section(modules[nth].clone(), step as u8))
                    .unwrap()
            }
            3 => _ = store.rebuild(EXAMPLES[nth]).unwrap(),
            4 => {
                store.remove(EXAMPLES[nth]).unwrap();
                store.deploy(EXAMPLES[nth], &modules[nth]).unwrap();
            }
            5 if step % 4 == 0 => {
                store.close();
                std::fs::remove_file(store.file("results.db")).unwrap();
                store.restart(2);
            }
            _ => {}
        }

        let Bank { links, overdrafts, .. } = bank(&log);
        for (_, account, time) in overdrafts.into_iter().filter(|it| it.0 > handled) {
            log.note("alerts", "Overdrawn", time, json!({"account": account}));
            alerts += 1;
        }
        handled = log.head;
        // Whatever is read first has to wait for all that feeds it.
        let (context, mut order) = (format!("at step {step} of seed {}", seed()), EXAMPLES);
        random.shuffle(&mut order);
        order.iter().for_each(|example| check(&store, &log, example, &context));
        for stream in ["large", "year-2023", "year-2024", "year-2025"] {
            assert_eq!(
                store.stream(stream),
                links.get(stream).cloned().unwrap_or_default(),
                "{context}"
            );
        }
        let raw = store.read(&Read { raw: true, ..Read::default() }).unwrap().map(Result::unwrap);
        let raw: Vec<_> = raw
            .map(|it| (it.position.0, it.stream, it.time, it.data.deserialize().unwrap()))
            .collect();
        let expected =
            log.entries.values().cloned().map(|it| (it.position, it.stream, it.time, it.data));
        assert_eq!(raw, expected.collect::<Vec<(_, _, _, Value)>>(), "{context}");
    }
    assert!(alerts > 1 && store.read(&of_stream("large")).is_ok());
    for example in EXAMPLES {
        let verified = store.verify(example).unwrap();
        assert!(
            verified.keys > 0 && verified.different == 0 && verified.different_links.is_empty()
        );
    }
}
