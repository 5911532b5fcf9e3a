//! How other threads tell a frame thread that an export has news.

use std::{
    io, mem,
    os::fd::{AsFd, OwnedFd},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

use super::served::Served;
use crate::port::Socket;

pub struct Bell {
    event: OwnedFd,
    woken: Mutex<Vec<Arc<Served>>>,
}

impl Bell {
    pub fn new() -> io::Result<Arc<Self>> {
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Arc::new(Self {
            event,
            woken: Mutex::default(),
        }))
    }

    pub fn ring(&self, served: Arc<Served>) {
        let mut woken = self.woken.lock();
        woken.push(served);
        if woken.len() == 1 {
            // It fails only if the counter is full, and then the thread is awake.
            let _ = rustix::io::write(&self.event, &1_u64.to_ne_bytes());
        }
    }

    /// The exports that it has rung for.
    pub fn take_woken(&self) -> Vec<Arc<Served>> {
        mem::take(&mut self.woken.lock())
    }

    /// Sleeps until the bell rings or a frame arrives. Waking too soon does no harm.
    pub fn wait(&self, socket: &Socket, longest: Option<Duration>) {
        if socket.wait(Some(self.event.as_fd()), longest) {
            let _ = rustix::io::read(&self.event, &mut [0; 8]);
        }
    }
}
