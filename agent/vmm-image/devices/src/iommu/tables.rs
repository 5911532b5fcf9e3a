//! The device table's entries (2.2.2.1), and the page tables that they name (2.2.3).

use core::ops::Range;

/// One table of any level.
pub type PageTable = [u64; 512];
/// How one device's transfers are translated.
pub type DeviceEntry = [u64; 4];
/// One for each bus, device and function.
pub const DEVICE_COUNT: usize = 1 << 16;

const LEVELS: u64 = 4;
const PRESENT_AND_OPEN: u64 = 1 | 1 << 61 | 1 << 62;
const TRANSLATION_IS_VALID: u64 = 1 << 1;
/// Zero in this field marks a page.
const NEXT_LEVEL_SHIFT: u32 = 9;

/// The entry for devices that reach every page below `limit`, but for those that touch `closed`.
/// `place` puts a table in memory, and gives its address.
pub fn domain(
    id: u16,
    limit: u64,
    closed: &[Range<u64>],
    place: &mut impl FnMut(&PageTable) -> u64,
) -> DeviceEntry {
    let root = link(LEVELS, 0..limit, closed, place);
    [root | TRANSLATION_IS_VALID, id.into(), 0, 0]
}

/// Builds the table of this level for `span`, and gives the entry that leads to it.
fn link(
    level: u64,
    span: Range<u64>,
    closed: &[Range<u64>],
    place: &mut impl FnMut(&PageTable) -> u64,
) -> u64 {
    let (step, mut table) = (1 << (3 + 9 * level), [0; _]);
    for (entry, start) in table.iter_mut().zip(span.clone().step_by(step as usize)) {
        let end = span.end.min(start + step);
        *entry = if level < LEVELS && closed.iter().all(|it| it.end <= start || end <= it.start) {
            start | PRESENT_AND_OPEN
        } else if level == 1 || closed.iter().any(|it| it.start <= start && end <= it.end) {
            0
        } else {
            link(level - 1, start..end, closed, place)
        };
    }
    place(&table) | level << NEXT_LEVEL_SHIFT | PRESENT_AND_OPEN
}
