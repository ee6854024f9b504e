//! What a guest makes the host hold or do counts against its limits, and the machine's refusals do not.

#![cfg(target_os = "linux")]

use foldhost::{ErrorKind, Limit, Store};
use serde_json::{Value, json};
use wasm_encoder::{
    BlockType, CodeSection, Component, ComponentSection, ConstExpr, DataSection, ElementSection,
    Elements, EntityType, ExportKind, ExportSection, Function, FunctionSection, GlobalSection,
    GlobalType, ImportSection, InstanceSection, MemorySection, MemoryType, Module, ModuleArg,
    ModuleSection, RefType, StartSection, TableType, TypeSection, ValType,
};
use wasmparser::{Parser, Payload};

use crate::measured::{MIB, put, run_under};
use crate::served::Served;
use crate::support::{Fixture, Guest, assert_says, ndjson, row};

fn long(name: impl ToString) -> String {
    format!("{:k<4000}", name.to_string())
}

fn with_memory(mebibytes: u64) -> Fixture {
    let store = Fixture::new();
    store.set_limits(&[(Limit::MemoryBytes, mebibytes * MIB)]).unwrap();
    store
}

#[track_caller]
fn assert_peak_below(server: &Served, mebibytes: u64) {
    let peak = server.memory("VmHWM") / MIB;
    assert!(peak < mebibytes, "{peak} MiB");
}

#[test]
fn outputs_stop_at_the_memory_limit_before_all_have_a_copy_of_their_key() {
    let server = Served::new();
    server.ok("PATCH limits", json!({"memory_bytes": 32 * MIB}).to_string());
    server.ok("PUT projections/p", Guest::Batch.defined(json!({"outputs": true})));
    server.add(&long("s"), json!({"do": "many-links", "n": 100_000}));
    server.refuses("GET projections/p/results/s", "", 503, "the list of outputs is over");
    assert_peak_below(&server, 250);
}

#[test]
fn the_outputs_of_one_event_are_too_large_on_any_number_of_threads() {
    for threads in [1, 2] {
        let mut store = with_memory(32);
        store.restart(threads);
        let keys: Vec<_> = (0..16).map(long).collect();
        let large = row("s", json!({"keys": keys, "do": "many-links", "n": 550}));
        store.add_all([large].into_iter().chain(vec![row("s", json!({})); 100]));
        let wasm = Guest::Batch.defined(json!({"key": "computed", "outputs": true}));
        assert_says(store.deploy("p", &wasm).unwrap_err(), &["position 1 ", "memory_bytes"]);
    }
}

/// At 8 MiB, a row of links has room for 519 of such a key.
fn linking(key: &str, count: usize) -> Value {
    row(long(key), json!({"out": {"link": vec!["links"; count]}}))
}

#[test]
fn links_into_one_stream_fault_at_the_same_event_however_they_are_folded() {
    let wasm = Guest::Batch.defined(json!({"outputs": true}));
    let (live, at_once) = (with_memory(8), with_memory(8));
    live.deploy("p", &wasm).unwrap();
    for _ in 0..5 {
        live.add_all([linking("a", 100)]);
        assert_eq!(live.states("p").len(), 1);
    }
    live.add_all(vec![linking("a", 100); 3]);
    at_once.add_all(vec![linking("a", 100); 8]);
    assert_says(at_once.deploy("p", &wasm).unwrap_err(), &["position 6 ", "memory_bytes"]);
    assert_eq!(live.fault("p"), at_once.fault("p"));

    live.set_limits(&[(Limit::MemoryBytes, 16 * MIB)]).unwrap();
    assert_eq!(live.stream("links").len(), 800);
}

