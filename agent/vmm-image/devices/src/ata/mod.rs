//! The ATA command set (ACS-4), whichever controller carries it.

mod command;
mod errand;
mod identity;
mod transfer;

pub use command::{Command, Meaning, Protocol, opcode, trimmed_extents};
pub(crate) use errand::{Errand, ZEROS_BYTES};
pub use identity::{Identity, Sanitize, Security};
pub(crate) use transfer::Transfer;
