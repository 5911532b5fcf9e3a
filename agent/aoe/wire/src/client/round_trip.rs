//! The delay of the path from the server.

use core::time::Duration;

/// Frames that take longer than this have met a queue, so the link is full.
pub const QUEUE_TARGET: Duration = Duration::from_millis(15);

const MIN_TIMEOUT: Duration = Duration::from_millis(2);
const MAX_TIMEOUT: Duration = Duration::from_millis(500);

/// The round-trip time, smoothed as in RFC 6298.
#[derive(Default)]
pub struct RoundTrip {
    smoothed: Duration,
    variation: Duration,
    /// Pings sent since the last answer.
    backoff: u32,
}

impl RoundTrip {
    pub fn sample(&mut self, time: Duration) {
        self.variation = (self.variation * 3 + self.smoothed.abs_diff(time)) / 4;
        self.smoothed = (self.smoothed * 7 + time) / 8;
    }

    /// How long a silence may last before a ping asks what became of the open wants.
    pub fn timeout(&self) -> Duration {
        ((self.smoothed + self.variation * 4).max(MIN_TIMEOUT) * (1 << self.backoff))
            .min(MAX_TIMEOUT)
    }

    pub fn is_long(&self) -> bool {
        self.smoothed > QUEUE_TARGET
    }

    pub fn timed_out(&mut self) {
        self.backoff = (self.backoff + 1).min(8);
    }

    pub fn answered(&mut self) {
        self.backoff = 0;
    }
}