#[test]
fn a_repair_that_adds_links_faults_as_a_rebuild_would() {
    let store = with_memory(8);
    let script = r#"export default {
      fold(state, { data }, out) {
        for (let made = 0; state.isFirst && made < data; made++) out.link("links");
        return { isFirst: false };
      },
      init: () => ({ isFirst: true }),
    };"#;
    store.add_all([row(long("a"), json!(0)), row(long("a"), json!(300))]);
    store.add_all([row(long("b"), json!(300))]);
    store.deploy_file("p", "p.js", script.as_bytes(), &Default::default()).unwrap();
    store.delete(&long("a"), Some(foldhost::Revision(0))).unwrap();
    assert_says(store.fault("p"), &["position 3 ", "memory_bytes"]);
}

fn result(key: impl ToString, state: Value) -> Value {
    row(key, json!({"do": "set", "state": state}))
}

fn grouping() -> Vec<u8> {
    Guest::Batch.defined(json!({"from": {"results": ["source"]}, "key": "computed"}))
}

#[test]
fn results_with_many_keys_stop_at_the_storage_quota_in_bounded_memory() {
    for (action, keys, memory) in [("many-keys", 10_000, 256 * MIB), ("long-keys", 200, 16 * MIB)] {
        let (server, state) = (Served::new(), json!({"do": action, "n": keys}));
        let limits = json!({"storage_bytes": 8 * MIB, "cpu_ms": 60_000, "memory_bytes": memory});
        server.ok("PATCH limits", limits.to_string());
        server.ok("POST import", ndjson((0..512).map(|key| result(key, state.clone()))));
        server.ok("PUT projections/source", Guest::Raw.defined(json!({})));
        let (_, problem) = server.as_holder(&server.admin, "PUT projections/p", grouping());
        assert_says(problem, &["storage_bytes"]);
        assert_peak_below(&server, 320);
    }
}

#[test]
fn results_that_are_grouped_in_several_steps_all_count_and_the_first_to_fail_faults() {
    let store = Fixture::new();
    let all =
        |keys| (1000..2024).map(move |key| result(key, json!({"do": "long-keys", "n": keys})));
    store.deploy("source", &Guest::Raw.defined(json!({}))).unwrap();
    store.deploy("p", &grouping()).unwrap();
    for keys in [5, 4] {
        store.add_all(all(keys));
        let counts: Vec<_> =
            store.states("p").into_values().map(|it| it["count"].clone()).collect();
        assert_eq!(counts, vec![1024; keys]);
    }
    // The second thread meets its fault a step before the first does.
    store.add_all(all(8).chain([1511, 1512].map(|key| result(key, json!({"do": "fail-keys"})))));
    assert_eq!(store.fault("p").stream, "1511");
}

#[test]
fn memory_that_the_system_refuses_is_no_fault() {
    let store = with_memory(4096);
    store.deploy("p", &Guest::Batch.defined(json!({}))).unwrap();
    store.add("s", json!({"do": "hog"}));
    let ran = run_under(&store, "ulimit -d $(((512 + 16 * $(nproc)) << 10))", &["get", "p", "s"]);
    assert_eq!(ran.code, Some(1), "{ran:?}");
    assert_says(ran.errors, &["ulimit -d"]);
    assert_eq!(store.status("p").unwrap().fault, None);
}

#[test]
fn a_guest_that_prints_starts_no_second_runtime() {
    let server = Served::new();
    let pollers = || {
        let files = std::fs::read_dir(format!("/proc/{}/fd", server.child.id())).unwrap();
        let targets = files.filter_map(|file| std::fs::read_link(file.ok()?.path()).ok());
        targets.filter(|target| target.ends_with("anon_inode:[eventpoll]")).count()
    };
    server.ok("PUT projections/p", Guest::Batch.defined(json!({})));
    let before = pollers();
    server.add("s", json!({"do": "panic"}));
    server.refuses("GET projections/p/results/s", "", 503, "gave up at 1");
    assert!(before > 0 && pollers() == before);
}

#[track_caller]
fn assert_refused(store: &Store, wasm: &[u8], words: &str) {
    let error = store.deploy("p", wasm).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Input, "{error}");
    assert_says(error, &[words]);
}

/// No projection, but it is compiled before that is found.
fn component_of(count: usize, module: &Module) -> Vec<u8> {
    let mut component = Component::new();
    (0..count).for_each(|_| _ = component.section(&ModuleSection(module)));
    component.finish()
}

