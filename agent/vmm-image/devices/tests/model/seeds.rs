//! Randomized tests that can be repeated.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `FALSEWORK_SEED` alone, or else the first `FALSEWORK_SEEDS`.
pub fn for_each_seed(default_count: u64, run: impl Fn(u64)) {
    let number = |name| Some(std::env::var(name).ok()?.parse::<u64>().expect(name));
    let all = 0..number("FALSEWORK_SEEDS").unwrap_or(default_count);
    for seed in number("FALSEWORK_SEED").map_or(all, |seed| seed..seed + 1) {
        let outcome = catch_unwind(AssertUnwindSafe(|| run(seed)));
        assert!(outcome.is_ok(), "seed {seed} fails");
    }
}
