//! The command list, command tables and received-FIS area that the real port uses (4.2).

use super::port::Areas;
use crate::{Dma, Platform, ata, regions::Region};

pub const SLOTS: usize = 32;
pub const HEADER_BYTES: usize = 32;
/// In a header: the count of bytes transferred.
pub const HEADER_TRANSFERRED: usize = 4;
/// In a table: where the regions start.
pub const TABLE_REGIONS: usize = 0x80;
pub const REGION_BYTES: usize = 16;
const TABLE_BYTES: usize = 0x4000;
/// The most regions in one command. Linux uses up to 168, and firmware up to 64.
pub const MAX_REGIONS: usize = (TABLE_BYTES - TABLE_REGIONS) / REGION_BYTES;

pub const FIS_BYTES: usize = 20;
pub const FIS_HOST_TO_DEVICE: u8 = 0x27;
/// In the second byte of that FIS: it carries a command, and not the control register.
pub const FIS_IS_COMMAND: u8 = 0x80;
pub const FLAGS_WRITE: u16 = 1 << 6;

const RECEIVED_BYTES: usize = 0x100;
/// Where the DMA Setup, PIO Setup, Register, Set Device Bits and unknown FISes land, and their sizes.
const RECEIVED: [(usize, usize); 5] = [(0x00, 28), (0x20, 20), (0x40, 20), (0x58, 8), (0x60, 64)];

/// A Register Host to Device FIS (Serial ATA 3.0, 10.3.4).
#[derive(Clone, Copy, Debug)]
pub struct Fis(pub [u8; FIS_BYTES]);

impl Fis {
    /// Zeroes the fields that mean nothing to a drive plugged straight into the port. Some
    /// controllers heed them, and then do something other than what was judged.
    pub fn clear_unused_fields(&mut self) {
        self.0[1] = FIS_IS_COMMAND;
        if ata::Command::from(*self).is_short_transfer() {
            self.0[8..12].fill(0);
            self.0[13] = 0;
        }
    }
}

impl From<ata::Command> for Fis {
    fn from(command: ata::Command) -> Self {
        let (lba, mut fis) = (command.lba.to_le_bytes(), [0; FIS_BYTES]);
        fis[..3].copy_from_slice(&[FIS_HOST_TO_DEVICE, FIS_IS_COMMAND, command.opcode]);
        [fis[3], fis[11]] = command.feature.to_le_bytes();
        [fis[4], fis[5], fis[6], fis[8], fis[9], fis[10], _, _] = lba;
        [fis[12], fis[13]] = command.count.to_le_bytes();
        [fis[7], fis[16]] = [command.device, command.auxiliary];
        Self(fis)
    }
}

impl From<Fis> for ata::Command {
    fn from(Fis(fis): Fis) -> Self {
        Self {
            opcode: fis[2],
            feature: u16::from_le_bytes([fis[3], fis[11]]),
            count: u16::from_le_bytes([fis[12], fis[13]]),
            lba: u64::from_le_bytes([fis[4], fis[5], fis[6], fis[8], fis[9], fis[10], 0, 0]),
            device: fis[7],
            auxiliary: fis[16],
        }
    }
}

pub struct Shadow<D> {
    list: D,
    tables: D,
    received: D,
}

impl<D: Dma> Shadow<D> {
    pub fn new(platform: &impl Platform<Dma = D>) -> Self {
        Self {
            list: platform.allocate(SLOTS * HEADER_BYTES),
            tables: platform.allocate(SLOTS * TABLE_BYTES),
            // FIS-based switching, which a guest could turn on, spreads the area over a page.
            received: platform.allocate(16 * RECEIVED_BYTES),
        }
    }

    pub fn areas(&self) -> Areas {
        Areas {
            list: self.list.address(),
            fis: self.received.address(),
        }
    }

    /// Writes a command into a free slot.
    pub fn fill(
        &mut self,
        slot: usize,
        flags: u16,
        fis: Fis,
        regions: impl IntoIterator<Item = Region>,
    ) {
        let table = self.tables.bytes(slot * TABLE_BYTES, TABLE_BYTES);
        table[..FIS_BYTES].copy_from_slice(&fis.0);
        let mut count = 0u16;
        for (region, entry) in regions
            .into_iter()
            .zip(table[TABLE_REGIONS..].chunks_exact_mut(REGION_BYTES))
        {
            entry[..8].copy_from_slice(&region.address.to_le_bytes());
            entry[12..].copy_from_slice(&(region.length as u32 - 1).to_le_bytes());
            count += 1;
        }

        let flags = flags | (FIS_BYTES / 4) as u16;
        let address = self.tables.address() + (slot * TABLE_BYTES) as u64;
        let header = self.list.bytes(slot * HEADER_BYTES, 16);
        header[..2].copy_from_slice(&flags.to_le_bytes());
        header[2..4].copy_from_slice(&count.to_le_bytes());
        header[4..8].fill(0);
        header[8..].copy_from_slice(&address.to_le_bytes());
    }

    pub fn transferred(&self, slot: usize) -> u32 {
        self.list.load(slot * HEADER_BYTES + HEADER_TRANSFERRED)
    }

    /// Passes on each FIS that has arrived since the last call, with its offset. True if one had.
    ///
    /// A FIS's first word holds its type and is never zero. It is cleared before the rest is read,
    /// so a newer FIS that lands meanwhile is passed on again by the next call.
    pub fn take_received(&mut self, mut deliver: impl FnMut(usize, &[u8])) -> bool {
        let mut any = false;
        for (offset, length) in RECEIVED {
            let first = self.received.load(offset);
            if first == 0 {
                continue;
            }
            self.received.store(offset, &[0; 4]);
            let mut fis = [0; 64];
            for at in (0..length).step_by(4) {
                let word = if at == 0 {
                    first
                } else {
                    self.received.load(offset + at)
                };
                fis[at..at + 4].copy_from_slice(&word.to_le_bytes());
            }
            deliver(offset, &fis[..length]);
            any = true;
        }
        any
    }
}
