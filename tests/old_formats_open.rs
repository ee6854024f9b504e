//! A data folder that a released format wrote opens whole, modules included.

use std::fs::File;

use flate2::read::GzDecoder;
use foldhost::{Expect, Freshness, NewEvent, Position, Revision};
use serde_json::json;

use crate::support::{Fixture, in_repository};

fn unpacked(format: u32) -> Fixture {
    let mut store = Fixture::new();
    store.close();
    for name in ["events.db", "results.db"] {
        let packed =
            File::open(in_repository(&format!("tests/formats/{format}/{name}.gz"))).unwrap();
        std::io::copy(&mut GzDecoder::new(packed), &mut File::create(store.file(name)).unwrap())
            .unwrap();
        let version = store.sqlite(name).pragma_query_value(None, "user_version", |row| row.get(0));
        assert_eq!(version, Ok(format));
    }
    store.restart(2);
    store
}

/// It has five events, `cart` with a fault at the last, and `statements`, which skips the third.
#[test]
fn format_1() {
    let store = unpacked(1);
    assert_eq!(store.texts("statements", Freshness::Stale).unwrap().len(), 2);
    assert_eq!(store.status("statements").unwrap().skipped, [Position(3)]);
    assert_eq!((store.events().len(), store.fault("cart").position), (5, Position(5)));
    let mut repeat = NewEvent::new("Add", store.events()[0].data.clone());
    repeat.id = Some("add-1".into());
    assert_eq!(store.append("cart-1", Expect::None, &[repeat]).unwrap().position, Position(1));

    store.append("cart-1", Expect::Any, &[NewEvent::link("cart-1", Revision(0))]).unwrap();
    store.delete("cart-2", None).unwrap();
    assert!(!store.files_with("Erasable").is_empty());
    store.delete("sms-7", None).unwrap();
    assert_eq!(store.states("cart")["cart-1"]["total_cents"], 700);
    let bill = json!({"name": "Customer 8", "month": "2013-01", "sms": 1, "mms": 0, "call_seconds": 0, "total_cents": 20});
    assert_eq!(json!(store.states("statements")), json!({"customers/8/2013-01": bill}));
    assert!(store.files_with("rasable").is_empty());
}
