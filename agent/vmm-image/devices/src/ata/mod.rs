//! The ATA command set (ACS-4), whichever controller carries it.

mod command;
mod errand;
mod identity;
mod transfer;

pub use command::{Command, Meaning, Protocol, opcode, trimmed_extents};
pub(crate) use errand::{Errand, ZEROS_BYTES};
pub use identity::{Identity, Sanitize, Security};
pub(crate) use transfer::Transfer;

/// A drive's padded text field, without the padding or anything unprintable.
pub fn printable(bytes: impl IntoIterator<Item = u8>) -> alloc::string::String {
    let text: alloc::string::String = bytes
        .into_iter()
        .filter(|byte| (b' '..=b'~').contains(byte))
        .map(char::from)
        .collect();
    text.trim().into()
}
