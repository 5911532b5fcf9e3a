//! ATA over Ethernet frames, and the vendor messages that the VMM and the server exchange.
#![no_std]

mod link;

pub use link::{Link, Mac};
