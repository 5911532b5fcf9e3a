//! The AoE server. [`agent`] serves instance disks to the VMM, and [`target`] serves a plain file
//! to stock clients. Both move frames through a [`port`].

pub mod agent;
pub mod key;
pub mod port;
mod rate;
pub mod target;

use std::thread;

/// Starts a thread that runs for as long as the server does.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    thread::Builder::new()
        .name(name.into())
        .spawn(work)
        .expect("the system has room for a thread");
}
