//! Small requests: many clients' appends beside PostgreSQL, one client's latency, and one `get`.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use foldhost::Api;
use rustix::process::{Pid, Signal, geteuid, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::Options;
use crate::inputs::Work;
use crate::measure::{
    BILLING, foldhost, median_millis, medians, printed, scratch, seconds, tenant_file,
};
use crate::peers::installed;
use crate::served::{Server, append_and_read, append_sms};
use crate::table::{Table, Target};

pub const CLIENTS: u64 = 64;
pub const APPENDS_PER_CLIENT: u64 = 1000;
pub const REQUESTS: u32 = 1001;
const COMMANDS: u32 = 101;
const DATA: &str = r#"{"from":"7","name":"Customer 7","to":"+15550000008","at":"2013-01-05T10:00:00Z","seconds":0,"cents":12}"#;
const NOBODY: u32 = 65534;

/// One thread's worth of plain HTTP, so that the clients take about as little of the cores as pgbench's do.
async fn append_in_turn(server: &Server, stream: String) -> Result<()> {
    let connection = TcpStream::connect(server.url.trim_start_matches("http://")).await?;
    connection.set_nodelay(true)?;
    let (mut connection, mut line) = (BufReader::new(connection), String::new());
    for count in 0..APPENDS_PER_CLIENT {
        let expect = count.checked_sub(1).map_or("\"none\"".into(), |last| last.to_string());
        let body = format!(r#"{{"events":[{{"type":"Sms","data":{DATA}}}],"expect":{expect}}}"#);
        let request = format!(
            "POST /v1/tenants/default/streams/{stream} HTTP/1.1\r\nhost: localhost\r\n\
             authorization: Bearer {}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            server.token.trim(),
            body.len()
        );
        connection.write_all(request.as_bytes()).await?;
        line.clear();
        while !line.ends_with("\r\n\r\n") {
            ensure!(connection.read_line(&mut line).await? > 0, "the server hung up");
        }
        ensure!(line.starts_with("HTTP/1.1 200"), "an append was refused: {line}");
        let length = line.lines().find_map(|header| header.strip_prefix("content-length: "));
        connection.read_exact(&mut vec![0; length.context("no length")?.parse()?]).await?;
    }
    Ok(())
}

/// The seconds that all the clients take, dealt out among the servers.
pub fn append_side_by_side(servers: &[Server], run: u64) -> Result<f64> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let clients = (0..CLIENTS).zip(servers.iter().cycle());
    let clients =
        clients.map(|(client, server)| append_in_turn(server, format!("sms-{run}-{client}")));
    let started = Instant::now();
    runtime.block_on(futures_util::future::try_join_all(clients))?;
    Ok(started.elapsed().as_secs_f64())
}

struct Postgres {
    child: Child,
    tools: PathBuf,
    port: String,
    _folder: tempfile::TempDir,
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = kill_process(Pid::from_child(&self.child), Signal::INT);
        _ = self.child.wait();
    }
}

impl Postgres {
    fn start(tools: PathBuf) -> Result<Self> {
        let (folder, is_root) = (scratch()?, geteuid().is_root());
        // It refuses to run as root.
        std::os::unix::fs::chown(&folder, is_root.then_some(NOBODY), None)?;
        let as_owner = |tool: &str| {
            let mut command = Command::new(tools.join(tool));
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command.arg("-D").arg(folder.path()).current_dir(&folder);
            command
        };
        seconds(as_owner("initdb").args([
            "-U",
            "bench",
            "-A",
            "trust",
            "--no-locale",
            "--no-sync",
        ]))?;
        let port = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
        let mut server = as_owner("postgres");
        server.args([
            "-h",
            "127.0.0.1",
            "-k",
            "",
            "-p",
            &port,
            "--fsync=on",
            "--synchronous_commit=on",
        ]);
        let child = server
            .args(["--shared_buffers=512MB", "--max_wal_size=4GB"])
            .stderr(Stdio::null())
            .spawn()?;
        let this = Self { child, tools, port, _folder: folder };
        for _ in 0..100 {
            if seconds(&mut this.tool("pg_isready")).is_ok() {
                break;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        this.sql(
            "CREATE TABLE events (position bigserial PRIMARY KEY, stream text NOT NULL, version bigint NOT NULL,
             type text NOT NULL, time timestamptz NOT NULL DEFAULT now(), data json NOT NULL, UNIQUE (stream, version))",
        )?;
        Ok(this)
    }

    fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(self.tools.join(name));
        command
            .args(["-h", "127.0.0.1", "-p", &self.port, "-U", "bench"])
            .env("PGDATABASE", "postgres");
        command
    }

