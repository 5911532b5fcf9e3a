//! The AoE server. [`agent`] serves instance disks to the VMM, through a [`port`].

pub mod agent;
pub mod key;
pub mod port;
mod rate;

use std::thread;

/// Starts a thread that runs for as long as the server does.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    thread::Builder::new()
        .name(name.into())
        .spawn(work)
        .expect("the system has room for a thread");
}
