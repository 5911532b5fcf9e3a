//! A polled driver for Intel's 82574 gigabit controller.

mod driver;
mod registers;

pub use driver::{E1000e, permanent_mac};

/// The PCI vendor and device ids that the driver serves.
pub const PCI_IDS: [(u16, u16); 2] = [(0x8086, 0x10d3), (0x8086, 0x10f6)];
/// The BAR that holds the registers.
pub const BAR: u8 = 0;
/// The size of that BAR.
pub const BAR_BYTES: u64 = 128 << 10;
