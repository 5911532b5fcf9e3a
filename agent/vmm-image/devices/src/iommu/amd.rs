//! AMD's IOMMU (I/O Virtualization Technology Specification 3.08).

use alloc::vec::Vec;
use core::ops::Range;

use super::{
    blocks,
    tables::{Format, PageTable},
};

/// The ACPI table that lists the IOMMUs.
pub const ACPI_TABLE: [u8; 4] = *b"IVRS";
/// How one device's transfers are translated (2.2.2.1).
pub type DeviceEntry = [u64; 4];
/// One for each bus, device and function.
pub const DEVICE_COUNT: usize = 1 << 16;

/// Without the performance counters.
const REGISTER_BYTES: u64 = 16 << 10;
/// Firmware describes each IOMMU in up to three ways, for older and newer systems (5.2.2.1).
const HARDWARE_BLOCKS: [u8; 3] = [0x10, 0x11, 0x40];

const DEVICE_TABLE: u64 = 0x00;
const CONTROL: u64 = 0x18;
const EXCLUSION_BASE: u64 = 0x20;
const CONTROL_ENABLED_AND_COHERENT: u64 = 1 | 1 << 10;

const LEVELS: u64 = 4;
const PRESENT_AND_OPEN: u64 = 1 | 1 << 61 | 1 << 62;
const TRANSLATION_IS_VALID: u64 = 1 << 1;
/// An entry gives the level that it leads to, and zero marks a page (2.2.3).
const FORMAT: Format = Format {
    page: |_| PRESENT_AND_OPEN,
    link: |level| level << 9 | PRESENT_AND_OPEN,
};

/// The registers of each IOMMU in the ACPI table.
pub fn units(table: &[u8]) -> Vec<Range<u64>> {
    let mut found = Vec::new();
    for (head, at) in blocks(table) {
        let registers = at..at.saturating_add(REGISTER_BYTES);
        let is_placed = at != 0 && at.is_multiple_of(REGISTER_BYTES);
        if HARDWARE_BLOCKS.contains(&head[0]) && is_placed && !found.contains(&registers) {
            found.push(registers);
        }
    }
    found
}

/// The entry for devices that reach every page below `limit`, but for those that touch `closed`.
/// `place` puts a table in memory, and gives its address.
pub fn domain(
    id: u16,
    limit: u64,
    closed: &[Range<u64>],
    place: &mut impl FnMut(&PageTable) -> u64,
) -> DeviceEntry {
    let root = FORMAT.build(LEVELS, 0..limit, closed, place) | (FORMAT.link)(LEVELS);
    [root | TRANSLATION_IS_VALID, id.into(), 0, 0]
}

/// The writes of 64 bits that start an IOMMU, as offsets and values. Interrupts pass as they are.
pub fn start(device_table: u64) -> [(u64, u64); 3] {
    let pages = DEVICE_COUNT * size_of::<DeviceEntry>() / size_of::<PageTable>();
    [
        (EXCLUSION_BASE, 0),
        (DEVICE_TABLE, device_table | (pages as u64 - 1)),
        (CONTROL, CONTROL_ENABLED_AND_COHERENT),
    ]
}
