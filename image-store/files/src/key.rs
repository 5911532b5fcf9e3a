//! The keys of a tree's map: an inode's number, a part, and what that part is keyed by.
//!
//! Numbers are big-endian, so all that belongs to a file lies together, and its chunks in order.

use crate::{Error, Number, Result};

const PREFIX_BYTES: usize = size_of::<Number>() + 1;

#[derive(Clone, Copy)]
pub enum Part {
    /// The inode itself.
    Inode = 0,
    /// Keyed by a directory's number and a name in it, with no value: the way up.
    Name = 1,
    /// Keyed by an extended attribute's name.
    Attribute = 2,
    /// Keyed by a name in this directory. The value is an inode's number.
    Entry = 3,
    /// Keyed by a chunk's index. The value is an object's name.
    Chunk = 4,
}

impl Part {
    pub fn key(self, number: Number, rest: &[u8]) -> Vec<u8> {
        [&number.to_be_bytes()[..], &[self as u8], rest].concat()
    }

    pub fn holds(self, key: &[u8]) -> bool {
        key.get(PREFIX_BYTES - 1) == Some(&(self as u8))
    }
}

/// The number with which these bytes begin, and the rest of them.
pub fn split_number(bytes: &[u8]) -> Result<(u64, &[u8])> {
    let (number, rest) = bytes
        .split_first_chunk()
        .ok_or(Error::Damaged("a number is cut short"))?;
    Ok((u64::from_be_bytes(*number), rest))
}