fn memory(minimum: u64) -> MemorySection {
    let (maximum, page_size_log2, mut section) = (None, None, MemorySection::new());
    section.memory(MemoryType { minimum, maximum, memory64: false, shared: false, page_size_log2 });
    section
}

#[test]
fn gaps_in_a_modules_data_cannot_make_it_huge() {
    let store = Fixture::new();
    let (mut module, mut data) = (Module::new(), DataSection::new());
    let ends = [0, 15_000_000].map(ConstExpr::i32_const);
    module.section(&memory(256)).section(data.active(0, &ends[0], [1]).active(0, &ends[1], [1]));
    assert_refused(&store, &component_of(1, &module), "projection.wit");
    assert_refused(&store, &component_of(2, &module), "8 times its size");
}

/// Also starts `count` instances of `module`, which may import from the first core instance.
fn also_starting(mut component: Vec<u8>, count: usize, module: &Module) -> Vec<u8> {
    let payloads = Parser::new(0).parse_all(&component).map(Result::unwrap);
    let index = payloads.filter(|it| matches!(it, Payload::ModuleSection { .. })).count() as u32;
    let mut instances = InstanceSection::new();
    (0..count).for_each(|_| _ = instances.instantiate(index, [("", ModuleArg::Instance(0))]));
    ModuleSection(module).append_to_component(&mut component);
    instances.append_to_component(&mut component);
    component
}

#[test]
fn too_many_instances_globals_or_passive_elements_are_the_modules_fault() {
    let (store, wasm) = (Fixture::new(), Guest::Raw.defined(json!({})));
    assert_refused(&store, &also_starting(wasm.clone(), 100, &Module::new()), "instance count");
    store.deploy("fewer", &also_starting(wasm, 90, &Module::new())).unwrap();

    let (mut globals, mut elements) = (GlobalSection::new(), ElementSection::new());
    for _ in 0..=50_000 {
        let integer = GlobalType { val_type: ValType::I32, mutable: true, shared: false };
        globals.global(integer, &ConstExpr::i32_const(0));
    }
    let nulls = vec![ConstExpr::ref_null(RefType::FUNCREF.heap_type); 50_001];
    elements.passive(Elements::Expressions(RefType::FUNCREF, nulls.into()));
    assert_refused(&store, &component_of(1, Module::new().section(&globals)), "globals");
    assert_refused(&store, &component_of(1, Module::new().section(&elements)), "passive elements");
}

const PRINTER: &str = "
    package test:printer;
    world printer {
      import wasi:cli/stdout@0.2.0;
      export foldhost:projection/projector@1.0.0;
    }
    package wasi:cli@0.2.0 {
      interface stdout {
        use wasi:io/streams@0.2.0.{output-stream};
        get-stdout: func() -> output-stream;
      }
    }
    package wasi:io@0.2.0 {
      interface error { resource error; }
      interface streams {
        use error.{error};
        variant stream-error { last-operation-failed(error), closed }
        resource output-stream { write-zeroes: func(len: u64) -> result<_, stream-error>; }
      }
    }";
const WRITE_ZEROES: [ValType; 3] = [ValType::I32, ValType::I64, ValType::I32];

