//! Where the instance's disk differs from its image.

use alloc::vec::Vec;
use core::ops::Range;

use falsework_orders::{Extent, Patch};

use crate::{
    layout::{Grid, Layout},
    runs::Runs,
};

/// The patches that lie in the image. Each is applied as its chunk is filled.
pub struct Overlay {
    patches: Vec<Patch>,
    patched: Runs,
    withheld: Vec<Extent>,
}

impl Overlay {
    pub fn new(mut patches: Vec<Patch>, layout: &Layout, grid: Grid) -> Self {
        patches.retain(|patch| patch.offset < grid.end);
        let touched = |patch| grid.touched(extent_of(patch));
        Self {
            patched: patches.iter().map(touched).collect(),
            patches,
            withheld: layout.withheld.clone(),
        }
    }

    pub fn first_patched(&self, chunks: &Range<u64>) -> Option<u64> {
        self.patched.first_in(chunks).map(|run| run.start)
    }

    /// Turns bytes of the image into what the disk holds there while it is being filled.
    pub fn apply(&self, offset: u64, data: &mut [u8]) {
        for patch in &self.patches {
            copy_overlap(patch.offset, &patch.data, offset, data);
        }
        let length = data.len() as u64;
        for withheld in &self.withheld {
            if let Some(both) = withheld.intersection(Extent { offset, length }) {
                data[within(both, offset)].fill(0);
            }
        }
    }
}

pub fn extent_of(patch: &Patch) -> Extent {
    Extent {
        offset: patch.offset,
        length: patch.data.len() as u64,
    }
}

/// Copies the bytes that two buffers share, given where on the disk each begins.
pub fn copy_overlap(from_offset: u64, from: &[u8], into_offset: u64, into: &mut [u8]) {
    let extent = |offset, buffer: &[u8]| Extent {
        offset,
        length: buffer.len() as u64,
    };
    if let Some(both) = extent(from_offset, from).intersection(extent(into_offset, into)) {
        into[within(both, into_offset)].copy_from_slice(&from[within(both, from_offset)]);
    }
}

/// Where `part` lies in a buffer that begins at `offset` on the disk.
pub fn within(part: Extent, offset: u64) -> Range<usize> {
    (part.offset - offset) as usize..(part.end() - offset) as usize
}
