//! The VMM's disk mediators, network drivers and IOMMU tables, in safe Rust over a [`Platform`].
#![no_std]

extern crate alloc;

pub mod ahci;
pub mod ata;
mod card;
pub mod e1000e;
pub mod ide;
pub mod iommu;
mod mediator;
pub mod nvme;
mod platform;
mod regions;
mod text;
pub mod virtio_net;
mod vlan;

pub use card::{Alarm, Card, ResetFailed};
pub use mediator::{Mediator, Urgency};
pub use platform::{Dma, Narrow, Platform, Ports};
pub use text::printable;
pub use vlan::Tagged;
