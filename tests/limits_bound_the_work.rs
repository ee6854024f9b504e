//! Compiling, folding and SQL that would go far past a default limit stop at it, in bounded memory.

#![cfg(target_os = "linux")]

use serde_json::{Value, json};
use wasm_encoder::{
    BlockType, CodeSection, Component, Function, FunctionSection, Module, ModuleSection,
    TypeSection, ValType,
};

use crate::measured::{MIB, put, run_ok, run_under};
use crate::served::{Served, eventually};
use crate::support::{Fixture, Guest, assert_says, ndjson, row};

fn past(limit: &str, value: u64) -> [String; 2] {
    [format!("over the limit of {value} "), format!("`foldhost tenant limits {limit}=N`")]
}

#[track_caller]
fn assert_fails(store: &Fixture, arguments: &[&str], code: i32, words: &[String; 2]) {
    let ran = run_under(store, ":", arguments);
    assert_eq!(ran.code, Some(code), "{ran:?}");
    assert_says(ran.errors, &[&words[0], &words[1]]);
}

#[test]
fn each_fold_limit_faults_at_its_default_with_a_server_and_without() {
    let script = r#"
        const range = (count) => Array.from({ length: count }, (_, nth) => nth);
        export default {
          key: ({ data }) => ({ keys: () => range(500_000), key: () => "k".repeat(20e6) })[data]?.() ?? "k",
          fold(state, { data }, out) {
            if (data === "loop") for (;;);
            if (data === "gorge") for (const kept = []; ; ) kept.push(new Uint8Array(8 << 20).fill(1));
            if (data === "state") return "x".repeat(20e6);
            if (data === "links") for (let made = 0; made < 200_000; made++) out.link("links");
            if (data === "emits") for (let made = 0; made < 50_000; made++) out.emit("out", "T", 1);
            if (data === "emit") out.emit("out", "T", "x".repeat(20e6));
            return { folded: (state?.folded ?? 0) + 1 };
          },
        };"#;
    let (alone, server) = (Fixture::new(), Served::new());
    for store in [&alone, &server.files] {
        run_ok(store, &["deploy", "p", &put(store, "p.js", script)]);
        run_ok(store, &["append", "s", "T", "1"]);
        for (action, limit, value) in [
            ("loop", "cpu_ms", 1000),
            ("gorge", "memory_bytes", 256 * MIB),
            ("state", "state_bytes", 16 * MIB),
            ("keys", "keys_per_event", 10_000),
            ("key", "name_bytes", 4096),
            ("links", "outputs_per_event", 10_000),
            ("emits", "outputs_per_event", 10_000),
            ("emit", "event_bytes", MIB),
        ] {
            run_ok(store, &["append", "s", "T", &json!(action).to_string()]);
            let ran = run_under(
                store,
                "ulimit -S -d $(((768 + 16 * $(nproc)) << 10))",
                &["get", "p", "k"],
            );
            assert!(ran.code == Some(5) && ran.written < MIB, "{action}: {ran:?}");
            assert_says(ran.errors, &past(limit, value).each_ref().map(String::as_str));
            run_ok(store, &["skip", "p"]);
            // On a slow machine, the others could meet this limit before their own.
            run_ok(store, &["tenant", "limits", "cpu_ms=60000"]);
        }
        assert_eq!(
            run_ok(store, &["query", "p", "--json"]).output,
            "{\"key\":\"k\",\"state\":{\"folded\":1}}\n"
        );
        assert_eq!(run_ok(store, &["streams", "--json"]).output.lines().count(), 1);
    }
    assert!(server.memory("VmHWM") < 768 * MIB, "{}", server.memory("VmHWM"));
}

