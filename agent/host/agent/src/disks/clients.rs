//! Who is connected to which volume.
//!
//! A machine's QEMU always connects here, and names the machine. If its disk is on another host,
//! the requests are passed on. When the disk moves, the connection ends and QEMU makes another.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use uuid::Uuid;

use super::requests::Connection;
use super::volume::Session;
use super::{Server, nbd};
use crate::TICK;
use crate::greeting::{self, Greeting};
use crate::orders::DiskPlace;

const PATIENCE: Duration = Duration::from_secs(5);

impl Server {
    /// The handshake waits until the disk can be had, since QEMU backs off after a refusal.
    pub(super) fn serve_machine(&self, qemu: &UnixStream) -> io::Result<()> {
        let machine: Uuid = nbd::export_name(qemu)?.parse().map_err(io::Error::other)?;
        let place = || Some(self.orders().machine(machine)?.disk.clone());
        let hang_up = || drop(qemu.shutdown(Shutdown::Both));
        loop {
            match place() {
                Some(disk) if disk.address.is_some() => {
                    if let Ok((far, size_bytes)) = reach(&disk) {
                        nbd::grant(qemu, size_bytes)?;
                        let is_there = || place().is_none_or(|now| now == disk);
                        watching(is_there, hang_up, || greeting::join(qemu, &far));
                        return Ok(());
                    }
                }
                Some(disk) => {
                    if let Some((session, interface)) = self.attach(disk.volume) {
                        nbd::grant(qemu, session.size_bytes)?;
                        let connection = self.connection(&session, interface, false);
                        let serve = || connection.serve(qemu, qemu, hang_up);
                        watching(|| session.is_current(), hang_up, serve);
                        return Ok(());
                    }
                }
                None => {}
            }
            let pause = Timespec::try_from(TICK).ok();
            if poll(&mut [PollFd::new(qemu, PollFlags::IN)], pause.as_ref())? > 0 {
                return Ok(());
            }
        }
    }

    /// Answers with the volume's size in 64 bits, and then NBD's requests.
    pub(super) fn serve_host(&self, greeting: &Greeting, mut far: &TcpStream) -> io::Result<()> {
        let is_let_in = || {
            (self.orders().volumes.iter())
                .any(|it| it.id == greeting.id && greeting.has_key(&it.key))
        };
        let attached = is_let_in().then(|| self.attach(greeting.id)).flatten();
        let (session, interface) = attached.ok_or(io::ErrorKind::PermissionDenied)?;
        // What a guest that was on this host left unsynced is now another's to rely on.
        session.sync().map_err(io::Error::other)?;
        far.write_all(&session.size_bytes.to_be_bytes())?;
        let hang_up = || drop(far.shutdown(Shutdown::Both));
        let connection = self.connection(&session, interface, true);
        let serve = || connection.serve(far, far, hang_up);
        watching(|| session.is_current() && is_let_in(), hang_up, serve);
        Ok(())
    }

    fn connection<'a>(
        &'a self,
        session: &'a Session,
        interface: Uuid,
        is_far: bool,
    ) -> Connection<'a> {
        Connection {
            session,
            gate: &self.gate,
            interface,
            syncs_each_write: is_far,
        }
    }
}

fn reach(disk: &DiskPlace) -> io::Result<(TcpStream, u64)> {
    let mut addresses = disk
        .address
        .as_deref()
        .unwrap_or_default()
        .to_socket_addrs()?;
    let address = addresses.next().ok_or(io::ErrorKind::NotFound)?;
    let (mut far, mut size) = (TcpStream::connect_timeout(&address, PATIENCE)?, [0; 8]);
    greeting::send(&mut far, disk.volume, &disk.key)?;
    far.read_exact(&mut size)?;
    Ok((far, u64::from_be_bytes(size)))
}

/// Does `work`, which `hang_up` ends as soon as `may_go_on` is false.
fn watching(may_go_on: impl Fn() -> bool + Send, hang_up: impl Fn() + Send, work: impl FnOnce()) {
    let (working, done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) && may_go_on() {}
            hang_up();
        });
        work();
        drop(working);
    });
}
