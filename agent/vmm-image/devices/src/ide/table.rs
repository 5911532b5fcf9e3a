//! The tables that tell a bus master where a buffer is (SFF-8038i, 1.2).

use alloc::vec::Vec;

use crate::{Dma, Platform, regions::Region};

/// Neither a region nor a table may cross a multiple of this.
const WINDOW_BYTES: u64 = 64 << 10;
const ENTRY_BYTES: usize = 8;
/// Half of what a table holds. EDK II's regions do cross, and each then takes two entries.
const MOST_REGIONS: usize = 4096;
const IS_LAST: u64 = 1 << 63;

/// Copies the guest's table, unless it has no end or names memory that is not the guest's.
pub fn read(platform: &impl Platform, table: u32) -> Option<Vec<Region>> {
    let (table, mut regions) = (u64::from(table), Vec::new());
    for at in (table..).step_by(ENTRY_BYTES).take(MOST_REGIONS) {
        let mut entry = [0; ENTRY_BYTES];
        platform.read_guest(at, &mut entry);
        let entry = u64::from_le_bytes(entry);
        let address = entry & 0xffff_fffe;
        let length = match entry >> 32 & 0xfffe {
            0 => WINDOW_BYTES,
            length => length,
        };
        if !platform.is_guest_memory(at, ENTRY_BYTES)
            || !platform.is_guest_memory(address, length as usize)
        {
            return None;
        }
        let length = length as usize;
        regions.push(Region { address, length });
        if entry & IS_LAST != 0 {
            return Some(regions);
        }
    }
    None
}

/// The one table that the real bus master is given.
pub struct Table<D> {
    memory: D,
    /// Where in `memory` a whole window starts.
    start: usize,
}

impl<D: Dma> Table<D> {
    pub fn new(platform: &impl Platform<Dma = D>) -> Self {
        let memory = platform.allocate(2 * WINDOW_BYTES as usize);
        let start = memory.address().next_multiple_of(WINDOW_BYTES) - memory.address();
        Self {
            memory,
            start: start as usize,
        }
    }

    /// Lists the first `bytes` of a buffer, so that the bus master ends when the drive does.
    /// Returns the table's address.
    pub fn fill(&mut self, buffer: impl IntoIterator<Item = Region>, bytes: usize) -> u32 {
        let (mut left, mut at) = (bytes as u64, self.start);
        for Region {
            mut address,
            length,
        } in buffer
        {
            let end = address + left.min(length as u64);
            while address < end {
                let length = (end - address).min(WINDOW_BYTES - address % WINDOW_BYTES);
                left -= length;
                let last = if left == 0 { IS_LAST } else { 0 };
                let entry = address | (length % WINDOW_BYTES) << 32 | last;
                self.memory.store(at, &entry.to_le_bytes());
                (address, at) = (address + length, at + ENTRY_BYTES);
            }
            if left == 0 {
                break;
            }
        }
        (self.memory.address() + self.start as u64) as u32
    }
}
