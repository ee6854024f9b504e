//! A real server on loopback: what busy neighbours cost a tenant, and what many tenants cost the server.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use foldhost::{
    Action, Api, Append, Client, Deploy, Expect, Freshness, Import, NewEvent, Phase, Upload,
};
use serde_json::{Value, json};

use crate::{Options, medians, scratch, write_usage};

const BILLING: &str = concat!(env!("OUT_DIR"), "/billing.wasm");
const SPELL: Duration = Duration::from_secs(3);
const LOOPERS: usize = 8;
const CLIENTS: usize = 16;
const ROUNDS: u64 = 5;

struct Server {
    child: Child,
    url: String,
    token: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Server {
    fn start(data: &Path) -> Result<Self> {
        let mut child = Command::new("sh")
            .args(["-c", r#"ulimit -n 1024 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_foldhost")])
            .args(["serve", "--json", "--listen=127.0.0.1:0", "--log=error", "--data"])
            .arg(data)
            .stdout(Stdio::piped())
            .spawn()?;
        let line = BufReader::new(child.stdout.take().context("no pipe")?).lines().next();
        let url = serde_json::from_str::<Value>(&line.context("no server")??)?["url"]
            .as_str()
            .map(String::from);
        Ok(Self {
            child,
            url: url.context("no URL")?,
            token: fs::read_to_string(data.join("admin.token"))?,
        })
    }

    fn client(&self, tenant: &str) -> Result<Client> {
        Ok(Client::new(&self.url, Some(&self.token), tenant)?)
    }

    /// A new tenant with `billing`.
    fn tenant(&self, name: &str) -> Result<Client> {
        let client = self.client(name)?;
        client.create_tenant(name)?;
        client.deploy_path("billing", BILLING.as_ref(), &Deploy::default())?;
        Ok(client)
    }

    fn peak_megabytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        Ok(peak.context("no peak")?.parse::<f64>()? / 1024.0)
    }
}

/// Returns how many there are in the stream.
fn append(client: &Client, stream: &str, kind: &str, data: Value) -> Result<u64> {
    let part = Append {
        stream: stream.into(),
        expect: Expect::Any,
        events: vec![NewEvent::new(kind, data)],
    };
    Ok(client.append_all(&[part])?[0].revision.0 + 1)
}

fn append_sms(client: &Client) -> Result<u64> {
    append(
        client,
        "sms-probe",
        "Sms",
        json!({"from": "probe", "name": "N", "at": "2013-01-01T00:00:00Z", "cents": 1}),
    )
}

fn append_and_read(client: &Client) -> Result<u64> {
    let count = append_sms(client)?;
    let state = client.get("billing", "customers/probe/2013-01", Freshness::default())?.state;
    ensure!(
        state.context("no state")?.deserialize::<Value>()?["sms"] == count,
        "a read missed its append"
    );
    Ok(count)
}

/// In milliseconds, of one client's requests for as long as `goes_on`.
fn p99(
    client: &Client,
    request: fn(&Client) -> Result<u64>,
    goes_on: impl Fn(Duration) -> bool,
) -> Result<f64> {
    let (began, mut times) = (Instant::now(), Vec::new());
    while goes_on(began.elapsed()) {
        let started = Instant::now();
        request(client)?;
        times.push(started.elapsed());
    }
    times.sort_unstable();
    ensure!(times.len() >= 100, "only {} requests got through", times.len());
    Ok(times[times.len() * 99 / 100].as_secs_f64() * 1e3)
}

/// The tests' own guest, which loops when an event tells it to.
fn write_looper(path: &Path) -> Result<()> {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/guests/raw");
    let mut wasm = fs::read(foldhost::build_project(&project)?)?;
    let places: Vec<_> = memchr::memmem::find_iter(&wasm, &format!("{:~<512}", "@")).collect();
    for at in places {
        wasm[at..at + 512]
            .copy_from_slice(format!("{:512}", r#"{"define":{"outputs":false}}"#).as_bytes());
    }
    Ok(fs::write(path, wasm)?)
}

fn beside_loops(server: &Server, probe: &Client, looper: &Path) -> Result<f64> {
    let noisy = server.tenant("noisy")?;
    for nth in 0..LOOPERS {
        noisy.deploy_path(&format!("loop{nth}"), looper, &Deploy::default())?;
    }
    append(&noisy, "s", "T", json!({"do": "loop"}))?;
    let latency = p99(probe, append_and_read, |time| time < SPELL)?;
    // Each ends in a fault, and they take turns, so together they outlast the spell.
    let faults = noisy.statuses()?.iter().filter(|status| status.phase == Phase::Faulted).count();
    ensure!(faults < LOOPERS, "the loops ended early");
    ensure!(noisy.usage()?.cpu_ms > 1000.0, "the loops did not run");
    noisy.remove_tenant("noisy")?;
    Ok(latency)
}

fn beside_rebuild(
    large: &Client,
    probe: &Client,
    request: fn(&Client) -> Result<u64>,
) -> Result<f64> {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let rebuilding =
            scope.spawn(|| (large.act("billing", Action::Rebuild), is_done.store(true, Relaxed)).0);
        let latency = p99(probe, request, |_| !is_done.load(Relaxed));
        rebuilding.join().expect("the rebuild's thread ends")?;
        latency
    })
}

pub fn fairness(options: &Options) -> Result<()> {
    let scratch = scratch()?;
    let [data, ndjson, looper] =
        ["data", "usage.ndjson", "looper.wasm"].map(|name| scratch.path().join(name));
    write_usage(options, &ndjson)?;
    write_looper(&looper)?;
    let server = Server::start(&data)?;
    let (small, large) = (server.tenant("small")?, server.tenant("large")?);
    large.import(Upload::Reader("usage", &mut File::open(&ndjson)?), &Import::default())?;
    append_and_read(&large)?;

    let quiet = |client, request| p99(client, request, |time| time < SPELL);
    let runs = options.runs;
    let rows = [
        (
            "append and read, beside a tenant's loops",
            medians(runs, || {
                Ok([quiet(&small, append_and_read)?, beside_loops(&server, &small, &looper)?])
            })?,
        ),
        (
            "append and read, beside a tenant's rebuild",
            medians(runs, || {
                Ok([
                    quiet(&small, append_and_read)?,
                    beside_rebuild(&large, &small, append_and_read)?,
                ])
            })?,
        ),
        (
            "append, beside its own tenant's rebuild",
            medians(runs, || {
                Ok([quiet(&large, append_sms)?, beside_rebuild(&large, &large, append_sms)?])
            })?,
        ),
    ];
    println!(
        "\n99th percentiles of one client over HTTP, in ms. A rebuild is of {} events.\n",
        options.events
    );
    println!("{:<44}{:>8}{:>8}{:>14}", "", "quiet", "busy", "busy / quiet");
    for (work, [quiet, busy]) in rows {
        println!("{work:<44}{quiet:>8.2}{busy:>8.2}{:>14.2}", busy / quiet);
    }
    Ok(())
}

pub fn many_tenants(options: &Options) -> Result<()> {
    let scratch = scratch()?;
    let (server, tenants) = (Server::start(scratch.path())?, options.tenants);
    let for_each_tenant = |work: &(dyn Fn(&str) -> Result<()> + Sync)| {
        std::thread::scope(|scope| {
            let share = |first| {
                (first..tenants).step_by(CLIENTS).try_for_each(|nth| work(&format!("t{nth}")))
            };
            let clients: Vec<_> =
                (0..CLIENTS).map(|first| scope.spawn(move || share(first))).collect();
            clients
                .into_iter()
                .try_for_each(|client| client.join().expect("a client's thread ends"))
        })
    };
    for_each_tenant(&|name| server.tenant(name).map(drop))?;
    let started = Instant::now();
    for round in 1..=ROUNDS {
        for_each_tenant(&|name| {
            ensure!(
                append_and_read(&server.client(name)?)? == round,
                "{name} has another's events"
            );
            Ok(())
        })?;
    }
    let rate = (ROUNDS * tenants as u64) as f64 / started.elapsed().as_secs_f64();
    println!(
        "\n{tenants} tenants under `ulimit -n 1024`, each with `billing`, in turn from {CLIENTS} clients: \
         {rate:.0} appends with a read a second, in at most {:.0} MiB.",
        server.peak_megabytes()?
    );
    Ok(())
}
