//! What the platform needs from a disk controller's mediator.

use alloc::vec::Vec;
use core::ops::Range;

use falsework_vmm_disk::Bounce;

/// How soon a mediator wants to be polled again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// It has nothing to do.
    None,
    /// The disk is working for the guest, and will interrupt it.
    Interrupt,
    /// The disk is working for the VMM, and only polling will notice the end.
    Background,
    /// A command of the guest's is ready, and waits for the VMM's to end.
    Blocking,
}

/// Stands between the guest's driver and a real disk controller. That has its registers either
/// in memory or at ports, and its mediator leaves the methods for the other kind as they are.
pub trait Mediator: Bounce {
    /// How many bytes from the start of the controller's memory BAR must be trapped.
    fn trapped_bytes(&self) -> usize {
        0
    }

    /// The guest reads an aligned 32-bit register.
    fn read(&mut self, _register: usize) -> u32 {
        u32::MAX
    }

    /// The guest writes the bits in `mask` of an aligned 32-bit register.
    fn write(&mut self, _register: usize, _value: u32, _mask: u32) {}

    /// The ports that must be trapped.
    fn trapped_ports(&self) -> Vec<Range<u16>> {
        Vec::new()
    }

    /// The guest reads 1, 2 or 4 bytes, of which at least one is a trapped port.
    fn read_port(&mut self, _port: u16, _bytes: usize) -> u32 {
        u32::MAX
    }

    /// The guest writes such bytes.
    fn write_port(&mut self, _port: u16, _bytes: usize, _value: u32) {}

    /// Notices what has finished, and starts what can start.
    fn poll(&mut self);

    /// How soon to poll again.
    fn urgency(&self) -> Urgency;

    /// Whether the guest expects no interrupt and is spinning on a command that the disk has not
    /// been given. Firmware does so, and gives up after some seconds unless it is kept from running.
    fn is_guest_spinning(&self) -> bool;

    /// Waits out the VMM's own commands, and starts no more until [`Mediator::resume`].
    fn suspend(&mut self);

    /// The controller decodes its registers and masters the bus.
    fn resume(&mut self);

    /// Works towards leaving the controller to the guest alone. True once it has.
    fn hand_back(&mut self) -> bool;
}
