//! A backup holds one moment of each log, and restoring it loses nothing and repeats nothing.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use foldhost::{Restore, restore};
use serde_json::{Value, json};

use crate::served::{Served, eventually};
use crate::support::{Fixture, Guest, assert_says, row};

fn emitter() -> Vec<u8> {
    Guest::Raw.with(json!({"define": {"from": {"categories": ["in"]}}, "always": {"emit": ["out"], "link": ["all"]}}))
}

fn path(store: &Fixture, name: &str) -> String {
    store.folder.path().join(name).display().to_string()
}

fn closed() -> Fixture {
    let mut store = Fixture::new();
    store.close();
    store
}

/// A store of two tenants, and the path of its backup.
fn backed_up() -> (Fixture, String) {
    let mut store = Fixture::new();
    store.add_all((0..300).map(|nth| row(format!("in-{}", nth % 7), json!({"n": nth}))));
    store.deploy("p", &emitter()).unwrap();
    store.close();
    store.prints("--tenant acme append a T 1");
    let file = path(&store, "backup.tar.gz");
    assert_eq!(store.json(&format!("backup {file}")), json!([{"tenants": ["acme", "default"]}]));
    (store, file)
}

#[test]
fn a_backup_of_a_busy_server_has_all_that_was_acknowledged_and_emits_nothing_twice() {
    let server = Served::new();
    server.ok("PUT projections/p", emitter());
    let reader = server.token("default", &["read"])["token"].take();
    let (acknowledged, is_done) = (AtomicU64::new(0), AtomicBool::new(false));
    let backups: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            for nth in (0..).take_while(|_| !is_done.load(SeqCst)) {
                server.add(&format!("in-{}", nth % 5), json!({"n": nth}));
                acknowledged.store(nth + 1, SeqCst);
            }
        });
        let back_up = |round: u64| {
            eventually(|| acknowledged.load(SeqCst) > 40 * round);
            let (before, file) =
                (acknowledged.load(SeqCst), path(&server.files, &round.to_string()));
            (before, server.files.run(&format!("backup {file}")), file)
        };
        let backups = (1..=4).map(back_up).collect();
        is_done.store(true, SeqCst);
        backups
    });
    for (before, output, file) in backups {
        assert!(output.status.success(), "{output:?}");
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
        let mut copy = Served::new();
        copy.stop();
        copy.files.prints(&format!("restore {file}"));
        copy.start_again();
        copy.add("in-0", json!({"n": 0}));
        let field = |line: &str, name: &str| -> Vec<Value> {
            let found = copy.files.json(line);
            found.as_array().unwrap().iter().map(|it| it.pointer(name).unwrap().clone()).collect()
        };
        let mut numbers = field("read --category in", "/data/n");
        assert_eq!(numbers.pop().unwrap(), 0);
        assert!(numbers.len() as u64 >= before && (0..).zip(&numbers).all(|(nth, it)| it == nth));
        let inputs = field("read --category in", "/position");
        assert_eq!(field("read out", "/data/cause"), inputs);
        assert_eq!(field("read all", "/position"), inputs);
        assert_eq!(copy.files.json("verify p")[0]["different"], 0);
        assert_eq!(copy.as_holder(reader.as_str().unwrap(), "GET events", "").0, 200);
    }
}

#[test]
fn a_restore_replaces_nothing_unless_it_is_told_to() {
    let (store, file) = backed_up();
    let (exported, states) = (store.prints("export"), store.json("query p"));
    store.prints("append in-9 T {}");
    store.prints("--tenant acme append a T 2");
    store.fails(&format!("restore {file}"), 4, "--force");
    assert_eq!(store.json("read in-9").as_array().unwrap().len(), 1);

    store.prints(&format!("restore {file} --only default --force"));
    assert_eq!((store.prints("export"), store.json("query p")), (exported, states));
    assert_eq!(store.json("--tenant acme info")[0]["position"], 2);
    store.fails(&format!("restore {file} --only absent --force"), 3, "no tenant \"absent\"");
}

#[test]
fn a_revoked_token_stays_revoked_and_one_tenants_backup_has_no_others_tokens() {
    let (store, file) = backed_up();
    let [revoked, _kept, strangers] = ["acme", "acme", "default"].map(|tenant| {
        store.json(&format!("--tenant {tenant} token create --scope read"))[0]["id"].take()
    });
    store.prints(&format!("backup {file} --only acme"));
    let mut unpacked = Vec::new();
    GzDecoder::new(fs::File::open(&file).unwrap()).read_to_end(&mut unpacked).unwrap();
    let holds =
        |id: &Value| memchr::memmem::find(&unpacked, id.as_str().unwrap().as_bytes()).is_some();
    assert!(holds(&revoked) && !holds(&strangers));

    store.prints(&format!("token revoke {}", revoked.as_str().unwrap()));
    let tokens = store.json("token list");
    store.prints(&format!("restore {file} --force"));
    assert_eq!(store.json("token list"), tokens);

    // Nor when none is left, or their tenant has no events.
    store.prints("--tenant empty token create --scope read");
    store.prints("token create --scope admin");
    store.prints(&format!("backup {file}"));
    for token in store.json("token list").as_array().unwrap() {
        store.prints(&format!("token revoke {}", token["id"].as_str().unwrap()));
    }
    store.prints(&format!("restore {file} --force"));
    assert_eq!(store.json("token list"), json!([]));
}

