//! The operator's bound on the mean time of the guest's reads and writes.
//!
//! A command that takes longer runs up a debt, and one that is quicker pays some of it. The copy
//! yields while there is any, so the mean keeps to the bound wherever the disk and the server can.

use core::time::Duration;

/// The debt is at most this many bounds, or an outage would hold the copy back for hours.
const MOST_DEBT: u32 = 100;
/// A guest that leaves its disk alone for this long cannot pay, and has no need to.
const FORGIVEN_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Bound {
    pub micros: Option<u64>,
    debt: Duration,
    forgiven_at: Duration,
}

impl Bound {
    pub fn change(&mut self, micros: Option<u64>) {
        if micros != self.micros {
            (self.micros, self.debt) = (micros, Duration::ZERO);
        }
    }

    /// A command has ended, after `latency`.
    pub fn record(&mut self, latency: Duration, now: Duration) {
        let Some(bound) = self.micros.map(Duration::from_micros) else {
            return;
        };
        if !self.is_exceeded(now.saturating_sub(latency)) {
            self.debt = Duration::ZERO;
        }
        let debt = (self.debt + latency).saturating_sub(bound);
        self.debt = debt.min(bound.saturating_mul(MOST_DEBT));
        self.forgiven_at = now + FORGIVEN_AFTER;
    }

    pub fn is_exceeded(&self, now: Duration) -> bool {
        !self.debt.is_zero() && now < self.forgiven_at
    }
}
