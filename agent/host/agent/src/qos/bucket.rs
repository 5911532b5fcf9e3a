//! A token bucket that may be overdrawn, so that work of any size can pass.

use std::time::{Duration, Instant};

/// How much can be saved up. It bridges the gaps in which the host runs something else.
const BURST_SECONDS: f64 = 0.1;

#[derive(Clone, Copy)]
pub struct Bucket {
    bytes_per_second: f64,
    balance: f64,
    at: Instant,
}

impl Bucket {
    /// It is never ready until it has a rate.
    pub fn new(now: Instant) -> Self {
        Self {
            bytes_per_second: 0.0,
            balance: 0.0,
            at: now,
        }
    }

    /// What stands for a rate that may be absent, in the place of `old`.
    pub fn retuned(old: Option<Self>, rate: Option<u64>, now: Instant) -> Option<Self> {
        let mut bucket = old.unwrap_or(Self::new(now));
        bucket.set_rate(rate?, now);
        Some(bucket)
    }

    pub fn set_rate(&mut self, bytes_per_second: u64, now: Instant) {
        self.take(0, now);
        self.bytes_per_second = bytes_per_second as f64;
    }

    pub fn take(&mut self, bytes: u64, now: Instant) {
        (self.balance, self.at) = (self.balance(now) - bytes as f64, now);
    }

    pub fn ready_in(&self, now: Instant) -> Duration {
        let debt = (-self.balance(now)).max(0.0);
        Duration::try_from_secs_f64(debt / self.bytes_per_second).unwrap_or(Duration::MAX)
    }

    fn balance(&self, now: Instant) -> f64 {
        let earned = (now - self.at).as_secs_f64() * self.bytes_per_second;
        (self.balance + earned).min(BURST_SECONDS * self.bytes_per_second)
    }
}
