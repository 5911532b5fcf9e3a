//! The VMM's disk logic. It knows no hardware: a mediator stands behind [`Controller`].
//!
//! [`begin`] lays down or finds the state on the disk before the guest starts. [`Stream::poll`] then
//! gives a verdict on each command of the guest's, and fills the disk beneath it.
//! `docs/disk-state.md` has the format, and the reason why each step is safe.
#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod begin;
mod carrier;
mod command;
mod commit;
mod controller;
mod errand;
mod fill_map;
mod filler;
mod finish;
mod header;
mod image;
mod layout;
mod overlay;
mod pace;
mod reporter;
mod runs;
#[cfg(test)]
mod simulation;
mod stream;
mod tally;

pub use begin::{Start, begin};
pub use controller::{
    BlockDevice, Controller, DiskError, Event, Geometry, Io, IoId, Request, Tag, Verdict,
};
pub use falsework_orders::Extent;
pub use stream::{Guest, Need, Stream};
