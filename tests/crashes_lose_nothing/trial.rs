//! A host with its ledger and its disk, from one crash to the next.

use fastrand::Rng;
use parking_lot::Mutex;

use super::check::check;
use super::copy::open_copy;
use super::disk::{Disk, Image, Luck, image_of, put};
use super::host::{Client, Host};
use super::ledger::Ledger;
use super::projections::supply_code;
use super::recorder::Recorder;
use super::steps::Step;
use crate::support::{Fixture, seed};

/// The ledger, and the story that a failure prints.
#[derive(Default)]
pub struct Books {
    pub ledger: Mutex<Ledger>,
    story: Mutex<Vec<String>>,
}

impl Books {
    pub fn tell(&self, line: impl ToString) {
        self.story.lock().push(line.to_string());
    }

    /// None if the host died first.
    pub fn send(&self, client: &Client<'_>, step: Step) -> Option<()> {
        self.send_as(client, step, false)
    }

    /// Sends a step that was in flight again.
    pub fn retry(&self, client: &Client<'_>) -> Option<()> {
        let step = self.ledger.lock().in_flight.remove(0);
        self.send_as(client, step, true)
    }

    fn send_as(&self, client: &Client<'_>, step: Step, is_retry: bool) -> Option<()> {
        let answer = client.send(&step, is_retry);
        let outcome = answer.as_ref().map(|_| ());
        let way = if client.has_server() { "server" } else { "command" };
        let again = if is_retry { " again" } else { "" };
        self.tell(format!("{way}: {step}{again}: {}", outcome.map_or("died", |()| "done")));
        self.ledger.lock().note(step, answer);
        outcome
    }
}

impl Drop for Books {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let story = self.story.get_mut();
            let end = story[story.len().saturating_sub(60)..].join("\n");
            eprintln!("With seed {}, it ended so:\n{end}", seed());
        }
    }
}

pub struct Trial {
    pub host: Host,
    pub books: Books,
    pub disk: Disk,
    copy: Fixture,
    /// Whether no crash can take away what is in the files.
    is_durable: bool,
}

impl Trial {
    pub fn new(recorder: Option<Recorder>) -> Self {
        let host = Host::new(recorder);
        let disk = Disk::new(&host.root);
        Self { host, books: Books::default(), disk, copy: Fixture::new(), is_durable: true }
    }

    /// It has a recorder and two events, both of them safe.
    pub fn started(random: &mut Rng) -> Option<Self> {
        let mut trial = Self::new(Some(Recorder::new()?));
        for _ in 0..2 {
            let step = trial.books.ledger.lock().append(1, random);
            trial.command(step).unwrap();
        }
        trial.cut_power(Luck::Kept);
        Some(trial)
    }

    /// None if the fuse has killed it.
    pub fn command(&mut self, step: Step) -> Option<()> {
        let outcome = self.books.send(&self.host.commands(), step);
        self.after_kill();
        outcome
    }

    /// Has a server do what was in flight and then these steps. It is killed, so that it syncs nothing as it ends.
    pub fn serve(&mut self, steps: impl IntoIterator<Item = Step>) {
        let work = |client: &Client<'_>| {
            while !self.books.ledger.lock().in_flight.is_empty() {
                self.books.retry(client)?;
            }
            steps.into_iter().try_for_each(|step| self.books.send(client, step))
        };
        self.host.serve(work).flatten().expect("the server has died");
        self.after_kill();
    }

    /// Goes on from these files, all synced, and this ledger.
    pub fn resume_from(&mut self, image: &Image, ledger: Ledger) {
        put(image, &self.host.root);
        supply_code(&self.host.data());
        *self.books.ledger.get_mut() = ledger;
        (self.disk, self.is_durable) = (Disk::new(&self.host.root), true);
    }

    /// To be called when the process is dead. The files keep all that it wrote.
    pub fn after_kill(&mut self) {
        self.host.put_out();
        supply_code(&self.host.data());
        if self.host.recorder.is_none() {
            return;
        }
        self.host.calls().into_iter().for_each(|(path, call)| self.disk.apply(&path, call));
        let is_complete = self.disk.after(Luck::Kept) == image_of(&self.host.root);
        assert!(is_complete, "the host has changed its files by a call that the recorder misses");
        self.is_durable = false;
    }

    /// Follows [`Self::after_kill`].
    pub fn cut_power(&mut self, luck: Luck<'_>) -> Image {
        self.books.tell("the power is cut");
        let (image, ledger) = (self.disk.after(luck), self.ledger());
        self.resume_from(&image, ledger);
        image
    }

    pub fn ledger(&self) -> Ledger {
        self.books.ledger.lock().clone()
    }

    /// Returns where the log ended.
    pub fn check(&mut self) -> u64 {
        open_copy(&mut self.copy, &self.host.data());
        let head = self.copy.info().unwrap().position.0;
        check(&self.copy, self.books.ledger.get_mut(), self.is_durable);
        head
    }
}
