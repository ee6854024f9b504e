//! What is appended is read back as written, once, in order.

use foldhost::{
    Conflict, Error, ErrorKind, Expect, Json, NewEvent, Position, Read, Revision, Store,
};
use serde_json::json;

use crate::support::{Fixture, assert_says, row};

fn event(data: u32, id: Option<&str>) -> NewEvent {
    let mut event = NewEvent::new("T", json!(data));
    event.id = id.map(Into::into);
    event
}

#[test]
fn data_comes_back_as_written() {
    let store = Fixture::new();
    let exact = r#"{"z":18446744073709551615,"a":0.1234567890123456789012345,"z":1.10,"t":"\t\u00e9 \\n é"}"#;
    let mut new = NewEvent::new("Tÿpe \"\\", exact.replace(',', " ,\n\t").parse::<Json>().unwrap());
    new.time = Some("2013-01-02T03:04:05.678901+01:00".parse().unwrap());
    (new.id, new.metadata) = (Some("i".into()), Some(json!([1]).into()));
    store.append("a b/é-1", Expect::Any, &[new]).unwrap();
    assert_eq!(
        serde_json::to_string(&store.events()[0]).unwrap(),
        format!(
            r#"{{"position":1,"stream":"a b/é-1","revision":0,"type":"Tÿpe \"\\","time":"2013-01-02T02:04:05.678901Z","data":{exact},"id":"i","metadata":[1]}}"#
        )
    );
}

#[test]
fn a_conflict_names_both_revisions_and_writes_nothing() {
    let store = Fixture::new();
    let append = |expect| store.append("s", expect, &[event(1, None), event(2, None)]);
    for wrong in [Expect::Exists, Expect::Revision(Revision(0))] {
        assert!(matches!(
            append(wrong),
            Err(Error::Conflict(Conflict::Revision { actual: None, .. }))
        ));
    }
    assert_eq!(append(Expect::None).unwrap().revision, Revision(1));
    assert_eq!(append(Expect::None).unwrap_err().kind(), ErrorKind::Conflict);
    assert_says(
        append(Expect::Revision(Revision(0))).unwrap_err(),
        &["revision 0", "revision is 1"],
    );
    append(Expect::Revision(Revision(1))).unwrap();
    assert_eq!(append(Expect::Exists).unwrap().position, Position(6));
}

#[test]
fn of_racing_appends_exactly_one_wins() {
    let folder = tempfile::tempdir().unwrap();
    let race = || {
        let store = Store::open(folder.path()).unwrap();
        let won =
            |stream: &u32| match store.append(&stream.to_string(), Expect::None, &[event(1, None)])
            {
                Err(Error::Conflict(_)) => false,
                other => other.unwrap().revision == Revision(0),
            };
        (0..20).filter(won).count()
    };
    let wins = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(race)).map(|it| it.join().unwrap())
    });
    assert_eq!(wins.iter().sum::<usize>(), 20);
}

#[test]
fn a_repeated_id_answers_as_the_first_append_did() {
    let mut store = Fixture::new();
    let events = [event(1, Some("a")), event(2, Some("b"))];
    let first = store.append("s", Expect::None, &events).unwrap();
    store.append("s", Expect::Any, &[event(3, None), event(3, None)]).unwrap();
    store.restart(1);
    assert_eq!(store.append("s", Expect::None, &events).unwrap(), first);
    assert_eq!(store.events().len(), 4);

    let mut moved = event(1, Some("a"));
    moved.time = Some(foldhost::Timestamp::UNIX_EPOCH);
    for other in [event(9, Some("a")), moved] {
        let refused = store.append("s", Expect::Any, &[event(5, Some("new")), other]);
        assert!(matches!(
            refused,
            Err(Error::Conflict(Conflict::Id { revision: Revision(0), .. }))
        ));
    }
    assert_eq!(store.append("other", Expect::None, &events).unwrap().position, Position(6));
    let twice = [event(5, Some("new")), event(5, Some("new"))];
    assert_eq!(store.append("s", Expect::Any, &twice).unwrap().position, Position(7));
}

