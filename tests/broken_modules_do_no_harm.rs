//! Core modules whose replies break the canonical ABI, or whose definition is damaged, harm only themselves.

use std::ops::ControlFlow;

use foldhost::{Error, ErrorKind, Freshness, Limit};
use serde_json::json;
use wasm_encoder::{
    CodeSection, ConstExpr, DataSection, ExportKind, ExportSection, Function, FunctionSection,
    GlobalSection, GlobalType, MemArg, MemorySection, MemoryType, Module, TypeSection, ValType,
};

use crate::garbled_replies_do_no_harm::{assert_sound, garbled};
use crate::noise::{Noise, Tally, scaled};
use crate::support::{Fixture, Guest, assert_says, row};

const PAGES: u64 = 32;
const END: u32 = (PAGES as u32) << 16;
/// Above the module's data.
const HEAP: i32 = 1 << 20;
const EVENTS: u32 = 60;
/// Each export with its number of arguments, and where the first of those holds an event's position.
const REPLIERS: [(&str, usize, Option<u64>); 6] = [
    ("projection/projector@1.0.0#keys", 1, Some(0)),
    ("projection/projector@1.0.0#fold", 1, Some(24)),
    ("batch/folder@1.0.0#route", 2, Some(0)),
    ("batch/folder@1.0.0#load", 2, None),
    ("batch/folder@1.0.0#apply", 4, Some(0)),
    ("batch/folder@1.0.0#save", 2, None),
];

/// A module's memory. It starts with a table of what each export returns at each position.
struct Image {
    bytes: Vec<u8>,
    /// Where words lie that may be damaged.
    words: Vec<usize>,
}

impl Image {
    fn new() -> Self {
        Self { bytes: vec![0; 32 * (EVENTS as usize + 1)], words: Vec::new() }
    }

    /// Gives its pointer and length.
    fn text(&mut self, text: impl AsRef<[u8]>) -> [u32; 2] {
        let start = self.bytes.len();
        self.bytes.extend(text.as_ref());
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        [start as u32, text.as_ref().len() as u32]
    }

    fn record(&mut self, words: &[&[u32]]) -> u32 {
        let bytes: Vec<_> = words.concat().into_iter().flat_map(u32::to_le_bytes).collect();
        self.words.extend((self.bytes.len()..).step_by(4).take(bytes.len() / 4));
        self.text(bytes)[0]
    }

    fn set(&mut self, at: usize, word: u32) {
        self.bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
    }

    fn reply(&mut self, position: u32, export: usize, pointer: u32) {
        let at = 32 * position as usize + 4 * export;
        self.words.push(at);
        self.set(at, pointer);
    }

    /// Sound replies: the key is `k`, its state is 7, and each event links and emits once.
    fn reply_to(&mut self, position: u32) {
        let [key, state, links, out] = ["k", "7", "links", "out"].map(|text| self.text(text));
        let (routed, saved) =
            (self.text(b"\0\0\0\0\x01\0\0\0\x01\0\0\0k"), self.text(b"\x01\0\0\x007"));
        let link = [&[1][..], &links, &[0; 7]].concat();
        let emit = [&[0][..], &out, &key, &state, &[1], &state].concat();
        let (keys, outputs) = (self.record(&[&key]), self.record(&[&link, &emit]));
        let indexed = self.record(&[&[0], &link, &[0], &emit]);
        let replies: [&[&[u32]]; 6] = [
            &[&[0, keys, 1]],
            &[&[0, 1], &state, &[outputs, 2]],
            &[&[0], &routed],
            &[&[0], &key],
            &[&[0, indexed, 2]],
            &[&[0], &saved],
        ];
        for (export, reply) in replies.into_iter().enumerate() {
            let pointer = self.record(reply);
            self.reply(position, export, pointer);
        }
    }

    fn damage(&mut self, noise: &mut Noise, at: usize) {
        let old = u32::from_le_bytes(*self.bytes[at..].first_chunk().unwrap());
        let [not_utf8, _] = self.text([0xff; 8]);
        let near = [old.wrapping_add(1), old.wrapping_sub(1), old.wrapping_add(4), old ^ 1];
        let far = [0, 2, 255, not_utf8, END - 4, END, 1 << 14, 1 << 30, 1 << 31, !3, !0];
        self.set(at, noise.pick(&[&near[..], &far].concat()));
    }

