//! Other work, each beside its nearest kin, so that none grows slow unseen.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use foldhost::{Api, Deploy};

use crate::Options;
use crate::inputs::Work;
use crate::measure::{BILLING, foldhost, median_millis, medians, printed, scratch, seconds};
use crate::served::{Server, append_and_read};
use crate::table::{Table, Target};

const SHARE: f64 = 0.25;
const STATEMENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/demo/statements.wasm");
const PROJECTIONS: u32 = 50;
const REQUESTS: u32 = 501;

pub fn commands(options: &Options, table: &mut Table) -> Result<()> {
    let scratch = scratch()?;
    let [ndjson, data, served] =
        ["usage.ndjson", "data", "served"].map(|it| scratch.path().join(it));
    Work::Billing.write(options, SHARE, &ndjson)?;
    let time = |data: &Path, arguments: &[&str]| seconds(foldhost(data).args(arguments));
    let import = |data: &Path| seconds(foldhost(data).args(["import", "--again"]).arg(&ndjson));
    let mut row = |work: &str, against, times: [f64; 2]| {
        let work = format!("{work}, a quarter of the size");
        table.row(&work, against, times.map(|it| it * 1e3), "ms", Target::Unbounded);
    };

    let backlog = medians(options.runs, || {
        _ = fs::remove_dir_all(&data);
        import(&data)?;
        time(&data, &["deploy", "billing", BILLING])?;
        let first = time(&data, &["rebuild", "billing"])?;
        import(&data)?;
        Ok([time(&data, &["query", "billing", "--limit=1"])?, first])
    })?;
    row("Folding events into stored states", "folding them into none", backlog);

    fs::remove_dir_all(&data)?;
    for data in [&data, &served] {
        import(data)?;
    }
    time(&data, &["deploy", "billing", BILLING])?;
    time(&data, &["deploy", "statements", STATEMENTS])?;
    let rebuild = ["rebuild", "billing"];
    let pairs: [(&str, &[&str], &str, &[&str]); 4] = [
        (
            "`rebuild` with two indexes and search",
            &["rebuild", "statements"],
            "with none",
            &rebuild,
        ),
        ("`verify`", &["verify", "billing"], "`rebuild`", &rebuild),
        (
            "`sql` for one stream's events",
            &["sql", "SELECT * FROM events WHERE stream = 'sms-7'"],
            "`read`",
            &["read", "sms-7"],
        ),
        (
            "`query --csv`",
            &["query", "billing", "--csv"],
            "`--json`",
            &["query", "billing", "--json"],
        ),
    ];
    for (work, ours, against, theirs) in pairs {
        row(
            work,
            against,
            medians(options.runs, || Ok([time(&data, ours)?, time(&data, theirs)?]))?,
        );
    }

    let _server = Server::start(&served)?;
    for (work, command) in [("`read`", ["read", "--json"]), ("`export`", ["export", "--json"])] {
        let lines = |data| printed(foldhost(data).args(command)).map(|text| text.lines().count());
        ensure!(lines(&served)? == lines(&data)?, "the two sides differ");
        let times =
            medians(options.runs, || Ok([time(&served, &command)?, time(&data, &command)?]))?;
        row(&format!("{work} through a server"), "on the files", times);
    }
    Ok(())
}

pub fn many_projections(options: &Options, table: &mut Table) -> Result<()> {
    let scratch = scratch()?;
    let server = Server::start(scratch.path())?;
    let (many, one) = (server.tenant("many")?, server.tenant("one")?);
    for nth in 1..PROJECTIONS {
        many.deploy_path(&format!("copy-{nth}"), BILLING.as_ref(), &Deploy::default())?;
    }
    let time = |client| median_millis(REQUESTS, || append_and_read(client).map(drop));
    let times = medians(options.runs, || Ok([time(&many)?, time(&one)?]))?;
    let work = format!("An append and a waited read, with {PROJECTIONS} projections of that event");
    table.row(&work, "with one", times, "ms", Target::Unbounded);
    Ok(())
}
