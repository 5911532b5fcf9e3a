//! Keeps a sweep away from the packs that writers depend on, without making either wait.
//!
//! A writer leases each pack that it makes, or in which it finds an object that it then need not
//! store. A sweep condemns only packs that nobody has leased since its [`Horizon`], and a condemned
//! pack cannot be leased: the writer stores a copy of its own.

use std::collections::{BTreeSet, HashMap, HashSet};

use parking_lot::Mutex;
use uuid::Uuid;

#[derive(Default)]
pub struct Leases(Mutex<State>);

#[derive(Default)]
struct State {
    clock: u64,
    /// When each present writer began.
    writers: BTreeSet<u64>,
    last_leased: HashMap<Uuid, u64>,
    /// Each with the moment at which the index lost it, once it has.
    condemned: HashMap<Uuid, Option<u64>>,
}

/// No present or future writer began before this moment.
#[derive(Clone, Copy)]
pub struct Horizon(u64);

/// While this lives, its objects are safe from sweeps, although no root may lead to them yet.
pub struct Writer<'a> {
    leases: &'a Leases,
    began: u64,
}

impl Leases {
    pub fn writer(&self) -> Writer<'_> {
        let mut state = self.0.lock();
        let began = state.tick();
        state.writers.insert(began);
        Writer {
            leases: self,
            began,
        }
    }

    pub fn horizon(&self) -> Horizon {
        self.0.lock().horizon()
    }

    /// Closes a pack to writers, unless one may depend on it.
    pub fn condemn(&self, pack: Uuid, Horizon(horizon): Horizon) -> bool {
        let mut state = self.0.lock();
        if state.last_leased.get(&pack) >= Some(&horizon) {
            return false;
        }
        state.last_leased.remove(&pack);
        state.condemned.insert(pack, None);
        true
    }

    /// Notes that the index has lost these condemned packs. A writer that began before may have
    /// found an object in one, so each stays closed until a call that finds all those writers gone.
    pub fn retire(&self, packs: &HashSet<Uuid>) {
        let mut state = self.0.lock();
        let now = state.tick();
        (state.condemned).extend(packs.iter().map(|&pack| (pack, Some(now))));
        let Horizon(horizon) = state.horizon();
        (state.condemned).retain(|_, lost| lost.is_none_or(|lost| lost > horizon));
    }

    /// Forgets the leases that hold no sweep back. No later sweep may have an earlier horizon.
    pub fn expire(&self, Horizon(horizon): Horizon) {
        (self.0.lock().last_leased).retain(|_, leased| *leased >= horizon);
    }

    /// The number of packs of which something is remembered.
    #[cfg(test)]
    pub fn remembered(&self) -> usize {
        let state = self.0.lock();
        state.last_leased.len() + state.condemned.len()
    }

    /// Opens the condemned packs to writers again, when their sweep has failed.
    pub fn pardon(&self, packs: &HashSet<Uuid>) {
        let mut state = self.0.lock();
        for &pack in packs {
            state.condemned.remove(&pack);
            // Its last lease is forgotten, and a sweep with an earlier horizon may be yet to run.
            let now = state.clock;
            state.last_leased.insert(pack, now);
        }
    }
}

impl Writer<'_> {
    /// Whether the pack will stay.
    pub fn lease(&self, pack: Uuid) -> bool {
        let mut state = self.leases.0.lock();
        if state.condemned.contains_key(&pack) {
            return false;
        }
        let now = state.clock;
        state.last_leased.insert(pack, now);
        true
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        self.leases.0.lock().writers.remove(&self.began);
    }
}

impl State {
    fn horizon(&mut self) -> Horizon {
        let now = self.tick();
        Horizon(self.writers.first().copied().unwrap_or(now))
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }
}
