//! The checks that follow a crash can fail.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::rc::Rc;

use fastrand::Rng;

use super::disk::Luck;
use super::trial::Trial;
use crate::support::{assert_says, seed};

fn complaint(trial: &mut Trial) -> String {
    let panic = catch_unwind(AssertUnwindSafe(|| trial.check())).unwrap_err();
    let fixed = panic.downcast_ref::<&str>().map(ToString::to_string);
    fixed.unwrap_or_else(|| *panic.downcast().unwrap())
}

#[test]
fn a_disk_that_ignores_the_syncs_of_the_log_is_found_out() {
    let mut random = Rng::with_seed(seed());
    let Some(mut trial) = Trial::started(&mut random) else { return };
    let mut append_and_cut = |trial: &mut Trial| {
        let step = trial.books.ledger.lock().append(1, &mut random);
        trial.serve([step]);
        trial.cut_power(Luck::Lost);
    };
    append_and_cut(&mut trial);
    trial.check();
    trial.disk.lies = true;
    append_and_cut(&mut trial);
    assert_says(complaint(&mut trial), &["an acknowledged Append is lost"]);
}

#[test]
fn damage_is_found_out_even_if_the_host_has_dealt_with_it() {
    for (file, words) in [("events.db", "fences a file off"), ("results.db", "dropped as damaged")]
    {
        let Some(mut trial) = Trial::started(&mut Rng::with_seed(seed())) else { return };
        let mut image = trial.disk.after(Luck::Kept);
        let bytes = image.get_mut(&Path::new("data/tenants/default").join(file)).unwrap();
        Rc::make_mut(bytes.as_mut().unwrap())[8192..].fill(0xff);
        trial.resume_from(&image, trial.ledger());
        trial.host.run(&["info"]).unwrap();
        assert_says(complaint(&mut trial), &[words]);
    }
}
