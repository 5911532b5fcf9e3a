//! The disk of a seeded deployment, in sectors that tell who wrote them.

use std::ops::Range;

pub const IMAGE: Range<u64> = 0..900;
/// Errors and resets end after this many steps.
pub const STORM_STEPS: u32 = 1500;

/// Every sector is one number, repeated.
pub type Stamp = u32;

pub fn sectors(stamps: impl Iterator<Item = Stamp>) -> Vec<u8> {
    Vec::from_iter(stamps.map(|stamp| stamp.to_le_bytes().repeat(128))).concat()
}

/// What the image has in a sector, if it reaches that far. A third of it is holes.
pub fn of_image(lba: u64) -> Option<Stamp> {
    let stamp = if lba / 64 % 3 == 2 {
        0
    } else {
        lba as Stamp + 1
    };
    IMAGE.contains(&lba).then_some(stamp)
}
