//! Moderation: when the background copy may run.

use core::time::Duration;

use falsework_orders::Moderation;

use crate::{Guest, bound::Bound, limit::Limit};

/// While the guest is at work, the copy gets one turn in each period.
const PERIOD: Duration = Duration::from_millis(200);
/// The period while the guest boots. What a turn asks for also costs time after it, on arrival.
const SETTLING_PERIOD: Duration = Duration::from_secs(1);
const SHORTEST_TURN: Duration = Duration::from_millis(6);
/// The turn under a guest that never rests, which must not keep the VMM for ever.
const LONGEST_TURN: Duration = Duration::from_millis(100);
/// The turn grows from shortest to longest over `GROWTH`, once the guest has not needed the server
/// for `SETTLING`. Until then it is booting, or at least still finding what it works with.
const SETTLING: Duration = Duration::from_secs(30);
const GROWTH: Duration = Duration::from_secs(60);
/// A guest that halts between two commands is waiting for its disk, and is not idle.
const QUIET: Duration = Duration::from_millis(20);
/// A guest that has just needed the server is idle only in moments, which a full window outlasts.
const DEMANDING: Duration = Duration::from_secs(2);

/// A guest that left the copy alone this lately is past its boot, and can spare its card for a multicast.
const SOCIABLE: Duration = Duration::from_secs(5);

/// How hard the background copy may work just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    Rest,
    /// In the guest's time, with little in flight.
    Gentle,
    FlatOut,
}

pub struct Pace {
    limit: Limit,
    pub bound: Bound,
    started: Option<Duration>,
    turn_began: Option<Duration>,
    turn_ends: Duration,
    quiet_from: Duration,
    last_demand: Option<Duration>,
    last_flat_out: Option<Duration>,
}

impl Pace {
    pub fn new(moderation: Moderation) -> Self {
        let mut bound = Bound::default();
        bound.change(moderation.latency_bound_us);
        Self {
            limit: Limit::new(moderation),
            bound,
            started: None,
            turn_began: None,
            turn_ends: Duration::ZERO,
            quiet_from: Duration::ZERO,
            last_demand: None,
            last_flat_out: None,
        }
    }

    pub fn moderate(&mut self, moderation: Moderation, now: Duration) {
        self.limit.change(moderation, now);
        self.bound.change(moderation.latency_bound_us);
    }

    pub fn guest_used_disk(&mut self, now: Duration) {
        self.quiet_from = now + QUIET;
    }

    pub fn guest_needed_server(&mut self, now: Duration) {
        self.last_demand = Some(now);
    }

    pub fn effort(&mut self, guest: Guest, now: Duration) -> Effort {
        let started = *self.started.get_or_insert(now);
        let must_yield = self.bound.is_exceeded(now);
        if guest == Guest::Idle && now >= self.quiet_from && !must_yield {
            return match self.last_demand.is_some_and(|last| now < last + DEMANDING) {
                true => Effort::Gentle,
                false => Effort::FlatOut,
            };
        }
        // The shortest turn is never taken away, so that no bound can stall the copy.
        let undemanding = match must_yield {
            true => Duration::ZERO,
            false => now - self.last_demand.unwrap_or(started).max(started),
        };
        let period = match undemanding < SETTLING {
            true => SETTLING_PERIOD,
            false => PERIOD,
        };
        // A turn begins at a poll, so however rare polls are, the copy gets some of them.
        if self.turn_began.is_none_or(|began| now >= began + period) {
            (self.turn_began, self.turn_ends) = (Some(now), now + turn(undemanding));
        }
        if let Some(began) = self.turn_began.filter(|_| must_yield) {
            self.turn_ends = self.turn_ends.min(began + SHORTEST_TURN);
        }
        match now < self.turn_ends {
            true => Effort::Gentle,
            false => Effort::Rest,
        }
    }

    /// Whether the node has time for a multicast, whose pace is another's.
    pub fn may_join(&mut self, guest: Guest, effort: Effort, now: Duration) -> bool {
        if effort == Effort::FlatOut {
            self.last_flat_out = Some(now);
        }
        // From the start, or one early demand would have a newcomer copy by itself.
        let since = self.last_flat_out.or(self.started).unwrap_or(now);
        guest == Guest::Idle && now < since + SOCIABLE && self.limit.is_unlimited()
    }

    /// Whether a busy guest is to be left alone just now.
    pub fn is_resting(&self, now: Duration) -> bool {
        now >= self.turn_ends
    }

    /// Whether the operator's limit allows another fetch.
    pub fn may_fetch(&self, now: Duration) -> bool {
        self.limit.allows(now)
    }

    pub fn fetched(&mut self, bytes: u64, now: Duration) {
        self.limit.spend(bytes, self.started.unwrap_or(now), now);
    }
}

fn turn(undemanding: Duration) -> Duration {
    let grown = undemanding.saturating_sub(SETTLING).min(GROWTH).as_secs() as u32;
    SHORTEST_TURN + (LONGEST_TURN - SHORTEST_TURN) * grown / GROWTH.as_secs() as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    const COPY_MILLIS: u64 = 5;

    /// A minute on a disk that works in order, under a guest that thinks for 40 ms between commands
    /// of 1 ms. Gives the guest's mean latency in microseconds, and the number of chunks copied.
    fn minute(latency_bound_us: Option<u64>) -> (u64, u64) {
        let mut pace = Pace::new(Moderation {
            latency_bound_us,
            ..Moderation::default()
        });
        let (mut free_at, mut copied, mut latencies) = (0_u64, 0, Vec::new());
        let (mut issued, mut ends) = (0, 0);
        for millis in 0..60_000 {
            let now = Duration::from_millis(millis);
            free_at = free_at.max(millis);
            if millis == ends + 40 {
                free_at += 1;
                (issued, ends) = (millis, free_at);
            } else if millis == ends {
                latencies.push((ends - issued) * 1000);
                pace.bound.record(Duration::from_millis(ends - issued), now);
            }
            if millis <= ends {
                pace.guest_used_disk(now);
            }
            let window = match pace.effort(Guest::Idle, now) {
                Effort::Rest => 0,
                Effort::Gentle => 8,
                Effort::FlatOut => 32,
            };
            while free_at - millis < window * COPY_MILLIS {
                (free_at, copied) = (free_at + COPY_MILLIS, copied + 1);
            }
        }
        (
            latencies.iter().sum::<u64>() / latencies.len() as u64,
            copied,
        )
    }

    #[test]
    fn the_copy_gives_up_as_much_as_the_bound_demands() {
        let (unbounded, mut most_copied) = minute(None);
        assert!(unbounded > 100_000);
        for bound in [80_000, 30_000, 10_000] {
            let (latency, copied) = minute(Some(bound));
            assert!((bound / 2..bound * 21 / 20).contains(&latency), "{latency}");
            assert!(copied < most_copied);
            most_copied = copied;
        }
    }

    #[test]
    fn a_bound_that_the_disk_cannot_meet_leaves_the_copy_a_turn_each_second() {
        let (_, copied) = minute(Some(500));
        assert!((59 * 8..60 * 12).contains(&copied), "{copied}");
    }
}
