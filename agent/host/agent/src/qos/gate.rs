//! An [`Arbiter`] for threads, each of which waits for its interface's turn.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};
use uuid::Uuid;

use super::{Arbiter, Turn};
use crate::TICK;
use crate::orders::{Capacity, Share};
use crate::report::Meter;

#[derive(Default)]
pub struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    arbiter: Arbiter,
    waiting: Vec<Uuid>,
    unfinished: HashMap<Uuid, usize>,
}

/// Its interface counts as busy for as long as this lives.
pub struct Pass<'g>(&'g Gate, Uuid);

impl Gate {
    pub fn configure(&self, capacity: Capacity, shares: &[Share]) {
        (self.state.lock().arbiter).configure(capacity, shares, Instant::now());
    }

    pub fn meters(&self) -> Vec<Meter> {
        self.state.lock().arbiter.meters(Instant::now())
    }

    pub fn enter(&self, interface: Uuid, bytes: u64) -> Pass<'_> {
        let mut state = self.state.lock();
        *state.unfinished.entry(interface).or_default() += 1;
        state.arbiter.set_busy(interface, true, Instant::now());
        state.waiting.push(interface);
        loop {
            let waiting = state.waiting.iter().copied();
            let pause = match state.arbiter.turn(waiting, Instant::now()) {
                Turn::Of(id) if id == interface => break,
                Turn::Wait(delay) => delay.min(TICK),
                Turn::Of(_) | Turn::Idle => {
                    self.changed.notify_all();
                    TICK
                }
            };
            self.changed.wait_for(&mut state, pause);
        }
        let place = state.waiting.iter().position(|id| *id == interface);
        state.waiting.swap_remove(place.expect("it was put there"));
        state.arbiter.charge(interface, bytes, Instant::now());
        self.changed.notify_all();
        Pass(self, interface)
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        let (mut state, interface) = (self.0.state.lock(), self.1);
        let unfinished = state.unfinished.entry(interface).or_insert(1);
        *unfinished -= 1;
        if *unfinished == 0 {
            state.unfinished.remove(&interface);
            state.arbiter.set_busy(interface, false, Instant::now());
        }
    }
}
