//! Which chunks of the image lie where on the disk.

use core::ops::Range;

use falsework_orders::Extent;

use crate::{Io, layout::extent};

/// The image, cut into chunks.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    pub chunk_bytes: u64,
    pub chunk_count: u64,
    /// The image's size, rounded up to a sector of the disk.
    pub end: u64,
}

impl Grid {
    /// Where these chunks lie.
    pub fn extent(&self, chunks: &Range<u64>) -> Extent {
        extent(chunks.start * self.chunk_bytes..(chunks.end * self.chunk_bytes).min(self.end))
    }

    /// The chunks that have a byte in the extent.
    pub fn touched(&self, extent: Extent) -> Range<u64> {
        if extent.offset >= self.end {
            return 0..0;
        }
        extent.offset / self.chunk_bytes..extent.end().min(self.end).div_ceil(self.chunk_bytes)
    }

    /// The chunks that have all their bytes in the extent.
    pub fn covered(&self, extent: Extent) -> Range<u64> {
        let end = if extent.end() >= self.end {
            self.chunk_count
        } else {
            extent.end() / self.chunk_bytes
        };
        extent.offset.div_ceil(self.chunk_bytes).min(end)..end
    }

    /// How many chunks make up `bytes`, and at least one.
    pub fn chunks_in(&self, bytes: u64) -> u64 {
        (bytes / self.chunk_bytes).max(1)
    }

    /// The most data that one of the VMM's own commands carries.
    pub fn batch_bytes(&self) -> u64 {
        self.chunk_bytes * self.chunks_in(Io::MAX_BYTES).min(4)
    }
}
