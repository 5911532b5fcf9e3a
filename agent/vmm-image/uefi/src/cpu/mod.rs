//! The x86-64 CPU, whichever maker's virtualization it has.

pub mod apic;
pub mod departure;
pub mod features;
pub mod host;
pub mod instructions;
pub mod state;
pub mod tables;
pub mod trampoline;
