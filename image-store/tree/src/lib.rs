//! The hash tree that names a disk image and each of its chunks.
//!
//! Level 0 holds the disk's chunks. An object of a higher level is the hashes of its children, one
//! after another. A small [`Root`] gives the tree's shape and its top, so whoever trusts the root's
//! hash can check any chunk from any source. `docs/image-store.md` has the format.
#![no_std]

extern crate alloc;

mod builder;
mod codec;
#[cfg(all(target_arch = "x86_64", any(target_os = "uefi", test)))]
mod lanes;
mod root;

pub use builder::{Builder, Object};
pub use codec::{Codec, CodecError, decode, encode};
pub use root::{Root, RootError, Shape};

/// The name of an object: the BLAKE3 hash of its uncompressed bytes.
pub type Hash = [u8; HASH_BYTES];

/// The length of a [`Hash`].
pub const HASH_BYTES: usize = 32;

/// Stands for a chunk or a subtree that holds only zeros. No such object is ever stored.
pub const HOLE: Hash = [0; HASH_BYTES];

/// The level at which the root object itself is addressed, with index 0.
pub const ROOT_LEVEL: u8 = 255;

/// Every disk and every chunk is a whole number of these.
pub const SECTOR_BYTES: u32 = 512;

/// Names an object.
pub fn hash(bytes: &[u8]) -> Hash {
    #[cfg(all(target_arch = "x86_64", target_os = "uefi"))]
    if let Some(hash) = lanes::hash(bytes) {
        return hash;
    }
    blake3::hash(bytes).into()
}

/// The hash in one slot of an object above level 0, if the object has that slot.
pub fn child(object: &[u8], slot: usize) -> Option<Hash> {
    object.as_chunks().0.get(slot).copied()
}

/// Whether every byte is zero.
pub fn is_zero(bytes: &[u8]) -> bool {
    // Testing once a block, not once a byte, lets the compiler use wide loads.
    bytes
        .chunks(256)
        .all(|block| block.iter().fold(0, |any, byte| any | byte) == 0)
}
