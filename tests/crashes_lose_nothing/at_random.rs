//! One seeded workload, crashed at random moments and carried on in the same folder.
//!
//! `FOLDHOST_TEST_CRASHES` sets how many crashes the two tests share, and has each print a tally.
//! The seed settles what is chosen, but not
//! how threads and the clock fall, so a failure prints what led to it.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::disk::{Image, Luck, with_log_of};
use super::host::{Client, Fuse, Host};
use super::ledger::Ledger;
use super::recorder::Recorder;
use super::steps::{Kind, Step};
use super::trial::{Books, Trial};
use crate::support::seed;

const AIMS: [Kind; 8] = {
    use Kind::{Append, Delete, Deploy, Fold, Import, Rebuild, Remove, Takeover};
    [Append, Import, Deploy, Takeover, Delete, Rebuild, Remove, Fold]
};
const CRASHES_IN_A_FOLDER: u64 = 25;

fn wanted() -> u64 {
    std::env::var("FOLDHOST_TEST_CRASHES")
        .map_or(50, |count| count.parse::<u64>().unwrap())
        .div_ceil(2)
}

/// How far the host has got: the time, its calls and its syncs.
fn gauge(host: &Host) -> (Instant, [u64; 2]) {
    (Instant::now(), host.recorder.as_ref().map_or([0; 2], |it| it.hold().counts()))
}

struct Workload {
    random: Rng,
    /// What each kind of step last took, with a server and without.
    lengths: BTreeMap<(Kind, bool), (Duration, [u64; 2])>,
    is_lit: bool,
    /// The last step that was begun, and whether it was a retry.
    under_way: (Kind, bool),
    crashes: BTreeMap<Kind, u64>,
    in_servers: u64,
    in_retries: u64,
    /// The acknowledged events that checks have found, by the kind of step that wrote them.
    checked: BTreeMap<Kind, u64>,
}

impl Workload {
    fn new() -> Self {
        Self {
            random: Rng::with_seed(seed()),
            lengths: BTreeMap::new(),
            is_lit: false,
            under_way: (Kind::Start, false),
            crashes: BTreeMap::new(),
            in_servers: 0,
            in_retries: 0,
            checked: BTreeMap::new(),
        }
    }

    fn total(&self) -> u64 {
        self.crashes.values().sum()
    }

    /// It takes as many more crashes as are needed to have had one of each kind.
    fn is_done(&self) -> bool {
        self.total() >= wanted() && AIMS.iter().all(|kind| self.crashes.contains_key(kind))
    }

    /// Lights the fuse for some moment of such a step. If that ends first, the fuse burns on into the next.
    fn light(&mut self, host: &Host, books: &Books, step: (Kind, bool)) {
        let Some(&(time, [calls, syncs])) = self.lengths.get(&step).filter(|_| !self.is_lit) else {
            return;
        };
        let fuse = match self.random.u8(..8) {
            0..4 if host.recorder.is_some() => Fuse::AtCall(self.random.u64(1..=calls + 1)),
            // Those are few among the calls, and are where a commit is written but not safe.
            4..7 if host.recorder.is_some() => Fuse::AtSync(self.random.u64(1..=syncs + 1)),
            _ => Fuse::After(time.mul_f64(self.random.f64())),
        };
        books.tell(format!("the fuse is lit: {fuse:?}"));
        host.light(fuse);
        self.is_lit = true;
    }

    fn measure(&mut self, host: &Host, step: (Kind, bool), (began, before): (Instant, [u64; 2])) {
        let (now, after) = gauge(host);
        self.lengths.insert(step, (now - began, [0, 1].map(|nth| after[nth] - before[nth])));
    }

