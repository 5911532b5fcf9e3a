//! What the platform needs from a disk controller's mediator.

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

/// Stands between the guest's driver and a real disk controller.
pub trait Mediator: Bounce {
    /// How many bytes from the start of the controller's memory BAR must be trapped.
    fn trapped_bytes(&self) -> usize;

    /// The guest reads an aligned 32-bit register.
    fn read(&mut self, register: usize) -> u32;

    /// The guest writes the bits in `mask` of an aligned 32-bit register.
    fn write(&mut self, register: usize, value: u32, mask: u32);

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
