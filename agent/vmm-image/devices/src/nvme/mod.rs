//! The mediator for one namespace of an NVM Express controller (Base Specification 2.0).
//!
//! The real controller works on the guest's own queues, since no live queue can be moved and the
//! VMM must be able to leave. What the VMM holds back is the doorbell. It copies each command
//! ([`capture`]) and waits for the disk logic's verdict. It then writes the command, or a harmless
//! stand-in, into the next entry of the same queue, and rings ([`queues`]). So commands overtake
//! each other, and yet the controller gets as many as the guest gave: their pointers always meet
//! again. The controller posts the completion and raises the interrupt by itself.
//!
//! The VMM's own commands, and those of the guest's that the cipher must bounce, run on a queue
//! pair of the VMM's ([`own`]). It is made whenever the guest enables the controller ([`lap`]).

mod buffer;
mod capture;
mod commands;
mod entry;
mod hardware;
mod lap;
mod mediator;
mod own;
mod queues;
mod quirks;

use alloc::vec::Vec;

use falsework_vmm_disk::Geometry;
pub use hardware::{Unsupported, check};
pub use mediator::Nvme;
pub use quirks::rests_in_reset;

/// The PCI class, subclass and interface of an NVMe controller.
pub const PCI_CLASS: u32 = 0x01_08_02;
/// The BAR that holds its registers.
pub const BAR: u8 = 0;

/// A namespace whose sectors have no metadata.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Namespace {
    /// Its number on the controller.
    pub id: u32,
    /// Its size and shape.
    pub geometry: Geometry,
}

/// What the mediator must know of a drive. It lets the guest change none of this.
#[derive(Clone, Debug)]
pub struct Drive {
    /// The namespace that the disk logic works on.
    pub disk: Namespace,
    /// The other namespaces that the guest may use.
    pub neighbours: Vec<Namespace>,
    /// The most that one command may move.
    pub max_transfer_bytes: usize,
    /// Whether it admits to a volatile write cache. If not, the guest never flushes.
    pub has_write_cache: bool,
    /// Whether it must be left alone for a while once it is disabled.
    pub rests_in_reset: bool,
}
