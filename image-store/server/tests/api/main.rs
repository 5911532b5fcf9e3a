//! Runs the real program, and judges it through its HTTP API and its folder.

mod collection;
mod disk_files;
mod faults;
mod formats;
mod layouts;
mod limits;
mod reading;
mod refusals;
mod samples;
mod starting;
mod store;
mod uploads;
