//! The operator's limit on bytes in a second.

use core::time::Duration;

use falsework_orders::Moderation;

/// How much unused allowance is kept. A halted CPU is not polled, and must catch up.
const BURST: Duration = Duration::from_secs(1);

pub struct Limit {
    bytes_per_second: Option<u64>,
    /// When the bytes spent so far will have been within the limit.
    paid_at: Duration,
}

impl Limit {
    pub fn new(moderation: Moderation) -> Self {
        Self {
            bytes_per_second: moderation.max_bytes_per_second,
            paid_at: Duration::ZERO,
        }
    }

    /// A new limit starts with a clean slate: what the old one left owing could take hours to pay.
    pub fn change(&mut self, moderation: Moderation, now: Duration) {
        if self.bytes_per_second != moderation.max_bytes_per_second {
            (self.bytes_per_second, self.paid_at) = (moderation.max_bytes_per_second, now);
        }
    }

    pub fn is_unlimited(&self) -> bool {
        self.bytes_per_second.is_none()
    }

    pub fn is_zero(&self) -> bool {
        self.bytes_per_second == Some(0)
    }

    pub fn allows(&self, now: Duration) -> bool {
        self.is_unlimited() || (!self.is_zero() && now >= self.paid_at)
    }

    /// No allowance has built up before `started`.
    pub fn spend(&mut self, bytes: u64, started: Duration, now: Duration) {
        if let Some(micros) = self
            .bytes_per_second
            .and_then(|limit| (bytes * 1_000_000).checked_div(limit))
        {
            let earliest = now.saturating_sub(BURST).max(started);
            self.paid_at = self.paid_at.max(earliest) + Duration::from_micros(micros);
        }
    }
}
