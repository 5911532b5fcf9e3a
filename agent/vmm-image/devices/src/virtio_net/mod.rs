//! A polled driver for the network device of VIRTIO 1.2, on PCI.

mod driver;
mod queue;
mod registers;

pub use driver::VirtioNet;
pub use registers::Windows;

/// The PCI vendor and device ids that the driver serves. The first may have the legacy interface too.
pub const PCI_IDS: [(u16, u16); 2] = [(0x1af4, 0x1000), (0x1af4, 0x1041)];
