//! Long mode's page tables (AMD64 manual, volume 2, 5.3).

/// The size of the smallest page, and of a table.
pub const PAGE_BYTES: u64 = 4096;
/// In an entry: it is in use.
pub const PRESENT: u64 = 1;
/// In an entry: writes are allowed.
pub const WRITABLE: u64 = 1 << 1;
/// In an entry: ring 3 may use it. So must every access through nested tables.
pub const USER: u64 = 1 << 2;
/// In an entry at level 2 or 3: it maps a page, and not a table.
pub const LARGE: u64 = 1 << 7;
/// In an entry, and in CR3: the address.
pub const ADDRESS: u64 = 0x000f_ffff_ffff_f000;

/// How much one entry maps. Level 1 holds the smallest pages.
pub const fn span(level: u32) -> u64 {
    PAGE_BYTES << (9 * (level - 1))
}

/// The entry for `address` in a table at `level`.
pub const fn index(address: u64, level: u32) -> usize {
    (address / span(level) % 512) as usize
}

/// Finds the physical address of `linear` in the tables at `root`, which are `levels` deep.
/// With no levels, paging is off. `entry_at` reads physical memory.
pub fn translate(
    root: u64,
    levels: u32,
    linear: u64,
    entry_at: impl Fn(u64) -> u64,
) -> Option<u64> {
    let mut table = root & ADDRESS;
    for level in (1..=levels).rev() {
        let entry = entry_at(table + 8 * index(linear, level) as u64);
        if entry & PRESENT == 0 {
            return None;
        }
        if level == 1 || (level <= 3 && entry & LARGE != 0) {
            let within = span(level) - 1;
            return Some(entry & ADDRESS & !within | linear & within);
        }
        table = entry & ADDRESS;
    }
    Some(linear)
}
