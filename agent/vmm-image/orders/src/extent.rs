//! A run of bytes on a disk.

use core::ops::Range;

use serde::{Deserialize, Serialize};

/// A run of bytes on a disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// The first byte.
    pub offset: u64,
    /// The number of bytes.
    pub length: u64,
}

impl Extent {
    /// Where `data` lies, if it begins at `offset`.
    pub fn of(offset: u64, data: &[u8]) -> Self {
        let length = data.len() as u64;
        Self { offset, length }
    }

    /// Where the extent lies in a buffer that begins at `offset` on the disk.
    pub fn within(self, offset: u64) -> Range<usize> {
        (self.offset - offset) as usize..(self.end() - offset) as usize
    }

    /// The first byte past the extent.
    pub fn end(self) -> u64 {
        self.offset.saturating_add(self.length)
    }

    /// The bytes that lie in both extents, if any do.
    pub fn intersection(self, other: Self) -> Option<Self> {
        let (offset, end) = (self.offset.max(other.offset), self.end().min(other.end()));
        (offset < end).then(|| Self {
            offset,
            length: end - offset,
        })
    }
}
