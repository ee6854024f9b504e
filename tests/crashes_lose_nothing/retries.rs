//! A kill between a commit's write and its sync leaves what the next process can see and the disk has not got.
//! If that process acknowledges a retry, a power cut must not take it back.

use fastrand::Rng;

use super::disk::Luck;
use super::host::Fuse;
use super::projections::Module;
use super::steps::{Kind, Step};
use super::trial::Trial;
use crate::support::seed;

/// Kills a command at each of its syncs in turn. The retry goes to a server, since a command syncs as it ends.
///
/// No projection here has outputs, whose commits would sync the log by the way.
fn a_retry_outlasts_a_power_cut(kind: Kind) {
    let mut random = Rng::with_seed(seed());
    let Some(mut trial) = Trial::started(&mut random) else { return };
    if let Kind::Takeover | Kind::Remove = kind {
        trial.command(Step::Deploy("timeline", Module::Latest)).unwrap();
    }
    let image = trial.cut_power(Luck::Kept);
    let step = match kind {
        Kind::Deploy => Step::Deploy("timeline", Module::Timeline),
        _ => trial.books.ledger.lock().towards(kind, &mut random),
    };
    assert_eq!(step.kind(), kind);
    let (ledger, mut unsynced_commits) = (trial.ledger(), 0);
    for nth in 1.. {
        trial.resume_from(&image, ledger.clone());
        trial.host.light(Fuse::AtSync(nth));
        if trial.command(step.clone()).is_some() {
            break;
        }
        let [kept, lost] = [Luck::Kept, Luck::Lost].map(|luck| {
            let wal = trial.disk.after(luck).into_iter().find(|it| it.0.ends_with("events.db-wal"));
            wal.map_or(0, |(_, bytes)| bytes.unwrap().len())
        });
        // More than the WAL's header.
        unsynced_commits += u32::from(kept > lost + 32);
        trial.serve([]);
        trial.cut_power(Luck::Lost);
        trial.check();
    }
    assert!(unsynced_commits > 0);
}

#[test]
fn an_append_that_is_repeated_by_its_id_outlasts_a_power_cut() {
    a_retry_outlasts_a_power_cut(Kind::Append);
}

#[test]
fn an_import_that_is_said_to_have_been_done_outlasts_a_power_cut() {
    a_retry_outlasts_a_power_cut(Kind::Import);
}

#[test]
fn a_repeated_deploy_outlasts_a_power_cut() {
    a_retry_outlasts_a_power_cut(Kind::Deploy);
}

#[test]
fn a_repeated_takeover_outlasts_a_power_cut() {
    a_retry_outlasts_a_power_cut(Kind::Takeover);
}

#[test]
fn a_delete_that_finds_nothing_left_outlasts_a_power_cut() {
    a_retry_outlasts_a_power_cut(Kind::Delete);
}

#[test]
fn a_removal_that_finds_nothing_left_outlasts_a_power_cut() {
    a_retry_outlasts_a_power_cut(Kind::Remove);
}
