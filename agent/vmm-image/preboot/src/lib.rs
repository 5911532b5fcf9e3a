//! What the VMM's pre-boot stage parses and decides, apart from firmware so that it runs in tests.
#![no_std]

extern crate alloc;

pub mod acpi;
pub mod arguments;
pub mod boot_options;
pub mod erase;
pub mod loaders;
pub mod nvme;
pub mod recipient;
pub mod sleep;
pub mod stage_end;
mod text;
pub mod tpm;