    /// Sends one step. On a server, two others append meanwhile.
    fn send(&mut self, host: &Host, books: &Books, client: &Client<'_>, step: Step) -> Option<()> {
        let (kind, began, is_over) = (step.kind(), gauge(host), AtomicBool::new(false));
        self.under_way = (kind, false);
        let append = |mut random: Rng| {
            for _ in (0..5).take_while(|_| !is_over.load(Relaxed)) {
                let step = books.ledger.lock().append(random.u64(..5).max(2) - 1, &mut random);
                books.send(client, step)?;
            }
            Some(())
        };
        std::thread::scope(|scope| {
            let others = if client.has_server() { self.random.usize(..3) } else { 0 };
            let others: Vec<_> = (0..others).map(|_| self.random.fork()).collect();
            let others: Vec<_> = others.into_iter().map(|it| scope.spawn(|| append(it))).collect();
            let outcome = books.send(client, step);
            is_over.store(true, Relaxed);
            outcome?;
            self.measure(host, (kind, client.has_server()), began);
            self.under_way = (Kind::Append, false);
            others.into_iter().try_for_each(|other| other.join().unwrap())
        })
    }

    /// Retries what was in flight, and then works towards a crash in the kind of step that has had fewest.
    fn work(&mut self, host: &Host, books: &Books, client: &Client<'_>) -> Option<()> {
        let in_flight: Vec<_> = books.ledger.lock().in_flight.iter().map(Step::kind).collect();
        for kind in in_flight {
            if self.random.u8(..8) == 0 {
                self.light(host, books, (kind, client.has_server()));
            }
            self.under_way = (kind, true);
            books.retry(client)?;
        }
        let aim = AIMS.into_iter().min_by_key(|kind| self.crashes.get(kind)).unwrap();
        let mut others = self.random.u8(..3);
        loop {
            let kind = match books.ledger.lock().live.len() {
                // A step with nothing to do may sync nothing, and the fuse would never run out.
                _ if self.is_lit && self.random.u8(..3) == 0 => Kind::Append,
                _ if others == 0 => aim,
                ..4 => Kind::Deploy,
                _ => self.random.choice(AIMS).unwrap(),
            };
            let step = books.ledger.lock().towards(kind, &mut self.random);
            if others == 0 && step.kind() == aim {
                self.light(host, books, (aim, client.has_server()));
            }
            others = others.saturating_sub(1);
            self.send(host, books, client, step)?;
        }
    }

    /// Runs commands or a server until the process is killed.
    fn crash(&mut self, trial: &mut Trial) {
        assert!(
            self.total() < 2 * wanted() + 300,
            "some kind of crash never comes: {}",
            self.report()
        );
        let (host, books) = (&trial.host, &trial.books);
        let needs_server = books.ledger.lock().in_flight.iter().any(Step::needs_server);
        let (has_server, start) = (needs_server || self.random.u8(..5) < 2, (Kind::Start, true));
        (self.is_lit, self.under_way) = (false, (Kind::Start, false));
        if has_server {
            if self.random.u8(..10) == 0 {
                self.light(host, books, start);
            }
            let began = gauge(host);
            host.serve(|client| {
                self.measure(host, start, began);
                self.work(host, books, client)
            });
        } else {
            self.work(host, books, &host.commands());
        }
        assert!(self.is_lit, "the host has stopped answering by itself");
        *self.crashes.entry(self.under_way.0).or_default() += 1;
        self.in_servers += u64::from(has_server);
        self.in_retries += u64::from(self.under_way.1);
        trial.after_kill();
    }

    /// A log that only grew would make each check slower than the last.
    fn renew_folder(&mut self, trial: &mut Trial) -> bool {
        let is_due = self.total().is_multiple_of(CRASHES_IN_A_FOLDER);
        if is_due {
            self.count_checked(trial);
            let way = if trial.host.recorder.is_some() { "power cuts" } else { "kills" };
            print(format!("{way}: {} crashes so far", self.total()));
            trial.books.tell("the folder is new");
            trial.resume_from(&Image::new(), Ledger::default());
        }
        is_due
    }

    /// Once for each folder, after its last check.
    fn count_checked(&mut self, trial: &Trial) {
        for written in trial.books.ledger.lock().written.values() {
            *self.checked.entry(written.by).or_default() += 1;
        }
    }

