//! How the MTRRs have memory cached (Intel manual, volume 3, 12.11).

use crate::paging::{ADDRESS, PAGE_BYTES};

const CAPABILITIES: u32 = 0xfe;
const DEFAULT: u32 = 0x2ff;
const FIXED_ENABLED: u64 = 1 << 10;
/// In the default register, and in a variable range's mask.
const ENABLED: u64 = 1 << 11;
const FIRST_VARIABLE: u32 = 0x200;
/// The next register would be the first of the fixed ones.
const MOST_VARIABLE: usize = 40;
/// Each has eight ranges. Those of the first are of 64 KiB, of the next two 16 KiB, and of the rest 4 KiB.
const FIXED: [u32; 11] = [
    0x250, 0x258, 0x259, 0x268, 0x269, 0x26a, 0x26b, 0x26c, 0x26d, 0x26e, 0x26f,
];
const FIXED_END: u64 = 1 << 20;
const UNCACHED: u8 = 0;

/// The registers, as they stood when they were read.
pub struct MemoryTypes {
    default: u64,
    fixed: Option<[u64; FIXED.len()]>,
    /// Each range's base and mask.
    variable: [Option<(u64, u64)>; MOST_VARIABLE],
}

impl MemoryTypes {
    /// Reads only registers that the CPU has.
    pub fn read(read_msr: impl Fn(u32) -> u64) -> Self {
        let (default, count) = (read_msr(DEFAULT), usize::from(read_msr(CAPABILITIES) as u8));
        let variable = |at| {
            let first = FIRST_VARIABLE + 2 * at as u32;
            let range = (at < count).then(|| (read_msr(first), read_msr(first + 1)));
            range.filter(|(_, mask)| mask & ENABLED != 0)
        };
        Self {
            default,
            fixed: (default & FIXED_ENABLED != 0).then(|| FIXED.map(&read_msr)),
            variable: core::array::from_fn(variable),
        }
    }

    /// The type of an aligned page, or `None` if its parts may differ. The smallest pages have one.
    pub fn of(&self, address: u64, bytes: u64) -> Option<u8> {
        if self.default & ENABLED == 0 {
            return Some(UNCACHED);
        }
        if let Some(fixed) = self.fixed.as_ref().filter(|_| address < FIXED_END) {
            let range = match address {
                ..0x8_0000 => address >> 16,
                0x8_0000..0xc_0000 => 8 + ((address - 0x8_0000) >> 14),
                _ => 24 + ((address - 0xc_0000) >> 12),
            } as usize;
            return (bytes == PAGE_BYTES).then_some(fixed[range / 8].to_le_bytes()[range % 8]);
        }
        let mut found = None;
        for &(base, mask) in self.variable.iter().flatten() {
            let mask = mask & ADDRESS;
            if (address ^ base) & mask & !(bytes - 1) != 0 {
                continue;
            }
            if mask & (bytes - 1) != 0 {
                return None;
            }
            // Uncached beats all, and write-through beats write-back. No other overlap is defined.
            found = Some(found.unwrap_or(u8::MAX).min(base as u8));
        }
        Some(found.unwrap_or(self.default as u8))
    }
}
