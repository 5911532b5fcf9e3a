//! Time, from the time stamp counter.

use core::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use crate::cpu::instructions::timestamp;

const CALIBRATION_MICROS: u64 = 2000;

static TICKS_PER_MICRO: AtomicU64 = AtomicU64::new(1);
static LAST_READING: AtomicU64 = AtomicU64::new(0);
static ELAPSED_TICKS: AtomicU64 = AtomicU64::new(0);

/// Measures the counter against firmware's delay. A delay can only run long, so the least counts.
pub fn calibrate() {
    let measure = || {
        let start = timestamp();
        uefi::boot::stall(Duration::from_micros(CALIBRATION_MICROS));
        timestamp().wrapping_sub(start)
    };
    let ticks = (0..4).fold(measure(), |least, _| least.min(measure()));
    TICKS_PER_MICRO.store((ticks / CALIBRATION_MICROS).max(1), Relaxed);
    LAST_READING.store(timestamp(), Relaxed);
}

/// The time since calibration. It never runs backward, though the guest may set the counter back
/// and CPUs may disagree.
pub fn now() -> Duration {
    let reading = timestamp();
    let step = reading.saturating_sub(LAST_READING.swap(reading, Relaxed));
    let ticks = ELAPSED_TICKS.fetch_add(step, Relaxed).saturating_add(step);
    Duration::from_micros(ticks / TICKS_PER_MICRO.load(Relaxed))
}

/// How far the counter moves in that time.
pub fn ticks(time: Duration) -> u64 {
    time.as_micros() as u64 * TICKS_PER_MICRO.load(Relaxed)
}

/// A time limit on one CPU, which shares nothing with the others.
#[derive(Clone, Copy)]
pub struct Deadline {
    start: u64,
    ticks: u64,
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self {
            start: timestamp(),
            ticks: ticks(limit),
        }
    }

    pub fn has_passed(self) -> bool {
        timestamp().wrapping_sub(self.start) >= self.ticks
    }

    pub fn wait(self) {
        while !self.has_passed() {
            core::hint::spin_loop();
        }
    }
}