    /// `allocated` is what `cabi_realloc` gives, if it is not to allocate.
    fn module(mut self, definition: &str, exports: usize, allocated: Option<u32>) -> Vec<u8> {
        let definition = self.text(definition);
        let described = self.record(&[&definition]);
        let word_at = |offset| MemArg { offset, align: 0, memory_index: 0 };
        let (position, heap, mut functions) = (0, 1, Vec::new());

        let mut realloc = Function::new([]);
        let mut code = realloc.instructions();
        match allocated {
            Some(pointer) => code.i32_const(pointer as i32),
            None => {
                code.global_get(heap).global_get(heap).local_get(3).i32_add();
                code.i32_const(7).i32_add().i32_const(!7).i32_and().global_set(heap)
            }
        }
        .end();
        functions.push(("cabi_realloc".into(), 4, realloc));
        let mut describe = Function::new([]);
        describe.instructions().i32_const(described as i32).end();
        functions.push(("foldhost:projection/projector@1.0.0#describe".into(), 0, describe));
        for (export, &(name, arguments, event)) in (0..).zip(&REPLIERS[..exports]) {
            let mut function = Function::new([]);
            let mut code = function.instructions();
            if let Some(offset) = event {
                code.local_get(0).i32_load(word_at(offset)).global_set(position);
            }
            code.global_get(position).i32_const(32).i32_mul().i32_load(word_at(4 * export)).end();
            functions.push((format!("foldhost:{name}"), arguments, function));
        }
        assembled(&functions, self.bytes)
    }
}

/// Each function has a name, and takes so many integers and returns one.
fn assembled(functions: &[(String, usize, Function)], data: Vec<u8>) -> Vec<u8> {
    let (mut types, mut declared) = (TypeSection::new(), FunctionSection::new());
    let (mut exports, mut bodies) = (ExportSection::new(), CodeSection::new());
    for (index, (name, arguments, body)) in (0..).zip(functions) {
        types.ty().function(vec![ValType::I32; *arguments], [ValType::I32]);
        declared.function(index);
        exports.export(name, ExportKind::Func, index);
        bodies.function(body);
    }
    exports.export("memory", ExportKind::Memory, 0);
    let (mut memories, mut globals) = (MemorySection::new(), GlobalSection::new());
    let (maximum, page_size_log2) = (None, None);
    memories.memory(MemoryType {
        minimum: PAGES,
        maximum,
        memory64: false,
        shared: false,
        page_size_log2,
    });
    for start in [0, HEAP] {
        let integer = GlobalType { val_type: ValType::I32, mutable: true, shared: false };
        globals.global(integer, &ConstExpr::i32_const(start));
    }
    let (mut module, mut segments) = (Module::new(), DataSection::new());
    segments.active(0, &ConstExpr::i32_const(0), data);
    module.section(&types).section(&declared).section(&memories).section(&globals);
    module.section(&exports).section(&bodies).section(&segments);
    module.finish()
}

fn sound() -> Image {
    let mut image = Image::new();
    (0..=EVENTS).for_each(|position| image.reply_to(position));
    image
}

const COMPUTED: &str = r#"{"key":"computed","from":{"streams":["in"]}}"#;

#[test]
fn a_reply_with_bad_pointers_lengths_or_discriminants_is_at_most_a_fault() {
    let (mut noise, mut faults) = (Noise::new(), 0);
    for round in 0..scaled(12) {
        let (mut image, is_damaged) = (sound(), round > 1);
        for at in std::mem::take(&mut image.words) {
            if is_damaged && noise.one_in(12) {
                image.damage(&mut noise, at);
            }
        }
        let store = Fixture::new();
        store.deploy("p", &image.module(COMPUTED, [2, 6][round % 2], None)).unwrap();
        // One at a time, since each reply is for one event. Emitted events take up positions.
        let mut events = 0;
        while store.info().unwrap().position.0 < EVENTS.into() {
            store.add("in", json!({}));
            events += 1;
            assert_sound(&store, &format!("round {round}"));
            if store.status("p").unwrap().fault.is_some() {
                assert!(is_damaged);
                faults += 1;
                store.skip("p").unwrap();
            }
        }
        assert_eq!(store.stream("in").len(), events);
        if !is_damaged {
            assert_eq!(json!(store.states("p")), json!({"k": 7}));
            assert_eq!([store.stream("links").len(), store.stream("out").len()], [events; 2]);
        }
    }
    println!("{faults} faults");
    assert!(faults > 100);
}

