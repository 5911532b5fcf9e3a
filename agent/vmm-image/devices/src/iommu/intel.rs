//! Intel's IOMMU (Virtualization Technology for Directed I/O 4.1), with its legacy tables.

use alloc::vec::Vec;
use core::{ops::Range, time::Duration};

use super::{
    blocks,
    tables::{Format, PageTable},
};
use crate::Platform;

/// The ACPI table that lists the IOMMUs.
pub const ACPI_TABLE: [u8; 4] = *b"DMAR";
/// The register of 64 bits that [`levels`] wants.
pub const CAPABILITIES: u64 = 0x08;
/// How one device's transfers are translated (9.3).
pub type ContextEntry = [u64; 2];

const PAGE_BYTES: u64 = 4096;
const HARDWARE_BLOCK: [u8; 2] = [0, 0];

const HAS_LARGE_PAGES: u64 = 3 << 34;
const NEEDS_BUFFER_FLUSH: u32 = 1 << 4;
const EXTENDED_CAPABILITIES: usize = 0x10;
const COMMAND: usize = 0x18;
const STATUS: usize = 0x1c;
const ROOT_TABLE: usize = 0x20;
const CONTEXT_COMMAND: usize = 0x28;
/// In both the command and the status.
const TRANSLATE: u32 = 1 << 31;
/// Translation, queued invalidation and the remapping of interrupts.
const IN_USE: u32 = TRANSLATE | 1 << 26 | 1 << 25;
const TAKE_ROOT: u32 = 1 << 30;
const FLUSH_BUFFER: u32 = 1 << 27;
/// In the upper half of a command to a cache.
const IS_BUSY: u32 = 1 << 31;
const ALL_CONTEXTS: u32 = 1 << 29;
const ALL_PAGES: u32 = 1 << 28;
const PATIENCE: Duration = Duration::from_secs(1);

const PRESENT: u64 = 1;
const READ_AND_WRITE: u64 = 3;
const LARGE: u64 = 1 << 7;
const FORMAT: Format = Format {
    page: |level| READ_AND_WRITE | if level > 1 { LARGE } else { 0 },
    link: |_| READ_AND_WRITE,
};

/// The registers of each IOMMU in the ACPI table (8.3).
pub fn units(table: &[u8]) -> Vec<Range<u64>> {
    let is_unit = |(head, at): &([u8; 16], u64)| {
        head.starts_with(&HARDWARE_BLOCK) && *at != 0 && at.is_multiple_of(PAGE_BYTES)
    };
    (blocks(table).filter(is_unit))
        .map(|(head, at)| at..at.saturating_add(PAGE_BYTES << (head[5] & 0xf)))
        .collect()
}

/// How many levels of tables units with these capabilities can all walk, if all have pages of 1 GiB.
pub fn levels(capabilities: impl Iterator<Item = u64>) -> Option<u64> {
    let shared = capabilities.reduce(|all, one| all & one)?;
    let is_usable = |&levels: &u64| shared >> (6 + levels) & 1 != 0;
    ([4, 3].into_iter().find(is_usable)).filter(|_| shared & HAS_LARGE_PAGES == HAS_LARGE_PAGES)
}

/// The entry for devices that reach every page below `limit`, but for those that touch `closed`.
/// `place` puts a table in memory, and gives its address.
pub fn domain(
    (id, levels): (u16, u64),
    limit: u64,
    closed: &[Range<u64>],
    place: &mut impl FnMut(&PageTable) -> u64,
) -> ContextEntry {
    let root = FORMAT.build(levels, 0..limit, closed, place);
    [root | PRESENT, u64::from(id) << 8 | (levels - 2)]
}

/// Gives the address of a root table (9.1), in which the devices that are `own` have the second entry.
pub fn root(
    [usual, special]: [ContextEntry; 2],
    own: &[u16],
    place: &mut impl FnMut(&PageTable) -> u64,
) -> u64 {
    let mut contexts = |bus: Option<usize>| {
        let is_own = |function| {
            own.iter()
                .any(|&id| bus == Some(id as usize >> 8) && id as usize & 0xff == function)
        };
        place(&core::array::from_fn(|at| match is_own(at / 2) {
            true => special[at % 2],
            false => usual[at % 2],
        }))
    };
    let mut buses = [[contexts(None) | PRESENT, 0]; 256];
    for bus in own.iter().map(|&id| usize::from(id >> 8)) {
        buses[bus][0] = contexts(Some(bus)) | PRESENT;
    }
    place(&core::array::from_fn(|at| buses[at / 2][at % 2]))
}

/// Starts an IOMMU, whose tables must be out of the CPU's caches. False if firmware is using it,
/// or it does not answer. Interrupts pass as they are.
pub fn start(unit: &impl Platform, root: u64) -> bool {
    if unit.read(STATUS) & IN_USE != 0 {
        return false;
    }
    let command = |bit, when_done| {
        unit.write(COMMAND, bit);
        unit.wait(PATIENCE, || unit.read(STATUS) & bit == when_done)
    };
    let forget = |register, what| {
        unit.write(register, 0);
        unit.write(register + 4, IS_BUSY | what);
        unit.wait(PATIENCE, || unit.read(register + 4) & IS_BUSY == 0)
    };
    let page_command = (unit.read(EXTENDED_CAPABILITIES) as usize >> 8 & 0x3ff) * 16 + 8;
    unit.write(ROOT_TABLE, root as u32);
    unit.write(ROOT_TABLE + 4, (root >> 32) as u32);
    (unit.read(CAPABILITIES as usize) & NEEDS_BUFFER_FLUSH == 0 || command(FLUSH_BUFFER, 0))
        && command(TAKE_ROOT, TAKE_ROOT)
        && forget(CONTEXT_COMMAND, ALL_CONTEXTS)
        && forget(page_command, ALL_PAGES)
        && command(TRANSLATE, TRANSLATE)
}
