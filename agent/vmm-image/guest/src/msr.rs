//! The model-specific registers that say what lies at a physical address, or what runs above the VMM
//! (AMD64 manual, volume 2, appendix A).
//!
//! Nested paging does not confine their effects, so a guest must leave them as firmware set them.

use crate::paging::ADDRESS;

/// Where the local APIC is, and its mode.
pub const APIC_BASE: u32 = 0x1b;
/// In SYSCFG. It only shows two bits of the fixed MTRRs, and both firmware and Linux flip it.
const SHOWS_FIXED_RANGE_BITS: u64 = 1 << 19;

/// Each register, with the bits that must not change.
pub const PINNED: [(u32, u64); 14] = [
    // Elsewhere, the APIC would start CPUs unseen, or lie over the VMM's memory.
    (APIC_BASE, ADDRESS),
    (0xc001_0010, !SHOWS_FIXED_RANGE_BITS), // SYSCFG
    (0xc001_0016, !0),                      // IORR_BASE0
    (0xc001_0017, !0),                      // IORR_MASK0
    (0xc001_0018, !0),                      // IORR_BASE1
    (0xc001_0019, !0),                      // IORR_MASK1
    (0xc001_001a, !0),                      // TOP_MEM
    (0xc001_001d, !0),                      // TOP_MEM2
    (0xc001_0058, !0),                      // MMIO_CFG_BASE
    (0xc001_0111, !0),                      // SMM_BASE
    (0xc001_0112, !0),                      // SMM_ADDR
    (0xc001_0113, !0),                      // SMM_MASK
    (0xc001_0114, !0),                      // VM_CR
    (0xc001_0116, !0),                      // SMM_CTL
];

/// Whether the guest may write `value`. `read` gives what the register holds, if it can be read.
pub fn may_write(number: u32, value: u64, read: impl FnOnce() -> Option<u64>) -> bool {
    PINNED
        .iter()
        .find(|(pinned, _)| *pinned == number)
        .is_none_or(|(_, bits)| read().is_some_and(|held| (held ^ value) & bits == 0))
}
