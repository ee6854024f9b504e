//! The stores that are open. Each takes a dozen descriptors, so the idle ones make way.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use crate::cluster::Replica;
use crate::guest::{Meter, Programs};
use crate::model::Result;
use crate::store::Store;

const FILES_PER_STORE: usize = 32;
/// Each can keep megabytes of pages.
const MOST_STORES: usize = 128;
/// Each program in memory takes a descriptor too.
const FILES_PER_PROGRAM: usize = 16;
const MOST_PROGRAMS: usize = 128;
/// After this, a store is opened though all the others are busy.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(2);
const IDLE_FOR: Duration = Duration::from_secs(60);

pub(super) struct OpenStores {
    pub data: PathBuf,
    helper: PathBuf,
    programs: Arc<Programs>,
    most: usize,
    state: Mutex<State>,
}

struct State {
    /// Each with when it was last asked for.
    stores: LruCache<String, (Arc<Store>, Instant)>,
    opening: usize,
}

fn is_idle(store: &Arc<Store>) -> bool {
    Arc::strong_count(store) == 1
}

impl OpenStores {
    pub fn new(data: PathBuf, helper: PathBuf, files: usize) -> Self {
        let programs = Programs::new((files / FILES_PER_PROGRAM).min(MOST_PROGRAMS));
        let state = State { stores: LruCache::unbounded(), opening: 0 }.into();
        Self { data, helper, programs, most: (files / FILES_PER_STORE).min(MOST_STORES), state }
    }

    /// The caller keeps others from opening the same tenant.
    pub fn get_or_open(
        &self,
        name: &str,
        meter: &Arc<Meter>,
        replica: Option<&Arc<Replica>>,
    ) -> Result<Arc<Store>> {
        if let Some((store, used)) = self.state.lock().stores.get_mut(name) {
            *used = Instant::now();
            return Ok(store.clone());
        }
        self.make_room();
        let opened = Store::open_tenant(&self.data, name).map(|store| {
            let store = store.ordered_by(replica.map(|it| it.clone() as _));
            Arc::new(
                store.with_helper(&self.helper).among_others(self.programs.clone(), meter.clone()),
            )
        });
        let mut state = self.state.lock();
        state.opening -= 1;
        opened.inspect(|store| _ = state.stores.put(name.into(), (store.clone(), Instant::now())))
    }

    /// Takes a place for a store that is about to be opened.
    fn make_room(&self) {
        let started = Instant::now();
        loop {
            let mut state = self.state.lock();
            let is_full = state.stores.len() + state.opening >= self.most;
            let idle = state.stores.iter().rev().find(|(_, (store, _))| is_full && is_idle(store));
            let closed =
                idle.map(|(name, _)| name.clone()).and_then(|name| state.stores.pop(&name));
            if !is_full || closed.is_some() || started.elapsed() > WAIT_FOR_ROOM {
                state.opening += 1;
                // Closing writes to the disk, so it comes after the lock.
                drop(state);
                return;
            }
            drop(state);
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// The store if it is open, without counting that as a use.
    pub fn peek(&self, name: &str) -> Option<Arc<Store>> {
        self.state.lock().stores.peek(name).map(|(store, _)| store.clone())
    }

    pub fn take(&self, name: &str) -> Option<Arc<Store>> {
        self.state.lock().stores.pop(name).map(|(store, _)| store)
    }

    /// Closes the stores that are not needed, or have lost a file. Returns the tenants whose results are gone.
    pub fn close_idle(&self) -> Vec<String> {
        let mut state = self.state.lock();
        let mut excess = state.stores.len().saturating_sub(self.most);
        let (mut names, mut troubled) = (Vec::new(), Vec::new());
        for (name, (store, used)) in state.stores.iter().rev() {
            let has_lost_a_file = store.has_lost_a_file();
            if store.take_news_of_reset() || has_lost_a_file {
                troubled.push(name.clone());
            }
            if is_idle(store) && (excess > 0 || used.elapsed() > IDLE_FOR || has_lost_a_file) {
                excess = excess.saturating_sub(1);
                names.push(name.clone());
            }
        }
        let closed: Vec<_> = names.iter().filter_map(|name| state.stores.pop(name)).collect();
        drop(state);
        drop(closed);
        troubled
    }

    pub fn close_all(&self) {
        self.state.lock().stores.clear();
    }
}
