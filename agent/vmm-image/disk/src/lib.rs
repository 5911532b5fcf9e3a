//! The VMM's disk logic. It knows no hardware: a mediator stands behind [`Controller`].
#![no_std]

extern crate alloc;

mod controller;

pub use controller::{
    BlockDevice, Controller, DiskError, Event, Geometry, Io, IoId, Request, Tag, Verdict,
};
pub use falsework_orders::Extent;
