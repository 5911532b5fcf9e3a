//! The VMM's disk mediators and network drivers, in safe Rust over a [`Platform`].
#![no_std]

extern crate alloc;

pub mod ahci;
pub mod ata;
pub mod e1000e;
mod mediator;
mod platform;

pub use mediator::{Mediator, Urgency};
pub use platform::{Dma, Platform};
