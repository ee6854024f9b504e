//! The making of a data folder or a tenant can be cut off anywhere, and what is left is taken up as it is.

use fastrand::Rng;

use super::copy::assert_unfenced;
use super::disk::{Disk, Image, Luck, put};
use super::host::{Fuse, Host};
use super::ledger::Ledger;
use super::recorder::Recorder;
use super::trial::Trial;
use crate::support::{assert_says, seed};

/// The real binary must then write to the tenant, and find no damage.
fn can_be_cut_off_anywhere(host: &Host, tenant: &str, creation: &[&str]) {
    let disk = Disk::new(&host.root);
    host.succeed(creation);
    let tried = disk.crash_after_each(host.calls(), &mut Rng::with_seed(seed()), |image, when| {
        // Nothing may be left of the last round, not even its locks and stamps.
        put(&Image::new(), &host.root);
        put(image, &host.root);
        let (code, text) = host.run(creation).unwrap();
        let exists = code == 4 && text.contains(tenant);
        assert!(code == 0 || exists, "{when}: {text}");
        let receipt =
            host.succeed(&["--tenant", tenant, "append", "s", "T", "{}", "--id", "first"]);
        assert_says(receipt, &[r#""position":1"#]);
        assert_unfenced(&host.data());
        host.calls();
    });
    assert!(tried > 20, "the creation has hardly written");
}

#[test]
fn the_first_append_to_a_data_folder_can_be_cut_off_anywhere() {
    let Some(recorder) = Recorder::new() else { return };
    let append = ["append", "s", "T", "{}", "--id", "first"];
    can_be_cut_off_anywhere(&Host::new(Some(recorder)), "default", &append);
}

/// It makes the file of tokens too.
#[test]
fn the_creation_of_a_tenant_can_be_cut_off_anywhere() {
    let Some(recorder) = Recorder::new() else { return };
    can_be_cut_off_anywhere(&Host::new(Some(recorder)), "acme", &["tenant", "create", "acme"]);
}

/// The second process finds folders and files that the first has made, and that the disk may not have.
#[test]
fn a_folder_that_a_killed_process_began_outlasts_a_power_cut() {
    let Some(recorder) = Recorder::new() else { return };
    let (mut trial, mut random) = (Trial::new(Some(recorder)), Rng::with_seed(seed()));
    for nth in 1.. {
        trial.resume_from(&Image::new(), Ledger::default());
        trial.host.light(Fuse::AtSync(nth));
        let step = trial.books.ledger.lock().append(1, &mut random);
        if trial.command(step).is_some() {
            return assert!(nth > 10, "the creation has hardly synced");
        }
        trial.serve([]);
        trial.cut_power(Luck::Lost);
        trial.check();
    }
}
