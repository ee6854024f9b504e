//! Results of events that the log has lost never pass for those of the events that take their positions.

use fastrand::Rng;

use super::disk::{Luck, with_log_of};
use super::ledger::Ledger;
use super::projections::Module;
use super::steps::Step;
use super::trial::Trial;
use crate::support::seed;

#[test]
fn results_that_were_dropped_for_being_ahead_do_not_come_back_with_a_power_cut() {
    let mut random = Rng::with_seed(seed());
    let Some(mut trial) = Trial::started(&mut random) else { return };
    trial.command(Step::Deploy("latest", Module::Latest)).unwrap();
    let (before, ledger) = (trial.cut_power(Luck::Kept), trial.ledger());
    let lost = trial.books.ledger.lock().append(1, &mut random);
    trial.command(lost).unwrap();
    trial.command(Step::Fold("latest")).unwrap();
    let ahead = with_log_of(before, trial.disk.after(Luck::Kept));
    trial.resume_from(&ahead, Ledger { numbers: trial.ledger().numbers, ..ledger });
    let other = trial.books.ledger.lock().append(1, &mut random);
    trial.serve([other]);
    trial.cut_power(Luck::Lost);
    trial.check();
}
