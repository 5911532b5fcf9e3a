//! The mediator for one port of an AHCI 1.3.1 controller.
//!
//! The port's real command list and received-FIS area are the VMM's ([`shadow`]). A command of the
//! guest's is copied when it is issued ([`capture`]), so that it cannot change after it was judged,
//! and is held until the disk logic has a verdict. It then runs in its own slot, as itself or as a
//! harmless stand-in. Either way the real controller clears the slot and raises the interrupt, so
//! the VMM needs to know nothing about interrupt routing.
//!
//! For its own commands the VMM borrows the port between the guest's, with interrupts masked
//! ([`loan`]), and meanwhile answers the guest's driver from a snapshot.

mod capture;
mod loan;
mod mediator;
mod port;
mod shadow;
mod slots;

pub use mediator::Ahci;
pub use port::StuckPort;

/// The PCI class, subclass and interface of an AHCI controller.
pub const PCI_CLASS: u32 = 0x01_06_01;
/// The BAR that holds its registers.
pub const BAR: u8 = 5;
