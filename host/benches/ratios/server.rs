//! What busy neighbours cost a tenant, and what many tenants cost the server.

use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use foldhost::{Action, Api, Client, Deploy, Import, Phase, Upload};
use serde_json::json;

use crate::Options;
use crate::inputs::Work;
use crate::measure::{in_repository, medians, peak_mebibytes, scratch};
use crate::served::{Server, append, append_and_read, append_sms};
use crate::table::{Table, Target};

const SPELL: Duration = Duration::from_secs(3);
const LOOPERS: usize = 8;
const CLIENTS: usize = 16;
const ROUNDS: u64 = 5;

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
    let project = in_repository("tests/guests/raw");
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

pub fn fairness(options: &Options, table: &mut Table) -> Result<()> {
    let scratch = scratch()?;
    let [data, ndjson, looper] =
        ["data", "usage.ndjson", "looper.wasm"].map(|name| scratch.path().join(name));
    Work::Billing.write(options, 1.0, &ndjson)?;
    write_looper(&looper)?;
    let server = Server::start(&data)?;
    let (small, large) = (server.tenant("small")?, server.tenant("large")?);
    large.import(Upload::Reader("usage", &mut File::open(&ndjson)?), &Import::default())?;
    append_and_read(&large)?;

    let quiet = |client, request| p99(client, request, |time| time < SPELL);
    let runs = options.runs;
    let mut row = |work: &str, times, most| {
        table.row(&format!("99th percentile of {work}"), "a quiet server", times, "ms", most);
    };
    let loops = medians(runs, || {
        Ok([beside_loops(&server, &small, &looper)?, quiet(&small, append_and_read)?])
    })?;
    row(
        "an append and a waited read, beside another tenant's eight looping projections",
        loops,
        Target::Within(3.0),
    );
    let own = medians(runs, || {
        Ok([beside_rebuild(&large, &large, append_sms)?, quiet(&large, append_sms)?])
    })?;
    row("an append, beside its own tenant's rebuild", own, Target::Within(3.0));
    let other = medians(runs, || {
        Ok([beside_rebuild(&large, &small, append_and_read)?, quiet(&small, append_and_read)?])
    })?;
    row("an append and a waited read, beside another tenant's rebuild", other, Target::Unbounded);
    Ok(())
}

pub fn many_tenants(options: &Options, table: &mut Table) -> Result<()> {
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
    table.note(format!(
        "{tenants} tenants under `ulimit -n 1024`, each with `billing`, in turn from {CLIENTS} clients: \
         {rate:.0} appends with a read a second, in at most {:.0} MiB.",
        peak_mebibytes(server.child.id())?
    ));
    Ok(())
}
