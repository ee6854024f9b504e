//! Servers and nodes fail while writers go on.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{assert_alike, emitter, jetstream, wipe};
use crate::served::{events, eventually};

/// Writers that try each append again, by its id and through any node, until it is acknowledged.
#[derive(Default)]
struct Load {
    urls: Mutex<Vec<String>>,
    /// By id.
    receipts: Mutex<BTreeMap<String, Value>>,
    retries: AtomicU64,
    is_over: AtomicBool,
}

struct Ends<'a>(&'a Load);

impl Drop for Ends<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}

impl Load {
    fn write(&self, writer: usize, token: &str) {
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent: ureq::Agent =
            config.timeout_global(Some(Duration::from_secs(60))).build().into();
        let (mut nth, mut turn) = (0, writer);
        while !self.is_over.load(SeqCst) {
            let (id, url) = (format!("{writer}.{nth}"), self.urls.lock()[turn % 3].clone());
            let expect = if nth == 0 { json!("none") } else { json!(nth - 1) };
            let body = json!({"expect": expect, "events": [{"type": "T", "data": {}, "id": id}]});
            let request = agent.post(format!("{url}/v1/tenants/default/streams/in-{writer}"));
            let answer =
                request.header("authorization", format!("Bearer {token}")).send(body.to_string());
            match answer.and_then(|it| Ok((it.status().as_u16(), it.into_body().read_to_string()?)))
            {
                Ok((200, receipt)) => {
                    self.receipts.lock().insert(id, serde_json::from_str(&receipt).unwrap());
                    nth += 1;
                }
                Ok((503, _)) | Err(_) => _ = self.retries.fetch_add(1, SeqCst),
                other => panic!("{id}: {other:?}"),
            }
            turn += 1;
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn goes_on(&self) {
        let before = self.receipts.lock().len();
        eventually(|| self.receipts.lock().len() > before + 60);
    }
}

#[test]
fn no_failure_loses_an_acknowledged_event_or_repeats_an_emit() {
    let Some(mut nats) = jetstream(3, "") else { return };
    let (mut nodes, load) = ([(); 3].map(|()| nats.node()), &Load::default());
    nodes[0].ok("PUT projections/p", emitter(0));
    let token = &nodes[0].admin.clone();
    *load.urls.lock() = nodes.iter().map(|node| node.url.clone()).collect();
    std::thread::scope(|scope| {
        let _ends = Ends(load);
        for writer in 0..6 {
            scope.spawn(move || load.write(writer, token));
        }
        load.goes_on();

        let leader =
            nats.streams("foldhost_default").iter().find_map(|(_, leader)| *leader).unwrap();
        nats.kill(leader);
        load.goes_on();
        nodes[1].ok("PUT projections/p", emitter(1));
        nats.revive(leader);
        nats.wait_for_health();

        for (nth, is_wiped) in [(0, false), (1, true)] {
            if is_wiped {
                wipe(&mut nodes[nth])
            } else {
                nodes[nth].kill()
            }
            load.goes_on();
            nodes[nth].start_again();
            load.urls.lock()[nth] = nodes[nth].url.clone();
            load.goes_on();
        }

        // Without a quorum, writes and waited reads fail, and stale reads go on: after a restart too.
        let others = [(leader + 1) % 3, (leader + 2) % 3];
        others.iter().for_each(|&nth| nats.kill(nth));
        std::thread::scope(|scope| {
            scope
                .spawn(|| nodes[2].refuses("POST streams/unsure", events(json!(1)), 503, "quorum"));
            nodes[2].refuses("GET projections/p/results", "", 503, "quorum");
        });
        nodes[0].kill();
        nodes[0].start_again();
        load.urls.lock()[0] = nodes[0].url.clone();
        for node in [&nodes[0], &nodes[2]] {
            assert_eq!(
                node.get("projections/p/results?stale=true")["results"].as_array().unwrap().len(),
                6
            );
            assert_eq!(node.get("projections/p")["version"], 2);
        }
        others.iter().for_each(|&nth| nats.revive(nth));
        load.goes_on();
        nats.wait_for_health();
        load.goes_on();
    });

    assert_alike(&nodes);
    let stored = nodes[1].files.json("read --category in");
    let stored: BTreeMap<_, _> = (stored.as_array().unwrap().iter())
        .map(|it| {
            (
                it["id"].as_str().unwrap(),
                json!({"position": it["position"], "revision": it["revision"]}),
            )
        })
        .collect();
    let receipts = load.receipts.lock();
    receipts
        .iter()
        .for_each(|(id, receipt)| assert_eq!(stored.get(id.as_str()), Some(receipt), "{id}"));
    assert!(stored.len() <= receipts.len() + 6 && load.retries.load(SeqCst) > 0);
    println!(
        "{} appends were acknowledged, after {} retries",
        receipts.len(),
        load.retries.load(SeqCst)
    );
}
