//! Limits on how often something is done.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A token bucket, kept as the time at which it will be full again.
pub struct RateLimit {
    interval: Duration,
    burst: u32,
    full_at: Mutex<Option<Instant>>,
}

impl RateLimit {
    pub const fn new(interval: Duration, burst: u32) -> Self {
        Self {
            interval,
            burst,
            full_at: Mutex::new(None),
        }
    }

    pub fn allows(&self, now: Instant) -> bool {
        let mut full_at = self.full_at.lock();
        let after = full_at.map_or(now, |full_at| full_at.max(now)) + self.interval;
        let allowed = after <= now + self.interval * self.burst;
        if allowed {
            *full_at = Some(after);
        }
        allowed
    }
}

/// Logs a trouble that may repeat: three lines at once from each place, then one in ten seconds.
macro_rules! complain {
    ($($line:tt)*) => {{
        static LIMIT: $crate::rate::RateLimit = $crate::rate::RateLimit::new(std::time::Duration::from_secs(10), 3);
        if LIMIT.allows(std::time::Instant::now()) {
            falsework_log::warning!($($line)*);
        }
    }};
}
pub(crate) use complain;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_the_steady_rate() {
        let (limit, start) = (
            RateLimit::new(Duration::from_millis(100), 5),
            Instant::now(),
        );
        let allowed = (0..1000).filter(|&ms| limit.allows(start + Duration::from_millis(ms)));
        assert_eq!(allowed.count(), 5 + 9);
    }
}
