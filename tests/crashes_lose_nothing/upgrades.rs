//! An upgrade of the files' format can be cut off anywhere.

use std::fs::{self, File};

use fastrand::Rng;
use flate2::read::GzDecoder;
use foldhost::Freshness;
use serde_json::{Value, json};

use super::copy::open_copy;
use super::disk::{Disk, put};
use super::host::Host;
use super::recorder::Recorder;
use crate::support::{Fixture, in_repository, seed};

/// All that the folder holds, read without folding.
fn contents(store: &Fixture) -> (Value, Vec<String>) {
    let schemas = ["events.db", "results.db"].map(|file| {
        let sql = "SELECT group_concat(sql), user_version FROM sqlite_schema, pragma_user_version";
        store.sqlite(file).query_row(sql, [], |row| <(String, u32)>::try_from(row)).unwrap()
    });
    let events: Vec<_> = store.export().unwrap().map(Result::unwrap).collect();
    let names = store.projections().unwrap();
    let results: Vec<_> =
        names.iter().map(|it| store.texts(it, Freshness::Stale).unwrap()).collect();
    assert!(!events.is_empty() && results.iter().any(|states| !states.is_empty()));
    (json!([schemas, results, store.statuses().unwrap()]), events)
}

fn opens_whole_wherever_its_upgrade_is_cut_off(format: u32) {
    let Some(recorder) = Recorder::new() else { return };
    let host = Host::new(Some(recorder));
    let tenant = host.data().join("tenants/default");
    fs::create_dir_all(&tenant).unwrap();
    for name in ["events.db", "results.db"] {
        let packed = in_repository(&format!("tests/formats/{format}/tenants/default/{name}.gz"));
        let mut file = File::create(tenant.join(name)).unwrap();
        std::io::copy(&mut GzDecoder::new(File::open(packed).unwrap()), &mut file).unwrap();
    }
    let (disk, mut copy) = (Disk::new(&host.root), Fixture::new());
    host.succeed(&["info"]);
    open_copy(&mut copy, &host.data());
    let unbroken = contents(&copy);

    let tried = disk.crash_after_each(host.calls(), &mut Rng::with_seed(seed()), |image, when| {
        put(image, &host.root);
        open_copy(&mut copy, &host.data());
        assert!(contents(&copy) == unbroken, "the contents differ {when}");
    });
    assert!(tried > 6, "the upgrade has hardly written");
}

#[test]
fn format_1_opens_whole_wherever_its_upgrade_is_cut_off() {
    opens_whole_wherever_its_upgrade_is_cut_off(1);
}

#[test]
fn format_2_opens_whole_wherever_its_upgrade_is_cut_off() {
    opens_whole_wherever_its_upgrade_is_cut_off(2);
}
