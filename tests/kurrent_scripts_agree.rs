//! KurrentDB's scripts give the answers that its own engine gave, or are refused by name.

use std::path::PathBuf;

use foldhost::{ErrorKind, Test};

use crate::support::{Fixture, assert_says, in_repository};

fn scripts(folder: &str) -> Vec<PathBuf> {
    let files = std::fs::read_dir(in_repository(folder)).unwrap().map(|file| file.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "js")).collect()
}

#[test]
fn each_script_gives_the_recorded_answers() {
    let (scripts, folder) = (scripts("tests/kurrent"), tempfile::tempdir().unwrap());
    assert!(scripts.len() >= 20);
    // One test, so that the engine is compiled once.
    let (source, expected) = (folder.path().join("script.js"), folder.path().join("expected"));
    let events = in_repository("tests/kurrent/events.ndjson");
    let test = Test::new(source.clone(), Some(events), Some(expected.clone()));
    for script in scripts {
        std::fs::copy(&script, &source).unwrap();
        std::fs::copy(script.with_extension("expected.ndjson"), &expected).unwrap();
        let tested = test.run(false).unwrap_or_else(|error| panic!("{script:?}: {error}"));
        assert!(
            tested.passed,
            "{script:?}: {:#?}",
            (tested.fault, tested.unexpected, tested.impure)
        );
        assert!(tested.compared_outputs || tested.outputs == 0, "{script:?}");
    }
}

#[test]
fn what_would_give_another_answer_is_a_fault() {
    let store = Fixture::new();
    store.add("a-1", serde_json::json!({}));
    for (rest, words) in [
        ("when({ T(s, e) { s.last = new Date(e.created) } })", "`last` is a Date"),
        ("when({ T(s, e) { linkTo('l', e, { why: 1 }) } })", "linkTo with metadata"),
        ("when({ T(s, e) { linkTo('l', { ...e, sequenceNumber: 5 }) } })", "another event"),
        ("when({ T() { emit('b', 'T', {}) } })", "its own output"),
        ("when({ $created() {}, T: () => null })", "beside $created"),
        ("partitionBy(() => emit('b', 'U', {})).when({ T() {} })", "outside a handler"),
    ] {
        let text = format!("import type {{ A }} from './types';\nfromAll().{rest}");
        let error = store.deploy_file("p", "p.ts", text.as_bytes(), &Default::default());
        assert_says(error.unwrap_err(), &["position 1", words]);
        store.remove("p").unwrap();
    }
}

#[test]
fn what_cannot_keep_the_one_rule_is_refused_by_name() {
    let (store, scripts) = (Fixture::new(), scripts("tests/kurrent/refused"));
    assert!(!scripts.is_empty());
    for script in scripts {
        let text = std::fs::read_to_string(&script).unwrap();
        let words = text.lines().next().unwrap().strip_prefix("// refused: ").unwrap();
        let error =
            store.deploy_file("p", "p.js", text.as_bytes(), &Default::default()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input, "{script:?}");
        assert_says(error, &[words]);
    }
    assert!(store.projections().unwrap().is_empty());
}
