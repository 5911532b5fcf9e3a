//! How fast a count of bytes has grown since the report before.

use core::time::Duration;

/// The time and the count of the report before.
#[derive(Default)]
pub struct Rate(Option<(Duration, u64)>);

impl Rate {
    /// Gives the bytes in each second since the last call, and how long ago that was. At first, zeros.
    pub fn close_interval(&mut self, bytes: u64, now: Duration) -> (u64, Duration) {
        let (then, before) = self.0.replace((now, bytes)).unwrap_or((now, bytes));
        let interval = now.saturating_sub(then);
        let rate = (u128::from(bytes - before) * 1_000_000).checked_div(interval.as_micros());
        (rate.unwrap_or(0) as u64, interval)
    }
}