/// A projection that opens its output as handle 1, and whose first core instance has `write-zeroes` in a table.
fn printer() -> Vec<u8> {
    let (mut types, mut imports) = (TypeSection::new(), ImportSection::new());
    types.ty().function([], [ValType::I32]);
    types.ty().function(WRITE_ZEROES, []);
    imports.import("wasi:cli/stdout@0.2.0", "get-stdout", EntityType::Function(0));
    let method = "[method]output-stream.write-zeroes";
    imports.import("wasi:io/streams@0.2.0", method, EntityType::Function(1));
    let (mut functions, mut exports, mut code) =
        (FunctionSection::new(), ExportSection::new(), CodeSection::new());
    let signatures = [
        ("_initialize", 0, 0),
        ("cabi_realloc", 4, 1),
        ("foldhost:projection/projector@1.0.0#describe", 0, 1),
        ("foldhost:projection/projector@1.0.0#keys", 1, 1),
        ("foldhost:projection/projector@1.0.0#fold", 1, 1),
    ];
    for (index, (name, arguments, results)) in (2..).zip(signatures) {
        types.ty().function(vec![ValType::I32; arguments], vec![ValType::I32; results]);
        functions.function(index);
        exports.export(name, ExportKind::Func, index);
        let mut body = Function::new([]);
        body.instructions().call(0).return_().end();
        code.function(&body);
    }
    let mut module = Module::new();
    module.section(&types).section(&imports).section(&functions).section(&memory(1));
    module.section(exports.export("memory", ExportKind::Memory, 0)).section(&code);

    let (mut module, mut wit) = (module.finish(), wit_parser::Resolve::new());
    wit.push_str("projection.wit", include_str!("../wit/projection.wit")).unwrap();
    let package = wit.push_str("printer.wit", PRINTER).unwrap();
    let (world, text) = (wit.select_world(&[package], None).unwrap(), Default::default());
    wit_component::embed_component_metadata(&mut module, &wit, world, text).unwrap();
    wit_component::ComponentEncoder::default().module(&module).unwrap().encode().unwrap()
}

#[test]
fn time_in_host_calls_counts_with_no_loop_or_function_between_them() {
    let (mut types, mut imports) = (TypeSection::new(), ImportSection::new());
    types.ty().function(WRITE_ZEROES, []);
    types.ty().function([], []);
    types.ty().function([ValType::I32], []);
    let (element_type, maximum) = (RefType::FUNCREF, None);
    let table = TableType { element_type, minimum: 1, maximum, table64: false, shared: false };
    imports.import("", "$imports", table);
    // It calls itself first, and prints on the way back, where Wasmtime does not look at the time.
    let (mut start, mut nest) = (Function::new([]), Function::new([]));
    start.instructions().i32_const(1000).call(1).unreachable().end();
    let mut body = nest.instructions();
    body.local_get(0).if_(BlockType::Empty).local_get(0).i32_const(1).i32_sub().call(1).end();
    for _ in 0..100 {
        body.i32_const(1).i64_const(256 << 10).i32_const(0).i32_const(0).call_indirect(0, 0);
    }
    body.end();
    let mut module = Module::new();
    module
        .section(&types)
        .section(&imports)
        .section(FunctionSection::new().function(1).function(2));
    module.section(&StartSection { function_index: 0 });
    module.section(CodeSection::new().function(&start).function(&nest));

    let store = Fixture::new();
    store.set_limits(&[(Limit::CpuMillis, 50)]).unwrap();
    assert_refused(&store, &also_starting(printer(), 1, &module), "cpu_ms");
}

#[test]
fn a_child_process_is_blamed_on_memory_only_when_that_has_run_out() {
    let (files, wasm) = (Fixture::new(), Guest::Raw.defined(json!({})));
    // Room for the module, in blocks, but not for its machine code.
    let setup = format!("ulimit -f {}", wasm.len() / 512 + 1);
    let ran = run_under(&files, &setup, &["deploy", "p", &put(&files, "p.wasm", &wasm)]);
    assert_says(ran.errors, &["too large"]);

    let helped_by = |program| Store::open(files.folder.path()).unwrap().with_helper(program);
    // This one finds no command called `helper`.
    assert_says(helped_by("env").deploy("p", &wasm).unwrap_err(), &["exit status: 127"]);

    // The parser's stack alone is larger than this.
    files.set_limits(&[(Limit::CompileBytes, 128 * MIB)]).unwrap();
    let store = helped_by(env!("CARGO_BIN_EXE_foldhost"));
    for (script, words) in [("{".into(), "SyntaxError"), ("[".repeat(4 << 20), "nests too deeply")]
    {
        let deployed = store.deploy_file("p", "p.ts", script.as_bytes(), &Default::default());
        assert_says(deployed.unwrap_err(), &[words]);
    }
}