#[test]
fn an_allocator_that_gives_a_bad_pointer_is_a_fault() {
    let store = Fixture::new();
    store.add("in", json!({}));
    for (name, pointer) in [("odd", 1), ("last", END - 8), ("past", END), ("wrapping", !7)] {
        let deployed = store.deploy(name, &sound().module(COMPUTED, 6, Some(pointer)));
        assert!(matches!(deployed, Err(Error::Faulted { .. })), "{name}: {deployed:?}");
    }
}

#[test]
fn keys_that_share_their_bytes_cannot_make_the_host_hold_more_than_the_limit() {
    let (store, mut image) = (Fixture::new(), sound());
    store.set_limits(&[(Limit::MemoryBytes, 8 << 20)]).unwrap();
    // 32 MB of one key. Were they all read, they would count once and be folded.
    let key = image.text("k".repeat(4000));
    let keys = image.record(&[&key.repeat(8000)]);
    let reply = image.record(&[&[0, keys, 8000]]);
    image.reply(1, 0, reply);
    store.deploy("p", &image.module(COMPUTED, 2, None)).unwrap();
    store.add("in", json!({}));
    assert_says(store.fault("p").message, &["memory_bytes"]);
}

#[test]
fn a_damaged_definition_is_refused_or_runs() {
    let (store, mut noise, mut tally) = (Fixture::new(), Noise::new(), Tally::default());
    store.deploy("source", &Guest::Raw.defined(json!({"from": {"streams": ["in"]}}))).unwrap();
    store.add_all([row("in", json!({}))]);
    let not_utf8 = store.deploy("p", &garbled(b"{\"index\":[\"\xff\"]}"));
    assert_eq!(not_utf8.unwrap_err().kind(), ErrorKind::Input);
    for _ in 0..scaled(50) {
        let mut name = || match noise.u8(..3) {
            0 => noise.text(),
            _ => {
                noise.pick(&["in", "source", "p", "key", "state", "count", "rowid", "rank"]).into()
            }
        };
        let from = json!({"streams": [name()], "categories": [name()], "types": ["T", name()]});
        let mut members = vec![
            ("from", from),
            ("from", json!({"results": ["source", name()]})),
            ("index", json!([name(), name()])),
            ("search", json!([name(), name()])),
            ("shows", json!(name())),
            ("key", json!("computed")),
            ("order", json!("time")),
            ("outputs", json!(true)),
        ];
        members.retain(|_| noise.one_in(3));
        let mut definition = serde_json::Value::from_iter(members).to_string();
        if noise.one_in(3) {
            definition = noise.mutated(&definition, &["\"", "\\ud800", "\\u0000", "[]", "null"]);
        }
        let mut image = sound();
        // With no outputs, which most definitions rule out.
        let state = image.text(r#"{"count":1,"key":"a b","state":[{}]}"#);
        let step = image.record(&[&[0, 1], &state, &[0, 0]]);
        (0..=EVENTS).for_each(|position| image.reply(position, 1, step));
        let deployed = store.deploy("p", &image.module(&definition, 2, None));
        let lacks_source = deployed.as_ref().is_err_and(|it| it.kind() == ErrorKind::NotFound);
        if !lacks_source && tally.of(deployed, &definition).is_some() {
            assert_sound(&store, &definition);
            let view =
                store.sql("SELECT * FROM p", Freshness::default(), |_| ControlFlow::Continue(()));
            view.unwrap_or_else(|error| panic!("{definition}: {error}"));
            store.remove("p").unwrap();
        }
    }
    tally.assert_mixed();
}
