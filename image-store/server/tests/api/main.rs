//! Runs the real program, and judges it through its HTTP API and its folder.

mod buckets;
mod collection;
mod disk_files;
mod faults;
mod formats;
mod layouts;
mod limits;
mod reading;
mod refusals;
#[path = "../../../../compatibility/releases.rs"]
mod releases;
mod repairs;
mod s3;
mod samples;
mod starting;
mod store;
mod trees;
mod uploads;
