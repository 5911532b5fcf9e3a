//! A polled driver for Intel's 82574 gigabit controller, and for its forerunner the 82540EM.

mod driver;
mod registers;

pub use driver::E1000e;

/// The cards that the driver serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    /// Linux's e1000e, on PCI Express.
    I82574,
    /// Linux's e1000, on PCI. It cannot send its interrupt as a message, and so is no alarm clock.
    I82540,
}

impl Model {
    /// The card with these PCI vendor and device ids.
    pub fn of(id: (u16, u16)) -> Option<Self> {
        match id {
            (0x8086, 0x10d3 | 0x10f6) => Some(Self::I82574),
            (0x8086, 0x100e) => Some(Self::I82540),
            _ => None,
        }
    }
}

/// The BAR that holds the registers.
pub const BAR: u8 = 0;
/// The size of that BAR.
pub const BAR_BYTES: u64 = 128 << 10;
