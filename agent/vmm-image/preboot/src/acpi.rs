//! The few things that the VMM reads and changes in ACPI's tables (ACPI 6.5, 5.2).

use alloc::vec::Vec;

use falsework_vmm_devices::iommu::{amd, intel};

/// The size of the header that every table starts with.
pub const HEADER_BYTES: usize = 36;
/// The tables that describe AMD's and Intel's IOMMUs.
pub const IOMMU_TABLES: [[u8; 4]; 2] = [amd::ACPI_TABLE, intel::ACPI_TABLE];
/// The table that locates PCI configuration space.
pub const PCI_TABLE: [u8; 4] = *b"MCFG";

const LENGTH: usize = 4;
const CHECKSUM: usize = 9;

/// The length of the table with this header.
pub fn length(header: &[u8; HEADER_BYTES]) -> usize {
    (little_endian(&header[LENGTH..LENGTH + 4]) as usize).max(HEADER_BYTES)
}

/// The addresses of the root tables that a root pointer names: the XSDT, then the RSDT.
pub fn roots(pointer: &[u8; 36]) -> impl Iterator<Item = u64> {
    let xsdt = if pointer[15] >= 2 {
        little_endian(&pointer[24..32])
    } else {
        0
    };
    [xsdt, little_endian(&pointer[16..20])]
        .into_iter()
        .filter(|&address| address != 0)
}

/// The addresses of the tables that a root table lists.
pub fn entries(root: &[u8]) -> Vec<u64> {
    root[HEADER_BYTES..]
        .chunks_exact(entry_bytes(root))
        .map(little_endian)
        .filter(|&address| address != 0)
        .collect()
}

/// Takes the tables for which `hide` holds out of a root table.
pub fn remove_entries(root: &mut [u8], hide: impl Fn(u64) -> bool) {
    let (all, width) = (entries(root), entry_bytes(root));
    let kept: Vec<u64> = all
        .iter()
        .copied()
        .filter(|&address| !hide(address))
        .collect();
    if kept == all {
        return;
    }
    root[HEADER_BYTES..].fill(0);
    for (entry, address) in root[HEADER_BYTES..].chunks_exact_mut(width).zip(&kept) {
        entry.copy_from_slice(&address.to_le_bytes()[..width]);
    }
    let length = (HEADER_BYTES + kept.len() * width) as u32;
    root[LENGTH..LENGTH + 4].copy_from_slice(&length.to_le_bytes());
    mend_checksum(root);
}

pub(crate) fn mend_checksum(table: &mut [u8]) {
    table[CHECKSUM] = table
        .iter()
        .fold(table[CHECKSUM], |sum, byte| sum.wrapping_sub(*byte));
}

/// Where the configuration space of bus 0 would start, in the window of an MCFG that holds `bus`.
pub fn configuration_base(mcfg: &[u8], segment: u16, bus: u8) -> Option<u64> {
    let windows = mcfg.get(HEADER_BYTES + 8..)?.as_chunks::<16>().0;
    let holds = |window: &&[u8; 16]| {
        window[8..10] == segment.to_le_bytes() && (window[10]..=window[11]).contains(&bus)
    };
    windows
        .iter()
        .find(holds)
        .map(|window| little_endian(&window[..8]))
}

fn entry_bytes(root: &[u8]) -> usize {
    if root.starts_with(b"XSDT") { 8 } else { 4 }
}

pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rev()
        .fold(0, |value, &byte| value << 8 | u64::from(byte))
}
