//! Three nodes on three JetStream servers, all on this machine.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use foldhost::{Api, Freshness, Import, Query, Upload};
use rustix::process::{Pid, Signal, kill_process};

use crate::Options;
use crate::inputs::Work;
use crate::jetstream::JetStream;
use crate::measure::{median_millis, medians, scratch};
use crate::requests::{APPENDS_PER_CLIENT, CLIENTS, REQUESTS, append_side_by_side};
use crate::served::{Server, append_and_read, append_and_read_through, append_sms};
use crate::table::{Table, Target};

const TENANTS: [&str; 8] = ["aa1", "aa2", "ab1", "ab2", "b1", "b2", "b3", "b4"];

fn jetstream(table: &mut Table) -> Option<JetStream> {
    let started = JetStream::start(3, "");
    if started.is_none() {
        table.note(
            "The rows about clusters are left out, since nats-server is not installed.".into(),
        );
    }
    started
}

pub fn beside_one_machine(options: &Options, table: &mut Table) -> Result<()> {
    let (Some(nats), scratch) = (jetstream(table), scratch()?) else { return Ok(()) };
    let node =
        |nth: u8| Server::with(&scratch.path().join(nth.to_string()), &["--nats", &nats.urls()]);
    let (nodes, alone) =
        ([node(0)?, node(1)?, node(2)?], [Server::start(&scratch.path().join("alone"))?]);

    let mut run = 0;
    let [three, one, single] = medians(options.runs, || {
        run += 2;
        let (three, one) =
            (append_side_by_side(&nodes, run)?, append_side_by_side(&nodes[..1], run + 1)?);
        Ok([three, one, append_side_by_side(&alone, run)?])
    })?;
    for node in &nodes {
        let client = node.client("default")?;
        client.streams("none", Freshness::default(), &mut |_| ControlFlow::Break(()))?;
        ensure!(
            client.info()?.position.0 == run * CLIENTS * APPENDS_PER_CLIENT,
            "events are missing"
        );
    }
    for (time, through) in [(one, "one node of three"), (three, "all three nodes")] {
        let work = format!(
            "{} appends from {CLIENTS} clients, through {through}",
            CLIENTS * APPENDS_PER_CLIENT
        );
        table.row(&work, "one machine", [time, single], "s", Target::Unbounded);
    }

    let (writer, reader, single) =
        (nodes[0].tenant("probe")?, nodes[1].client("probe")?, alone[0].tenant("probe")?);
    nodes[2].client("probe")?.query(
        "billing",
        &Query::default(),
        Freshness::default(),
        &mut |_| ControlFlow::Break(()),
    )?;
    let [append, append_alone, read, read_alone] = medians(options.runs, || {
        Ok([
            median_millis(REQUESTS, || append_sms(&writer).map(drop))?,
            median_millis(REQUESTS, || append_sms(&single).map(drop))?,
            median_millis(REQUESTS, || append_and_read_through(&writer, &reader).map(drop))?,
            median_millis(REQUESTS, || append_and_read(&single).map(drop))?,
        ])
    })?;
    table.row(
        "An append through one node of three",
        "one machine",
        [append, append_alone],
        "ms",
        Target::Unbounded,
    );
    table.row(
        "That, and a waited read through another",
        "one machine",
        [read, read_alone],
        "ms",
        Target::Unbounded,
    );
    Ok(())
}

/// Its own and its children's, so far.
fn cpu_seconds(server: &Server) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", server.child.id()))?;
    let ticks = stat.rsplit_once(") ").context("no name")?.1.split(' ').skip(11).take(4);
    Ok(ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}

fn megabytes(folder: &Path) -> Result<f64> {
    let files = walkdir::WalkDir::new(folder).into_iter().collect::<Result<Vec<_>, _>>()?;
    let sizes =
        files.iter().filter(|it| it.file_type().is_file()).map(|it| Ok(it.metadata()?.len()));
    Ok(sizes.sum::<Result<u64>>()? as f64 / 1e6)
}

/// All tenants are loaded through a node that is not measured.
pub fn shares(options: &Options, table: &mut Table) -> Result<()> {
    let (Some(nats), scratch) = (jetstream(table), scratch()?) else { return Ok(()) };
    let (file, folder) = (scratch.path().join("events"), |name: &str| scratch.path().join(name));
    Work::Billing.write(options, 1.0 / TENANTS.len() as f64, &file)?;
    let node = |name: &str, tenants| {
        Server::with(&folder(name), &["--nats", &nats.urls(), "--tenants", tenants])
    };
    let (intake, names) = (node("intake", "*")?, ["all", "half", "quarter"]);
    let nodes = [node(names[0], "a*,b*")?, node(names[1], "a*")?, node(names[2], "aa*")?];
    for (nth, tenant) in TENANTS.into_iter().enumerate() {
        intake.tenant(tenant)?.import(Upload::Path(&file), &Import::default())?;
        for (node, _) in nodes.iter().zip([8, 4, 2]).filter(|(_, count)| nth < *count) {
            node.client(tenant)?.get("billing", "customers/1/2013-01", Freshness::default())?;
        }
    }
    let mut used = Vec::new();
    for (mut node, name) in nodes.into_iter().zip(names) {
        let cpu = cpu_seconds(&node)?;
        // It empties its WALs as it stops.
        kill_process(Pid::from_child(&node.child), Signal::TERM)?;
        node.child.wait()?;
        used.push([cpu, megabytes(&folder(name))?]);
    }
    for (nth, (what, unit)) in [("CPU time", "s"), ("Disk", "MB")].into_iter().enumerate() {
        for (share, count) in [(1, 4), (2, 2)] {
            let work = format!("{what} of a node with {count} of 8 tenants");
            table.row(
                &work,
                "one with all 8",
                [used[share][nth], used[0][nth]],
                unit,
                Target::Unbounded,
            );
        }
    }
    Ok(())
}