#[test]
fn what_a_killed_restore_has_unpacked_goes_with_the_next_delete() {
    let (store, file) = backed_up();
    let (whole, mut restore) =
        (fs::read(file).unwrap(), store.command(&["restore", "-", "--force"]));
    let mut restore = restore.stdin(std::process::Stdio::piped()).spawn().unwrap();
    std::io::Write::write_all(restore.stdin.as_mut().unwrap(), &whole[..whole.len() - 1]).unwrap();
    eventually(|| store.files_with(r#"{"n":294}"#).len() == 2);
    restore.kill().and_then(|()| restore.wait()).unwrap();
    store.prints("delete in-0");
    store.prints("query p");
    assert!(store.files_with(r#"{"n":294}"#).is_empty());
}

#[test]
fn a_folder_that_is_in_use_is_not_restored_into() {
    let (mut store, file) = backed_up();
    store.restart(1);
    store.fails(&format!("restore {file} --force"), 1, "another program has");
    Served::new().files.fails(&format!("restore {file}"), 1, "a server is running");
}

#[test]
fn a_backup_replaces_only_a_backup_and_never_with_less() {
    let (store, file) = backed_up();
    let (notes, whole) = (path(&store, "notes.txt"), fs::read(&file).unwrap());
    fs::write(&notes, "mine").unwrap();
    store.fails(&format!("backup {notes}"), 1, "not a backup");
    assert_eq!(fs::read(&notes).unwrap(), b"mine");

    store.fails(&format!("backup {file} --data {}", path(&store, "typo")), 3, "nothing to back up");
    let unmounted = store.folder.path().join("tenants/far");
    std::os::unix::fs::symlink(path(&store, "absent/far"), &unmounted).unwrap();
    store.fails(&format!("backup {file}"), 1, "tenants/far");
    fs::remove_file(unmounted).unwrap();
    fs::write(store.file("events.db"), [7; 20_000]).unwrap();
    store.fails(&format!("backup {file}"), 1, "is damaged");
    assert!(fs::read(&file).unwrap() == whole);
}

#[test]
fn a_backup_goes_through_a_pipe() {
    let ((store, _), copy) = (backed_up(), closed());
    let mut backup =
        store.command(&["backup", "-"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    let restored =
        copy.command(&["restore", "-"]).stdin(backup.stdout.take().unwrap()).output().unwrap();
    assert!(backup.wait().unwrap().success() && restored.status.success());
    assert_eq!(copy.prints("export"), store.prints("export"));
}

#[test]
fn a_damaged_or_foreign_backup_changes_nothing() {
    let (store, file) = backed_up();
    let (whole, exported) = (fs::read(&file).unwrap(), store.prints("export"));
    let refuses = |bytes: &[u8], words: &str| {
        let options = Restore { force: true, ..Restore::default() };
        assert_says(restore(store.folder.path(), bytes, &options).unwrap_err(), &[words]);
    };
    refuses(b"", "not a file that");
    refuses(&fs::read(store.file("events.db")).unwrap(), "not a file that");
    for cut in [whole.len() / 3, whole.len() - 6, whole.len() - 1] {
        refuses(&whole[..cut], "cut short");
        let mut flipped = whole.clone();
        flipped[cut] ^= 0x10;
        refuses(&flipped, "damaged");
    }

    // Sound archives of the wrong things.
    let mut plain = Vec::new();
    GzDecoder::new(&whole[..]).read_to_end(&mut plain).unwrap();
    let repacked = |change: &dyn Fn(&mut String, &mut Vec<u8>)| {
        let mut out = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
        for mut entry in tar::Archive::new(&plain[..]).entries().unwrap().map(Result::unwrap) {
            let (mut name, mut bytes) = (entry.path().unwrap().display().to_string(), Vec::new());
            entry.read_to_end(&mut bytes).unwrap();
            change(&mut name, &mut bytes);
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_size(bytes.len() as u64);
            header.set_cksum();
            out.append(&header, &bytes[..]).unwrap();
        }
        out.into_inner().unwrap().finish().unwrap()
    };
    refuses(&repacked(&|name, _| *name = name.replace("acme", "..")), "it holds");
    refuses(
        &repacked(&|_, bytes| bytes.iter_mut().take(1).for_each(|it| *it += 1)),
        "newer foldhost",
    );
    let altered = |_: &mut String, bytes: &mut Vec<u8>| {
        if let Some(place) = memchr::memmem::find(bytes, br#"{"n":123}"#) {
            bytes[place + 5] = b'9';
        }
    };
    refuses(&repacked(&altered), "is damaged");
    assert_eq!(store.prints("export"), exported);
    assert_eq!(store.json("tenant list"), json!([{"name": "acme"}, {"name": "default"}]));
}
