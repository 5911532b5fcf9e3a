//! Where the instance's disk differs from its image.

use alloc::vec::Vec;
use core::ops::Range;

use falsework_orders::{Extent, Patch};

use crate::{grid::Grid, layout::Layout, runs::Runs};

/// The patches that lie in the image. Each is applied as its chunk is filled.
pub struct Overlay {
    patches: Vec<Patch>,
    patched: Runs,
    withheld: Vec<Extent>,
}

impl Overlay {
    pub fn new(mut patches: Vec<Patch>, layout: &Layout, grid: Grid) -> Self {
        patches.retain(|patch| patch.offset < grid.end);
        let touched = |patch: &Patch| grid.touched(patch.extent());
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
        for withheld in &self.withheld {
            if let Some(both) = withheld.intersection(Extent::of(offset, data)) {
                data[both.within(offset)].fill(0);
            }
        }
    }
}

/// Copies the bytes that two buffers share, given where on the disk each begins.
pub fn copy_overlap(from_offset: u64, from: &[u8], into_offset: u64, into: &mut [u8]) {
    if let Some(both) = Extent::of(from_offset, from).intersection(Extent::of(into_offset, into)) {
        into[both.within(into_offset)].copy_from_slice(&from[both.within(from_offset)]);
    }
}