#[test]
fn the_hundred_and_first_projection_is_refused() {
    let mut server = Served::new();
    let wasm = Guest::Raw.defined(json!({}));
    (0..100).for_each(|nth| _ = server.ok(&format!("PUT projections/p{nth}"), &wasm));
    let (file, words) = (put(&server.files, "p.wasm", &wasm), past("projections", 100));
    assert_fails(&server.files, &["deploy", "more", &file], 1, &words);
    assert_eq!(server.get("projections")["projections"].as_array().unwrap().len(), 100);
    assert!(server.memory("VmHWM") < 256 * MIB, "{}", server.memory("VmHWM"));

    server.stop();
    assert_fails(&server.files, &["deploy", "more", &file], 1, &words);
    run_ok(&server.files, &["remove", "p0", "--yes"]);
    run_ok(&server.files, &["deploy", "more", &file]);
}

/// A small component for which the compiler wants gigabytes: it notes each local's value in each block.
fn costly_to_compile() -> Vec<u8> {
    const LOCALS: u32 = 40_000;
    let mut function = Function::new([(LOCALS, ValType::I32)]);
    for _ in 0..100_000 {
        function.instructions().block(BlockType::Empty).end();
    }
    for local in 0..LOCALS {
        function.instructions().i32_const(0).local_set(local);
    }
    function.instructions().end();
    let (mut types, mut module, mut component) =
        (TypeSection::new(), Module::new(), Component::new());
    types.ty().function([], []);
    module.section(&types).section(FunctionSection::new().function(0));
    module.section(CodeSection::new().function(&function));
    component.section(&ModuleSection(&module));
    component.finish()
}

#[test]
fn a_small_module_that_is_costly_to_compile_stops_at_the_compilers_memory_or_time() {
    let mut server = Served::new();
    let file = put(&server.files, "p.wasm", costly_to_compile());
    assert_fails(&server.files, &["deploy", "p", &file], 1, &past("compile_bytes", 2048 * MIB));
    assert!(server.memory("VmHWM") < 128 * MIB, "{}", server.memory("VmHWM"));

    server.stop();
    // The default time is too long to wait for.
    for (limit, value) in [("compile_bytes", 128 * MIB), ("compile_ms", 1)] {
        run_ok(&server.files, &["tenant", "limits", &format!("{limit}={value}")]);
        assert_fails(&server.files, &["deploy", "p", &file], 1, &past(limit, value));
    }
    assert_eq!(run_ok(&server.files, &["status", "--json"]).output, "");
}

#[test]
fn endless_sql_stops_at_its_default_rows_and_time() {
    let server = Served::new();
    let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";
    for (select, limit, value) in [
        ("SELECT hex(zeroblob(50000)) FROM n", "sql_bytes", 64 * MIB),
        ("SELECT max(i) FROM n", "sql_ms", 10_000),
    ] {
        assert_fails(
            &server.files,
            &["sql", &format!("{endless} {select}")],
            1,
            &past(limit, value),
        );
    }
    assert!(server.memory("VmHWM") < 64 * MIB, "{}", server.memory("VmHWM"));
}

#[test]
fn quotas_hold_on_the_command_line_once_they_are_set() {
    let mut server = Served::new();
    let limits = server.get("limits");
    for (limit, value) in [("storage_bytes", 0), ("appends_per_second", 0), ("compile_ms", 120_000)]
    {
        assert_eq!(limits[limit], value, "{limits}");
    }
    run_ok(&server.files, &["tenant", "limits", "appends_per_second=1"]);
    let (mut accepted, words) = (0, past("appends_per_second", 1));
    eventually(|| {
        let ran = run_under(&server.files, ":", &["append", "s", "T", "1"]);
        accepted += u64::from(ran.code == Some(0));
        words.iter().all(|it| ran.errors.contains(it))
    });

    server.stop();
    let (store, quota) = (&server.files, 4 * MIB);
    run_ok(store, &["tenant", "limits", &format!("storage_bytes={quota}")]);
    let large =
        put(store, "large.ndjson", ndjson([row("s", json!("x".repeat(1000)))]).repeat(100_000));
    let ran = run_under(store, ":", &["import", &large]);
    assert!(ran.code == Some(1) && ran.written < 4 * quota, "{ran:?}");
    assert_says(ran.errors, &past("storage_bytes", quota).each_ref().map(String::as_str));
    let info: Value = serde_json::from_str(&run_ok(store, &["info", "--json"]).output).unwrap();
    assert_eq!(info["position"], accepted);
}
