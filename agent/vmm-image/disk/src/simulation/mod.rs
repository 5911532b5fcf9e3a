//! The disk logic on a simulated node: a disk that loses what was not flushed, a network that loses
//! anything, a guest that does all that it may, and an oracle that knows what it should read.

mod deployment;
mod disk;
mod guest;
mod machine;
mod network;
mod node;
mod oracle;
#[path = "../../../../../compatibility/releases.rs"]
mod releases;
mod script;

mod behaviour;
mod crashes;
mod lost_writes;
mod multicast;
mod profiles;
mod refusals;
mod reinstalls;
mod samples;
mod scale;
mod sealed;

/// The seeds to run: `FALSEWORK_SEED` alone, or else the first `FALSEWORK_SEEDS`.
fn seeds(default_count: u64) -> std::ops::Range<u64> {
    let number = |name| Some(std::env::var(name).ok()?.parse::<u64>().expect(name));
    match number("FALSEWORK_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..number("FALSEWORK_SEEDS").unwrap_or(default_count),
    }
}

fn pick<T: Copy>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
