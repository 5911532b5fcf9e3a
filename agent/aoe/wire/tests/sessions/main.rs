//! The two halves of a session, judged together on a simulated network.

mod delivery;
mod groups;
mod network;
mod pace;
mod security;

/// How many seeds a randomized test tries: `quick`, times FALSEWORK_FUZZ_SCALE.
fn seeds(quick: u64) -> std::ops::Range<u64> {
    0..quick * std::env::var("FALSEWORK_FUZZ_SCALE").map_or(1, |scale| scale.parse().unwrap())
}
