//! Input far past a default limit is refused by name after a bounded read, in bounded memory, and leaves nothing.

#![cfg(target_os = "linux")]

use std::fs::File;
use std::io::{self, Cursor, Read, Write};
use std::net::TcpStream;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::measured::{MIB, Ran, put, run_fed, run_ok};
use crate::served::{DEFAULT, Served, events};
use crate::support::{Fixture, assert_says, ndjson, row};

/// Stands for no end, and yet keeps a failure from filling the disk.
const ENDLESS: u64 = 512 * MIB;
const ROW_START: &str = r#"{"stream":"s","type":"T","data":""#;

/// `start`, and then `piece` over and over.
fn endless(start: &str, piece: &str) -> impl Read + use<> {
    struct Again(Cursor<String>);
    impl Read for Again {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.set_position(self.0.position() % self.0.get_ref().len() as u64);
            self.0.read(buffer)
        }
    }
    let again = Again(Cursor::new(piece.repeat((64 << 10) / piece.len())));
    Cursor::new(start.to_owned()).chain(again).take(ENDLESS)
}

/// Unpacks to `start` and then one line of 4 GiB.
fn bomb(start: &str) -> Vec<u8> {
    let member = |text: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(text).unwrap();
        encoder.finish().unwrap()
    };
    [member(start.as_bytes()), member(&[b'x'; 1 << 20]).repeat(4096)].concat()
}

/// 10 GB that take no room.
fn sparse(store: &Fixture, name: &str, start: &[u8]) -> String {
    let path = put(store, name, start);
    File::options().write(true).open(&path).unwrap().set_len(10_000_000_000).unwrap();
    path
}

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

fn raise(limit: &str) -> String {
    format!("raise it with `foldhost tenant limits {limit}=N`")
}

/// Runs a command with 256 MiB of memory, and with files of at most 1 GiB.
fn capped(store: &Fixture, arguments: &[&str], input: impl Read) -> Ran {
    // Each core's threads have stacks, which count though they are not used.
    let stacks = 8 * std::thread::available_parallelism().unwrap().get();
    let setup = format!("ulimit -S -d {}; ulimit -f {}", (256 + stacks) << 10, 2 << 20);
    run_fed(store, &setup, arguments, input)
}

#[track_caller]
fn assert_refused(store: &Fixture, ran: Ran, words: &str, most_mebibytes: u64) {
    let is_bounded = ran.read.max(ran.written) < most_mebibytes * MIB;
    assert!(ran.code == Some(1) && ran.errors.contains(words) && is_bounded, "{ran:?}");
    assert!(ran.errors.len() < 1000, "the refusal quotes its input");
    assert_eq!(
        run_ok(store, &["export"]).output + &run_ok(store, &["status", "--json"]).output,
        ""
    );
}

#[test]
fn an_append_far_past_a_limit_is_refused_with_a_server_and_without() {
    // An argument can have 128 KiB.
    let (long, deep) = ("x".repeat(100_000), nested(50_000));
    let (alone, server) = (Fixture::new(), Served::new());
    for store in [&alone, &server.files] {
        for (arguments, limit) in [
            (&["append", &long[..20_000], "T", "1"][..], "name_bytes"),
            (&["append", "s", &long, "1"], "name_bytes"),
            (&["append", "s", "T", "1", "--id", &long], "name_bytes"),
            (&["append", "s", "T", &deep], "event_depth"),
            (&["append", "s", "T", "1", "--metadata", &deep], "event_depth"),
        ] {
            assert_refused(store, capped(store, arguments, io::empty()), &raise(limit), 2);
        }
    }
}

