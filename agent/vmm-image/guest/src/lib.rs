//! What the VMM must understand of an x86 guest, apart from any CPU so that it runs in tests.
#![no_std]

pub mod instruction;
pub mod ipi;
pub mod memory_types;
pub mod msr;
pub mod paging;