#[test]
fn one_bad_event_refuses_the_whole_append() {
    let store = Fixture::new();
    let bad = [
        ("", "T"),
        ("$all", "T"),
        ("a\tb", "T"),
        ("s", ""),
        ("s", "a\nb"),
        ("s", "$>"),
        ("s", "$link"),
    ];
    for (stream, kind) in bad {
        let refused =
            store.append(stream, Expect::Any, &[event(1, None), NewEvent::new(kind, json!(1))]);
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Input, "{stream:?} {kind:?}");
    }
    assert!(store.append("s", Expect::Any, &[]).is_err());
    assert_eq!(
        store.read(&Read { stream: Some("s".into()), ..Read::default() }).err().unwrap().kind(),
        ErrorKind::NotFound
    );
    assert_eq!((store.events().len(), store.streams("").count()), (0, 0));
}

#[test]
fn every_read_equals_a_filter_of_the_whole_log() {
    let (store, mut random) = (Fixture::new(), fastrand::Rng::with_seed(7));
    let streams = ["a-1", "a-2", "a", "ab-1", "b-1-x", "rare-1"];
    let mut next_revisions = [0; 6];
    for size in [1, 3000, 2, 40, 6000, 1, 1, 500] {
        store.add_all((0..size).map(|_| {
            let stream = if random.u16(..900) == 0 { 5 } else { random.usize(..5) };
            next_revisions[stream] += 1 + u64::from(random.u8(..200) == 0) * 300;
            let bytes = if random.u16(..500) == 0 { 20_000 } else { random.usize(..200) };
            let kind = if random.u16(..300) == 0 { "Rare" } else { "T" };
            json!({"stream": streams[stream], "revision": next_revisions[stream], "type": kind, "data": "x".repeat(bytes)})
        }));
    }
    let all = store.events();
    assert!(all.iter().map(|event| event.position.0).eq(1..=9545));
    for _ in 0..300 {
        let mut maybe = |names: &[&str]| {
            names.get(random.usize(..2 * names.len())).map(|name| name.to_string())
        };
        let (stream, category, kind) =
            (maybe(&streams), maybe(&["a", "b", "rare", "none"]), maybe(&["T", "Rare"]));
        let read = Read {
            stream,
            category,
            kind,
            from: random.bool().then(|| random.u64(..10_000)),
            backwards: random.bool(),
            ..Read::default()
        };
        let mut expected: Vec<_> = all
            .iter()
            .filter(|event| read.stream.as_ref().is_none_or(|stream| *stream == event.stream))
            .filter(|event| {
                read.category.is_none()
                    || read.category.as_deref() == event.stream.split('-').next()
            })
            .filter(|event| read.kind.as_ref().is_none_or(|kind| *kind == event.kind))
            .filter(|event| {
                let place = if read.stream.is_some() { event.revision.0 } else { event.position.0 };
                read.from
                    .is_none_or(|from| if read.backwards { place <= from } else { place >= from })
            })
            .cloned()
            .collect();
        if read.backwards {
            expected.reverse();
        }
        assert!(store.read(&read).unwrap().map(Result::unwrap).eq(expected), "{read:?}");
    }
}

#[test]
fn streams_are_listed_by_prefix_across_pages() {
    let store = Fixture::new();
    store.add_all(
        (0..5000)
            .map(|index| row(format!("{}-{:04}", ["a", "b"][index % 2], index % 4200), json!(0))),
    );
    let listed: Vec<_> = store.streams("a-").map(Result::unwrap).collect();
    assert!(
        listed
            .iter()
            .map(|it| it.name.clone())
            .eq((0..2100).map(|nth| format!("a-{:04}", 2 * nth)))
    );
    assert_eq!((listed[0].events, listed[0].revision, listed[2099].events), (2, Revision(1), 1));
    assert_eq!(store.streams("").count(), 4200);
}
