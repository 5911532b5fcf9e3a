//! Answers one connection's requests.

use std::io::{Read, Write};
use std::thread;
use std::time::Duration;

use falsework_log::warning;
use parking_lot::Mutex;
use uuid::Uuid;

use super::nbd::{self, Command, Request};
use super::volume::Session;
use super::{Error, Result};
use crate::qos::gate::Gate;

const WORKERS: usize = 8;
/// What QoS charges for a request that moves less.
const LEAST_CHARGE: u32 = 4096;
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Connection<'a> {
    pub session: &'a Session,
    pub gate: &'a Gate,
    pub interface: Uuid,
    /// A guest on another host outlives a power cut of this one, and would never know what it lost.
    pub syncs_each_write: bool,
}

impl Connection<'_> {
    /// Returns when the client has gone, or the session is over. `hang_up` makes `from` end.
    pub fn serve(&self, from: impl Read + Send, to: impl Write + Send, hang_up: impl Fn() + Sync) {
        // After a malformed request, nothing that follows is taken for one.
        let (from, to) = (Mutex::new(Some(from)), Mutex::new(to));
        let next = || {
            let mut from = from.lock();
            let request = nbd::request(from.as_mut()?);
            request.inspect_err(|_| *from = None).ok()
        };
        let work = || {
            while let Some(request) = next()
                && let Some(outcome) = self.answer(&request)
                && to
                    .lock()
                    .write_all(&nbd::reply(request.handle, outcome))
                    .is_ok()
            {}
            hang_up();
        };
        thread::scope(|scope| (0..WORKERS).for_each(|_| drop(scope.spawn(work))));
    }

    /// `None` leaves it unanswered, for QEMU to send again wherever the disk is served next.
    fn answer(&self, request: &Request) -> Option<Result<Vec<u8>, u32>> {
        let end = request.offset.checked_add(request.length.into());
        if request.command == Command::Unknown
            || end.is_none_or(|end| end > self.session.size_bytes)
        {
            return Some(Err(nbd::EINVAL));
        }
        let moved = match request.command {
            Command::Read | Command::Write(_) => request.length,
            _ => 0,
        };
        let _pass = (self.gate).enter(self.interface, moved.max(LEAST_CHARGE).into());
        loop {
            match self.attempt(request) {
                Ok(data) => return Some(Ok(data)),
                Err(Error::Ended) => return None,
                Err(Error::Away(_)) => thread::sleep(RETRY_AFTER),
                Err(Error::Broken(cause)) => {
                    warning!("a request for the disk {} failed: {cause}", self.interface);
                    return Some(Err(nbd::EIO));
                }
            }
        }
    }

    fn attempt(&self, request: &Request) -> Result<Vec<u8>> {
        let (session, offset, length) = (self.session, request.offset, request.length as usize);
        match &request.command {
            Command::Read => {
                let mut data = vec![0; length];
                return session.read(offset, &mut data).map(|()| data);
            }
            Command::Write(data) => session.write(offset, data)?,
            Command::Zero => session.zero(offset, length)?,
            Command::Flush | Command::Unknown => {}
        }
        if request.command == Command::Flush || request.is_forced || self.syncs_each_write {
            session.sync()?;
        }
        Ok(Vec::new())
    }
}
