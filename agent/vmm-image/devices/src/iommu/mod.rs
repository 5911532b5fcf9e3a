//! AMD's IOMMU (I/O Virtualization Technology Specification 3.08), as a fence that never changes.
//!
//! Every address means itself, so the guest need not know. Some ranges are left out of the tables.
//! A guest can aim the disk controller too, so even the VMM's own devices reach only an [`Arena`].

mod arena;
mod tables;

use alloc::vec::Vec;

pub use arena::Arena;
pub use tables::{DEVICE_COUNT, DeviceEntry, PageTable, domain};

/// The ACPI table that lists the IOMMUs.
pub const ACPI_TABLE: [u8; 4] = *b"IVRS";
/// The size of an IOMMU's registers, without its performance counters.
pub const REGISTER_BYTES: u64 = 16 << 10;

const FIRST_BLOCK: usize = 48;
/// Firmware describes each IOMMU in up to three ways, for older and newer systems (5.2.2.1).
const HARDWARE_BLOCKS: [u8; 3] = [0x10, 0x11, 0x40];

const DEVICE_TABLE: u64 = 0x00;
const CONTROL: u64 = 0x18;
const EXCLUSION_BASE: u64 = 0x20;
const CONTROL_ENABLED_AND_COHERENT: u64 = 1 | 1 << 10;

/// Where the registers of each IOMMU in the ACPI table are.
pub fn units(table: &[u8]) -> Vec<u64> {
    let (mut rest, mut found) = (table.get(FIRST_BLOCK..).unwrap_or_default(), Vec::new());
    while let Some(head) = rest.first_chunk::<16>()
        && let length @ 16.. = usize::from(u16::from_le_bytes([head[2], head[3]]))
        && let Some(next) = rest.get(length..)
    {
        let registers = (u128::from_le_bytes(*head) >> 64) as u64;
        let is_placed = registers != 0 && registers.is_multiple_of(REGISTER_BYTES);
        if HARDWARE_BLOCKS.contains(&head[0]) && is_placed && !found.contains(&registers) {
            found.push(registers);
        }
        rest = next;
    }
    found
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
