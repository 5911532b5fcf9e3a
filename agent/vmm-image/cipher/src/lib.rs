//! AES-256-XTS (IEEE 1619) for disk sectors: what LUKS2 calls `aes-xts-plain64`.
//!
//! RustCrypto's AES-NI code needs a target with vector registers, and the VMM's has none, since they
//! are the guest's. So [`aes_ni`] is assembly that borrows them, and RustCrypto serves other CPUs.
#![cfg_attr(not(test), no_std)]

extern crate alloc;

#[cfg(target_arch = "x86_64")]
mod aes_ni;
mod block;
#[cfg(test)]
mod tests;
mod xts;

pub use xts::{KEY_BYTES, Xts};
