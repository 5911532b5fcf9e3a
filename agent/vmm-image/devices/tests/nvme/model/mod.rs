//! The hardware and the guest. They share no constant and no parser with the mediator.

pub mod controller;
pub mod driver;
pub mod machine;
#[path = "../../model/memory.rs"]
pub mod memory;
#[path = "../../model/seeds.rs"]
mod seeds;
#[path = "../../model/server.rs"]
pub mod server;
#[path = "../../model/stamps.rs"]
pub mod stamps;

use std::ops::Range;

use falsework_vmm_disk::Extent;
pub use seeds::for_each_seed;

pub fn pick<T: Copy>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn extent(lbas: Range<u64>) -> Extent {
    Extent {
        offset: lbas.start * 512,
        length: (lbas.end - lbas.start) * 512,
    }
}
