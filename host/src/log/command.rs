//! Every change to the log as a value, so that several machines can make the same ones in the same order.
//!
//! A command may have been made from an older log than it meets, so each checks what it relies on.

use std::io::BufRead;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::catalog::{Terms, VersionId};
use super::emits::{Handled, Sent};
use super::{Claim, Log, part};
use crate::database::{self, Body, Outcome, Place, Proposal, Turn, boxed, next_line};
use crate::model::{Append, Error, Position, Result, Revision};

/// These are stored in JetStream, so none may change its meaning.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(super) enum Command {
    /// Appends that have nothing to do with each other.
    Append {
        now: Timestamp,
        appends: Vec<Vec<Append>>,
    },
    /// The body has a line for each row.
    Import {
        now: Timestamp,
        file: String,
        digest: String,
        again: bool,
    },
    Delete {
        stream: String,
        revision: Option<Revision>,
    },
    SetLimits(Vec<(String, u64)>),
    /// The body is the module.
    AddVersion {
        name: String,
        digest: String,
        definition: String,
        terms: Terms,
    },
    TakeOver {
        name: String,
        live: VersionId,
        new: VersionId,
    },
    GiveUp {
        name: String,
        version: VersionId,
    },
    Remove {
        name: String,
    },
    SetTerms {
        version: VersionId,
        terms: Terms,
    },
    SetPaused {
        name: String,
        is_paused: bool,
    },
    Skip {
        version: VersionId,
        position: Position,
    },
    /// Each claim is a stream, a type and whether it is written.
    Claim {
        name: String,
        version: VersionId,
        claims: Vec<(String, String, bool)>,
    },
    /// The body has a line for each event.
    Emit {
        name: String,
        version: VersionId,
        handled: Handled,
    },
}

impl Log {
    /// Whether other machines keep it too.
    pub fn is_shared(&self) -> bool {
        self.orderer.is_some()
    }

    /// Makes the change, on all machines that keep the log.
    pub(super) fn submit<T: 'static>(&self, command: Command, mut body: &[u8]) -> Result<T> {
        if !self.is_shared() {
            return self.run(Turn::Alone, command, &mut body).map(database::typed);
        }
        let mut spooled = self.database.new_body();
        spooled.add(body).and_then(|()| self.propose(&command, spooled))
    }

    /// As [`Self::submit`], for a log that is shared.
    pub(super) fn propose<T: 'static>(&self, command: &Command, body: Body) -> Result<T> {
        let orderer = self.orderer.as_ref().expect("the log is shared");
        let may_delete = matches!(command, Command::Delete { .. });
        orderer.submit(Proposal::new(command, body)?, may_delete).map(database::typed)
    }

    /// Makes the change that a proposal holds, which brings the log to `place`.
    ///
    /// An error that is not the storage's is the command's refusal, which every machine comes to alike.
    pub fn apply(&self, place: &Place, proposal: &mut dyn BufRead) -> Result<Outcome> {
        let command =
            next_line(proposal)?.ok_or_else(|| Error::Storage("a command is empty".into()))?;
        self.run(Turn::Ordered(place), command, proposal)
    }

    fn run(&self, turn: Turn<'_>, command: Command, body: &mut dyn BufRead) -> Result<Outcome> {
        match command {
            Command::Append { now, appends } => {
                let appends: Vec<_> =
                    appends.iter().map(|it| it.iter().map(part).collect()).collect();
                boxed(self.append_now(turn, now, &appends))
            }
            Command::Import { now, file, digest, again } => {
                boxed(self.import_now(turn, now, (&file, &digest, again), body))
            }
            Command::Delete { stream, revision } => boxed(self.delete_now(turn, &stream, revision)),
            Command::SetLimits(changes) => boxed(self.set_limits_now(turn, &changes)),
            Command::AddVersion { name, digest, definition, terms } => {
                let mut wasm = Vec::new();
                body.read_to_end(&mut wasm).map_err(|error| Error::file(self.path(), error))?;
                boxed(self.add_version_now(turn, &name, (&digest, &wasm), &definition, terms))
            }
            Command::TakeOver { name, live, new } => {
                boxed(self.take_over_now(turn, &name, live, new))
            }
            Command::GiveUp { name, version } => boxed(self.give_up_now(turn, &name, version)),
            Command::Remove { name } => boxed(self.remove_now(turn, &name)),
            Command::SetTerms { version, terms } => boxed(self.set_terms_now(turn, version, terms)),
            Command::SetPaused { name, is_paused } => {
                boxed(self.set_paused_now(turn, &name, is_paused))
            }
            Command::Skip { version, position } => boxed(self.skip_now(turn, version, position)),
            Command::Claim { name, version, claims } => {
                let claims = claims.iter().map(|(stream, kind, is_written)| Claim {
                    stream,
                    kind,
                    is_written: *is_written,
                });
                boxed(self.claim_now(turn, &name, version, claims))
            }
            Command::Emit { name, version, handled } => {
                boxed(self.emit_now(turn, &name, version, &handled, |each| {
                    while let Some((arrival, stream, emit)) = next_line::<Sent>(body)? {
                        each(arrival, &stream, &emit)?;
                    }
                    Ok(())
                }))
            }
        }
    }
}