    fn report(&self) -> String {
        let Self { crashes, in_servers, in_retries, checked, .. } = self;
        let total = self.total();
        format!(
            "{total} crashes, {in_servers} of a server and {in_retries} in a retry\n  \
             under way: {crashes:?}\n  acknowledged events checked: {checked:?}"
        )
    }
}

/// Past the capture of tests' output, if a count was asked for.
fn print(report: String) {
    if std::env::var_os("FOLDHOST_TEST_CRASHES").is_some() {
        std::io::stderr().write_all(format!("{report}\n").as_bytes()).unwrap();
    }
}

#[test]
fn kills_lose_nothing_and_repeat_nothing() {
    let (mut workload, mut trial) = (Workload::new(), Trial::new(None));
    while !workload.is_done() {
        workload.crash(&mut trial);
        trial.check();
        workload.renew_folder(&mut trial);
    }
    workload.count_checked(&trial);
    print(format!("kills: {}", workload.report()));
}

/// How far each projection has got in the image's results file.
fn checkpoints(image: &Image) -> BTreeMap<String, u64> {
    let folder = tempfile::tempdir().unwrap();
    for (path, bytes) in image.iter().filter(|(path, _)| path.file_stem().unwrap() == "results") {
        let copy = folder.path().join(path.file_name().unwrap());
        std::fs::write(copy, &**bytes.as_ref().unwrap()).unwrap();
    }
    let results = rusqlite::Connection::open(folder.path().join("results.db")).unwrap();
    results.execute_batch("PRAGMA synchronous = OFF").unwrap();
    // A file that was being created has no views yet.
    let Ok(mut select) = results.prepare("SELECT projection, position FROM _checkpoints") else {
        return BTreeMap::new();
    };
    select.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect()
}

/// Some crashes are only kills, which leave unsynced writes for the next process to build on and a later
/// cut to take away.
///
/// Results can hardly get ahead of a log that is synced first. So now and then the log is put back as it was
/// at the last cut, as by a restored copy, and the results that are ahead of it go through the crashes that follow.
#[test]
fn power_cuts_lose_nothing_and_repeat_nothing() {
    let Some(recorder) = Recorder::new() else { return };
    let (mut workload, mut trial) = (Workload::new(), Trial::new(Some(recorder)));
    let (mut cuts, mut behind, mut ahead) = (0, 0, 0);
    let mut last_cut: Option<(Image, Ledger, u64)> = None;
    while !workload.is_done() || behind == 0 || ahead == 0 {
        workload.crash(&mut trial);
        if workload.random.u8(..5) == 0 {
            trial.check();
        } else {
            let before = checkpoints(&trial.disk.after(Luck::Kept));
            let mut image = trial.cut_power(Luck::Random(&mut workload.random));
            let after = checkpoints(&image);
            let furthest = after.values().copied().max().unwrap_or(0);
            let mut head = trial.check();
            if let Some((old, ledger, _)) =
                last_cut.filter(|(.., head)| (1..furthest).contains(head))
                && (ahead == 0 || workload.random.u8(..10) == 0)
            {
                trial.books.tell("the log is put back as it was at the cut before");
                image = with_log_of(old, image);
                trial.resume_from(&image, Ledger { numbers: trial.ledger().numbers, ..ledger });
                head = trial.check();
            }
            let went_back = |(name, &now): (_, &u64)| now < head && before.get(name) > Some(&now);
            behind += u64::from(after.iter().any(went_back));
            ahead += u64::from(furthest > head);
            cuts += 1;
            last_cut = Some((image, trial.ledger(), head));
        }
        if workload.renew_folder(&mut trial) {
            last_cut = None;
        }
    }
    workload.count_checked(&trial);
    let report = workload.report();
    print(format!(
        "power cuts: {cuts}, with results set back in {behind} and ahead of the log in {ahead}, among {report}"
    ));
}