#[test]
fn a_file_far_past_a_limit_is_refused_with_a_server_and_without() {
    let with_data =
        |data: &str| format!(r#"{{"stream":"s","type":"T","data":{data}}}"#).into_bytes();
    let (alone, server) = (Fixture::new(), Served::new());
    for store in [&alone, &server.files] {
        for (name, contents, limit) in [
            ("bomb.ndjson.gz", bomb(ROW_START), "event_bytes"),
            ("bomb.json.gz", bomb(&format!("[{ROW_START}")), "event_bytes"),
            ("cell.csv.gz", bomb("stream,type,data\ns,T,"), "event_bytes"),
            ("header.csv.gz", bomb("stream,type,data,"), "event_bytes"),
            ("deep.ndjson", with_data(&nested(500_000)), "event_depth"),
            ("deeper.ndjson", with_data(&nested(1_000_000)), "event_bytes"),
            ("name.ndjson", ndjson([row("s".repeat(1 << 20), json!(1))]).into(), "name_bytes"),
        ] {
            let ran = capped(store, &["import", &put(store, name, contents)], io::empty());
            assert_refused(store, ran, &raise(limit), 16);
        }
        let line =
            sparse(store, "line.ndjson", (ROW_START.to_owned() + &"x".repeat(8 << 20)).as_bytes());
        // A server is told the length first.
        let limit = if std::ptr::eq(store, &alone) { "event_bytes" } else { "import_bytes" };
        assert_refused(store, capped(store, &["import", &line], io::empty()), &raise(limit), 256);
    }
    assert!(server.memory("VmHWM") < 256 * MIB);
}

#[test]
fn endless_input_is_refused_before_it_fills_the_disk() {
    let store = Fixture::new();
    let ran = capped(&store, &["import", "-"], endless(ROW_START, "x"));
    assert_refused(&store, ran, &raise("event_bytes"), 128);
    // What came before must not pass for the whole file.
    let ran = capped(&store, &["import", "-"], endless(&ndjson([row("s", json!(1))]), " "));
    assert_refused(&store, ran, "without a row", 128);
    assert_refused(&store, capped(&store, &["import", "/dev/zero"], io::empty()), "NUL byte", 128);
}

#[test]
fn endless_good_rows_end_at_the_storage_quota_or_at_the_limit_on_uploads() {
    let (alone, server) = (Fixture::new(), Served::new());
    for (store, limit) in [(&server.files, "import_bytes"), (&alone, "storage_bytes")] {
        run_ok(store, &["tenant", "limits", &format!("{limit}={}", 8 * MIB)]);
        let ran = capped(store, &["import", "-"], endless("", &ndjson([row("s", json!(1))])));
        assert_refused(store, ran, &raise(limit), 128);
    }
}

#[test]
fn a_module_of_ten_gigabytes_is_refused_unread() {
    let (alone, server) = (Fixture::new(), Served::new());
    for store in [&alone, &server.files] {
        for (name, start) in
            [("p.wasm", &b"\0asm\x0d\0\x01\0"[..]), ("p.js", b"//"), ("p.ts", b"//")]
        {
            let ran = capped(store, &["deploy", "p", &sparse(store, name, start)], io::empty());
            assert_refused(store, ran, &raise("module_bytes"), 2);
        }
    }
}

#[test]
fn a_module_without_an_end_is_read_no_further_than_the_limit() {
    let store = Fixture::new();
    let fixture = put(&store, "events.ndjson", ndjson([row("s", json!(1))]));
    for arguments in [
        &["deploy", "p", "/dev/zero"][..],
        &["deploy", "p", "/dev/stdin"],
        &["test", "/dev/zero", "--events", &fixture],
    ] {
        let ran = capped(&store, arguments, endless("\0asm", "x"));
        assert_refused(&store, ran, &raise("module_bytes"), 64 + 4);
    }
}

/// Sends a body of no stated length until the server has had enough. Returns the answer and the bytes sent.
fn send_chunked(server: &Served, line: &str, mut body: impl Read) -> (String, u64) {
    let mut socket = TcpStream::connect(server.url.strip_prefix("http://").unwrap()).unwrap();
    let ((method, path), token) = (line.split_once(' ').unwrap(), &server.admin);
    let head = format!(
        "{method} {DEFAULT}/{path} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {token}\r\n\
         connection: close\r\ntransfer-encoding: chunked\r\n\r\n"
    );
    socket.write_all(head.as_bytes()).unwrap();
    let (mut chunk, mut sent) = (vec![0; 64 << 10], 0);
    loop {
        let count = body.read(&mut chunk).unwrap();
        let framed = [format!("{count:x}\r\n").as_bytes(), &chunk[..count], b"\r\n"].concat();
        if socket.write_all(&framed).is_err() || count == 0 {
            break;
        }
        sent += count as u64;
    }
    let mut answer = String::new();
    _ = socket.read_to_string(&mut answer);
    (answer, sent)
}

#[test]
fn an_endless_body_is_cut_off_at_its_limit() {
    let server = Served::new();
    // The default would take 4 GiB of disk.
    server.ok("PATCH limits", json!({"import_bytes": 8 * MIB}).to_string());
    let event = r#"{"type":"T","data":1},"#;
    for (line, body, words, mebibytes) in [
        ("POST streams/s", endless(r#"{"events":["#, event), raise("append_bytes"), 32),
        ("POST append", endless(r#"{"streams":"#, "["), raise("append_bytes"), 32),
        ("PUT projections/p", endless("\0asm", "x"), raise("module_bytes"), 64),
        ("POST import", endless(ROW_START, "x"), raise("import_bytes"), 8),
        ("POST sql", endless(r#"{"sql":"SELECT 1"#, " "), "limit of 1 MiB".into(), 1),
    ] {
        let (answer, sent) = send_chunked(&server, line, body);
        assert_says(answer, &["413", &words]);
        // The sockets' buffers take some more.
        assert!((mebibytes..mebibytes + 64).contains(&sent.div_ceil(MIB)), "{line}: {sent}");
    }
    assert!(server.memory("VmHWM") < 256 * MIB, "{}", server.memory("VmHWM"));
    assert_eq!(server.get("info")["position"], 0);
    assert_eq!(server.get("projections"), json!({"projections": []}));
}

#[test]
fn a_body_that_is_let_in_whole_is_refused_in_a_small_multiple_of_its_size() {
    let server = Served::new();
    let with_data = |data: &str| format!(r#"{{"events":[{{"type":"T","data":{data}}}]}}"#);
    let many = |event: &str, count| format!(r#"{{"events":[{}]}}"#, vec![event; count].join(","));
    let large = json!({"type": "T", "data": "x".repeat(1_000_000)}).to_string();
    let long_name = format!("POST streams/{}", "s".repeat(60_000));
    for (line, body, limit) in [
        ("POST streams/s", with_data(&format!("\"{}\"", "x".repeat(30 << 20))), "event_bytes"),
        ("POST streams/s", with_data(&nested(15 << 20)), "event_bytes"),
        ("POST streams/s", with_data(&nested(500_000)), "event_depth"),
        ("POST streams/s", many(&large, 30), "append_bytes"),
        (
            "POST streams/s",
            many(r#"{"type":"T","data":"abcdefghijklmnopqrstuvw"}"#, 700_000),
            "append_bytes",
        ),
        (&long_name, events(json!(1)), "name_bytes"),
    ] {
        server.refuses(line, body, 400, &raise(limit));
        assert!(server.memory("VmHWM") < 384 * MIB, "{limit}: {}", server.memory("VmHWM"));
    }
    assert_eq!(server.get("info")["position"], 0);
}
