//! The VMM's disk logic. It knows no hardware: a mediator stands behind [`Controller`].
//!
//! A [`Duty`] lays down or finds its state on the disk before the guest starts. [`Duty::poll`] then
//! gives a verdict on each command of the guest's, and fills or converts the disk beneath it.
//! `docs/disk-state.md` and `docs/disk-cipher.md` have the formats, and why each step is safe.
#![cfg_attr(not(test), no_std)]

extern crate alloc;

mod begin;
mod bound;
mod carrier;
mod closing;
mod command;
mod commit;
mod controller;
mod conversion;
mod custody;
mod duty;
mod errand;
mod fill_map;
mod filler;
mod finish;
mod grid;
mod header;
mod image;
mod layout;
mod leftovers;
mod limit;
mod overlay;
mod pace;
mod rate;
mod reporter;
mod runs;
mod script;
#[cfg(test)]
mod simulation;
mod stream;
mod tally;
mod trouble;
mod veil;

pub use begin::{Start, begin};
pub use controller::{
    BlockDevice, Bounce, Controller, DiskError, Event, Geometry, Io, IoId, Request, Tag, Verdict,
};
pub use conversion::Activity;
pub use duty::{Duty, Keys};
pub use falsework_orders::Extent;
pub use stream::{Guest, Need, Stream};
pub use veil::Lens;