    fn sql(&self, statement: &str) -> Result<String> {
        printed(self.tool("psql").args(["-XAtc", statement]))
    }

    /// Seconds, not counting the time to connect.
    fn append_side_by_side(&self, run: u64, script: &Path) -> Result<f64> {
        // pgbench would take `:00` for a variable.
        let data = DATA.replace(':', "\\072");
        let insert = format!(
            "INSERT INTO events (stream, version, type, data) VALUES ('sms-{run}-' || :client_id, :version, 'Sms', E'{data}');"
        );
        fs::write(script, format!("\\set version :version + 1\n{insert}\n"))?;
        let mut pgbench = self.tool("pgbench");
        pgbench.args(["-n", "-M", "prepared", "-D", "version=-1", "-c", &CLIENTS.to_string()]);
        let report =
            printed(pgbench.args(["-t", &APPENDS_PER_CLIENT.to_string(), "-f"]).arg(script))?;
        let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
        Ok((CLIENTS * APPENDS_PER_CLIENT) as f64 / rate.context("no rate")?.parse::<f64>()?)
    }
}

pub fn appends(options: &Options, table: &mut Table) -> Result<()> {
    let Some(tools) = installed("conda/bin", table) else { return Ok(()) };
    let (scratch, postgres, mut run) = (scratch()?, Postgres::start(tools)?, 0);
    let server = Server::start(scratch.path())?;
    let times = medians(options.runs, || {
        run += 1;
        let ours = append_side_by_side(std::slice::from_ref(&server), run)?;
        Ok([ours, postgres.append_side_by_side(run, &scratch.path().join("append.sql"))?])
    })?;
    let stored = [
        server.client("default")?.info()?.position.0,
        postgres.sql("SELECT count(*) FROM events")?.trim().parse()?,
    ];
    ensure!(stored == [run * CLIENTS * APPENDS_PER_CLIENT; 2], "events are missing: {stored:?}");
    let work = format!(
        "{} durable appends over HTTP, from {CLIENTS} clients",
        CLIENTS * APPENDS_PER_CLIENT
    );
    table.row(&work, "PostgreSQL with pgbench", times, "s", Target::Better(2.0));
    Ok(())
}

pub fn latency(options: &Options, table: &mut Table) -> Result<()> {
    let scratch = scratch()?;
    let server = Server::start(scratch.path())?;
    let client = server.tenant("one")?;
    let times = medians(options.runs, || {
        Ok([
            median_millis(REQUESTS, || append_and_read(&client).map(drop))?,
            median_millis(REQUESTS, || append_sms(&client).map(drop))?,
        ])
    })?;
    table.row(
        "An append and a waited read over HTTP",
        "the append alone",
        times,
        "ms",
        Target::Within(2.0),
    );
    Ok(())
}

pub fn get(options: &Options, table: &mut Table) -> Result<()> {
    let Some(sqlite) = installed("conda/bin/sqlite3", table) else { return Ok(()) };
    let scratch = scratch()?;
    let (data, ndjson, key) =
        (scratch.path(), scratch.path().join("usage.ndjson"), "customers/7/2013-02");
    Work::Billing.write(options, 1.0, &ndjson)?;
    seconds(foldhost(data).arg("import").arg(ndjson))?;
    seconds(foldhost(data).args(["deploy", "billing", BILLING]))?;
    let (mut ours, mut theirs) = (foldhost(data), Command::new(sqlite));
    ours.args(["get", "billing", key, "--json"]);
    theirs
        .arg(tenant_file(data, "results.db"))
        .arg(format!("SELECT state FROM billing WHERE key = '{key}'"));
    let state = printed(&mut theirs)?;
    ensure!(
        state.contains("total_cents") && printed(&mut ours)?.contains(state.trim()),
        "the two sides differ"
    );
    let times = medians(options.runs * COMMANDS, || {
        Ok([seconds(&mut ours)? * 1e3, seconds(&mut theirs)? * 1e3])
    })?;
    table.row(
        "`get`, from start to exit",
        "`sqlite3` selecting the row",
        times,
        "ms",
        Target::Within(3.0),
    );
    Ok(())
}
