//! A split virtqueue (2.7) in which each descriptor has a buffer of its own.

use crate::{Dma, Platform};

/// A jumbo frame with its header.
pub const BUFFER_BYTES: usize = 9 << 10;

const DESCRIPTOR_BYTES: usize = 16;
const DESCRIPTOR_DEVICE_WRITES: u32 = 2;
/// Both rings begin with 16 bits of flags and 16 of index.
const RING_HEADER_BYTES: usize = 4;
const RING_FOOTER_BYTES: usize = 4;
const AVAILABLE_BYTES: usize = 2;
const USED_BYTES: usize = 8;
const NO_INTERRUPTS: u32 = 1;

pub struct Queue<D> {
    /// A power of two.
    pub size: u16,
    descriptors: D,
    available: D,
    used: D,
    buffers: D,
    /// How many buffers have been offered, and how many taken back. Both wrap.
    offered: u16,
    taken: u16,
}

impl<D: Dma> Queue<D> {
    pub fn new(platform: &impl Platform<Dma = D>, size: u16) -> Self {
        let count = usize::from(size);
        let ring = |bytes| platform.allocate(RING_HEADER_BYTES + count * bytes + RING_FOOTER_BYTES);
        let mut queue = Self {
            size,
            descriptors: platform.allocate(count * DESCRIPTOR_BYTES),
            available: ring(AVAILABLE_BYTES),
            used: ring(USED_BYTES),
            buffers: platform.allocate(count * BUFFER_BYTES),
            offered: 0,
            taken: 0,
        };
        queue.available.publish(0, NO_INTERRUPTS);
        queue
    }

    pub fn areas(&self) -> [u64; 3] {
        [&self.descriptors, &self.available, &self.used].map(Dma::address)
    }

    pub fn buffer(&mut self, slot: u16) -> &mut [u8] {
        self.buffers
            .bytes(usize::from(slot) * BUFFER_BYTES, BUFFER_BYTES)
    }

    /// Gives the device a buffer to fill, or with a `length` one to read.
    pub fn offer(&mut self, slot: u16, length: Option<usize>) {
        let address = self.buffers.address() + (usize::from(slot) * BUFFER_BYTES) as u64;
        let flags = length.map_or(DESCRIPTOR_DEVICE_WRITES, |_| 0);
        let length = length.unwrap_or(BUFFER_BYTES) as u128;
        let descriptor = u128::from(flags) << 96 | length << 64 | u128::from(address);
        let at = usize::from(slot) * DESCRIPTOR_BYTES;
        self.descriptors.store(at, &descriptor.to_le_bytes());

        let at = RING_HEADER_BYTES + usize::from(self.offered % self.size) * AVAILABLE_BYTES;
        self.available.store(at, &slot.to_le_bytes());
        self.offered = self.offered.wrapping_add(1);
        self.available
            .publish(0, u32::from(self.offered) << 16 | NO_INTERRUPTS);
    }

    /// A buffer that the device is done with, and how much it wrote there.
    pub fn take(&mut self) -> Option<(u16, usize)> {
        if (self.used.load(0) >> 16) as u16 == self.taken {
            return None;
        }
        let at = RING_HEADER_BYTES + usize::from(self.taken % self.size) * USED_BYTES;
        self.taken = self.taken.wrapping_add(1);
        let (slot, length) = (self.used.load(at) as u16, self.used.load(at + 4) as usize);
        Some((slot % self.size, length.min(BUFFER_BYTES)))
    }
}
