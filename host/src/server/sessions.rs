//! Signing a browser in, without its ever holding a lasting token. All of this is in memory alone.

use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::model::Result;
use crate::tenants::{hash, new_secret};

const CODE_LASTS: Duration = Duration::from_hours(1);
const SESSION_LASTS: Duration = Duration::from_hours(7 * 24);
/// Past this many codes or sessions of one token, its oldest goes.
const MOST_PER_TOKEN: usize = 100;

/// Secrets that each stand for a token, by their hashes.
#[derive(Debug, Default)]
struct StandIns(Mutex<HashMap<String, (String, SystemTime)>>);

impl StandIns {
    fn add(&self, token_hash: String, lasts: Duration) -> Result<String> {
        let (secret, now, mut all) = (new_secret()?, SystemTime::now(), self.0.lock());
        let own = all.values().filter(|(of, _)| *of == token_hash).map(|&(_, ends)| ends);
        let oldest = own.clone().min().filter(|_| own.count() >= MOST_PER_TOKEN);
        all.retain(|_, (of, ends)| *ends > now && (*of != token_hash || Some(*ends) != oldest));
        all.insert(hash(&secret), (token_hash, now + lasts));
        Ok(secret)
    }
}

fn unless_ended((token_hash, ends): (String, SystemTime)) -> Option<String> {
    (SystemTime::now() < ends).then_some(token_hash)
}

#[derive(Debug, Default)]
pub(super) struct Sessions {
    codes: StandIns,
    sessions: StandIns,
}

impl Sessions {
    /// A code that starts one session with the token's rights.
    pub fn new_code(&self, token_hash: String) -> Result<String> {
        self.codes.add(token_hash, CODE_LASTS)
    }

    /// Uses the code up, and returns the session's secret.
    pub fn start(&self, code: &str) -> Result<Option<String>> {
        let token_hash = self.codes.0.lock().remove(&hash(code)).and_then(unless_ended);
        token_hash.map(|it| self.sessions.add(it, SESSION_LASTS)).transpose()
    }

    /// The hash of the token that a session stands for.
    pub fn token_of(&self, session_hash: &str) -> Option<String> {
        self.sessions.0.lock().get(session_hash).cloned().and_then(unless_ended)
    }

    pub fn end(&self, session_hash: &str) {
        self.sessions.0.lock().remove(session_hash);
    }
}
