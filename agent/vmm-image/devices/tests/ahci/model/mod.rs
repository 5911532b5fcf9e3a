//! The hardware and the guest. They are written from the specifications, and share no constant and
//! no parser with the mediator.

pub mod drive;
pub mod driver;
pub mod hba;
pub mod machine;
#[path = "../../model/memory.rs"]
pub mod memory;
pub mod operation;
#[path = "../../model/seeds.rs"]
mod seeds;
#[path = "../../model/server.rs"]
pub mod server;
#[path = "../../model/stamps.rs"]
pub mod stamps;

pub use seeds::for_each_seed;

pub fn pick<T: Copy>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
