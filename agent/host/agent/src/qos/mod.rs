//! Shares a capacity among interfaces: first each one's guarantee, then the rest by weight, and
//! never more than a limit. It keeps no clock and does no I/O.

mod bucket;
pub mod gate;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use uuid::Uuid;

use self::bucket::Bucket;
use crate::orders::{Capacity, Share};
use crate::report::Meter;

#[derive(Debug, PartialEq)]
pub enum Turn {
    Of(Uuid),
    /// Nobody's, for at least this long.
    Wait(Duration),
    /// Nobody waits.
    Idle,
}

#[derive(Default)]
pub struct Arbiter {
    is_enforced: bool,
    capacity: Option<Bucket>,
    claimants: HashMap<Uuid, Claimant>,
    /// The greatest `borrowed` at which a loan has been made.
    pace: f64,
}

struct Claimant {
    guarantee: Bucket,
    limit: Option<Bucket>,
    weight: u32,
    /// What it has had beyond its guarantee, over its weight. The least goes first.
    borrowed: f64,
    bytes: u64,
    since: Instant,
    busy: Duration,
    busy_since: Option<Instant>,
}

impl Arbiter {
    /// Takes new terms. What has been earned, owed and metered stays.
    pub fn configure(&mut self, capacity: Capacity, shares: &[Share], now: Instant) {
        self.is_enforced = capacity.is_enforced;
        self.capacity = Bucket::retuned(self.capacity, capacity.bytes_per_second, now);
        (self.claimants).retain(|id, _| shares.iter().any(|share| share.interface == *id));
        for share in shares {
            let claimant = self.claimants.entry(share.interface).or_insert(Claimant {
                guarantee: Bucket::new(now),
                limit: None,
                weight: 1,
                borrowed: 0.0,
                bytes: 0,
                since: now,
                busy: Duration::ZERO,
                busy_since: None,
            });
            claimant.guarantee.set_rate(share.guarantee, now);
            claimant.limit = Bucket::retuned(claimant.limit, share.limit, now);
            claimant.weight = share.weight.max(1);
        }
    }

    /// Which of those that have work may do one piece of it now.
    pub fn turn(&self, waiting: impl IntoIterator<Item = Uuid>, now: Instant) -> Turn {
        let spare_in = self.capacity.map_or(Duration::ZERO, |it| it.ready_in(now));
        let ranks = waiting.into_iter().map(|id| {
            let Some(claimant) = self.claimants.get(&id) else {
                return (Duration::ZERO, false, 0.0, id);
            };
            let (owed_in, allowed_in) = claimant.delays(now);
            let delay = match self.is_enforced {
                true => allowed_in.max(owed_in.min(spare_in)),
                false => Duration::ZERO,
            };
            let borrows = !(self.is_enforced && owed_in.is_zero());
            (delay, borrows, claimant.borrowed, id)
        });
        match ranks.min_by(|a, b| a.partial_cmp(b).expect("no number is NaN")) {
            Some((Duration::ZERO, .., id)) => Turn::Of(id),
            Some((delay, ..)) => Turn::Wait(delay),
            None => Turn::Idle,
        }
    }

    /// Counts the piece of work for which an interface had its turn.
    pub fn charge(&mut self, id: Uuid, bytes: u64, now: Instant) {
        let Some(claimant) = self.claimants.get_mut(&id) else {
            return;
        };
        claimant.bytes += bytes;
        if self.is_enforced && claimant.guarantee.ready_in(now).is_zero() {
            claimant.guarantee.take(bytes, now);
        } else {
            // One that was idle has saved up nothing.
            self.pace = self.pace.max(claimant.borrowed);
            let weight = if self.is_enforced { claimant.weight } else { 1 };
            claimant.borrowed = self.pace + bytes as f64 / f64::from(weight);
        }
        if self.is_enforced {
            let buckets = self.capacity.iter_mut().chain(&mut claimant.limit);
            buckets.for_each(|bucket| bucket.take(bytes, now));
        }
    }

    /// Only while an interface has work can it be said to get less than it was promised.
    pub fn set_busy(&mut self, id: Uuid, is_busy: bool, now: Instant) {
        if let Some(claimant) = self.claimants.get_mut(&id) {
            claimant.busy = claimant.busy_until(now);
            claimant.busy_since = is_busy.then_some(now);
        }
    }

    pub fn meters(&self, now: Instant) -> Vec<Meter> {
        let meters = self.claimants.iter().map(|(id, claimant)| Meter {
            interface: *id,
            bytes: claimant.bytes,
            busy_ms: claimant.busy_until(now).as_millis() as u64,
            elapsed_ms: (now - claimant.since).as_millis() as u64,
        });
        meters.collect()
    }
}

impl Claimant {
    /// How long until its guarantee covers more work, and until its limit allows more.
    fn delays(&self, now: Instant) -> (Duration, Duration) {
        let allowed_in = self.limit.map_or(Duration::ZERO, |it| it.ready_in(now));
        (self.guarantee.ready_in(now), allowed_in)
    }

    fn busy_until(&self, now: Instant) -> Duration {
        self.busy + self.busy_since.map_or(Duration::ZERO, |since| now - since)
    }
}
