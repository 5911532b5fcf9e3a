//! The hardware and the guest. They are written from the specifications, and share no constant and
//! no parser with the mediator.

pub mod drive;
pub mod driver;
pub mod hba;
pub mod machine;
pub mod memory;
pub mod operation;
pub mod server;

pub fn pick<T: Copy>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
