//! What has been erased does not come back into the files with a power cut.

use fastrand::Rng;

use super::disk::Luck;
use super::projections::Module;
use super::steps::Step;
use super::trial::Trial;
use crate::support::seed;

#[test]
fn an_erasure_outlasts_a_power_cut_that_follows_at_once() {
    let mut random = Rng::with_seed(seed());
    let Some(mut trial) = Trial::started(&mut random) else { return };
    trial.command(Step::Deploy("latest", Module::Latest)).unwrap();
    let input = trial.books.ledger.lock().input("in-erased".into());
    let (append, delete) = (Step::Append(vec![input.clone()]), Step::Delete(vec![input], None));
    trial.serve([append, Step::Fold("latest"), delete, Step::Fold("latest")]);
    let images: Vec<_> = (0..12).map(|_| trial.disk.after(Luck::Random(&mut random))).collect();
    for image in images {
        trial.resume_from(&image, trial.ledger());
        trial.check();
    }
}
