//! Packet sockets (packet(7)).

use std::{
    io, mem,
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
    ptr,
    time::Duration,
};

use falsework_aoe_wire::{frame::ETHER_TYPE, server::Outbox};
use libc::{c_int, iovec, mmsghdr};
use rustix::{
    event::{PollFd, PollFlags, poll},
    net::{AddressFamily, SocketFlags, SocketType, socket_with, sockopt},
};

use super::{Inbox, Interface, Outgoing, Ring, Spread, check};
use crate::rate::complain;

/// Room for every client's window. Without CAP_NET_ADMIN the kernel's own limit applies.
const SEND_BUFFER_BYTES: c_int = 16 << 20;
/// The most frames that one system call takes (UIO_MAXIOV).
const MAX_SEND_FRAMES: usize = 1024;
/// Has the kernel pick a fanout group's id (linux/if_packet.h).
const FANOUT_FLAG_UNIQUE_ID: u32 = 0x2000;

/// What becomes of a frame that finds the socket's buffer full.
#[derive(Clone, Copy)]
pub enum Congestion {
    /// It is lost, as it would be in a switch. One slow client then holds up no other.
    Drop,
    /// The sender waits for room.
    Wait,
}

/// A socket for the AoE frames of one interface.
pub struct Socket(OwnedFd);

impl Socket {
    /// A socket that receives every AoE frame.
    pub fn open(interface: Interface, ring: Ring) -> io::Result<(Self, Inbox)> {
        // It has no protocol until it is bound, so it gets nothing from other interfaces.
        let socket = Self(socket_with(
            AddressFamily::PACKET,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            None,
        )?);
        socket
            .set(libc::SOL_SOCKET, libc::SO_SNDBUFFORCE, &SEND_BUFFER_BYTES)
            .or_else(|_| socket.set(libc::SOL_SOCKET, libc::SO_SNDBUF, &SEND_BUFFER_BYTES))?;
        socket.set(libc::SOL_PACKET, libc::PACKET_VNET_HDR, &1)?;
        let inbox = Inbox::new(&socket, ring)?;
        let address = libc::sockaddr_ll {
            sll_family: libc::AF_PACKET as u16,
            sll_protocol: ETHER_TYPE.to_be(),
            sll_ifindex: interface.index as c_int,
            sll_hatype: 0,
            sll_pkttype: 0,
            sll_halen: 0,
            sll_addr: [0; 8],
        };
        // SAFETY: the pointer and the length describe `address`.
        check(unsafe {
            libc::bind(
                socket.0.as_raw_fd(),
                (&raw const address).cast(),
                size_of_val(&address) as u32,
            )
        })?;
        Ok((socket, inbox))
    }

    /// Sockets among which each frame goes to exactly one.
    pub fn open_group(
        interface: Interface,
        count: usize,
        ring: Ring,
        spread: Spread,
    ) -> io::Result<Vec<(Self, Inbox)>> {
        let mut group = (libc::PACKET_FANOUT_CBPF | FANOUT_FLAG_UNIQUE_ID) << 16;
        let mut sockets = Vec::new();
        for _ in 0..count {
            let (socket, inbox) = Self::open(interface, ring)?;
            socket.set(libc::SOL_PACKET, libc::PACKET_FANOUT, &group)?;
            group = (libc::PACKET_FANOUT_CBPF << 16) | (socket.fanout()? & 0xffff);
            sockets.push((socket, inbox));
        }
        let mut code = spread.program();
        let program = libc::sock_fprog {
            len: code.len() as u16,
            filter: code.as_mut_ptr(),
        };
        sockets[0]
            .0
            .set(libc::SOL_PACKET, libc::PACKET_FANOUT_DATA, &program)?;
        // What came before the group was whole was copied to several sockets, or to the wrong one.
        for (_, inbox) in &mut sockets {
            while inbox.refill() > 0 {}
        }
        Ok(sockets)
    }

    /// Sleeps until the inbox is not empty or `event` is readable, and returns whether that is.
    /// It may return early, and does after `longest`.
    pub fn wait(&self, event: Option<BorrowedFd>, longest: Option<Duration>) -> bool {
        let sources = [self.as_fd(), event.unwrap_or(self.as_fd())];
        let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
        let timeout = longest.and_then(|longest| longest.try_into().ok());
        let _ = poll(
            &mut sources[..1 + usize::from(event.is_some())],
            timeout.as_ref(),
        );
        // Until the error is read, every poll returns at once.
        if sources[0].revents().contains(PollFlags::ERR)
            && let Ok(Err(error)) = sockopt::socket_error(self)
        {
            complain!("no frames can be received: {error}");
        }
        !sources[1].revents().is_empty()
    }

    /// Sends the frames and forgets them. A client asks again for any that are lost. Returns the
    /// numbers of those that stayed because the file that they borrow from could not be read.
    pub fn send(&self, outgoing: &mut Outgoing, congestion: Congestion) -> Vec<usize> {
        let flags = match congestion {
            Congestion::Drop => libc::MSG_DONTWAIT,
            Congestion::Wait => 0,
        };
        let mut vectors: Vec<_> = outgoing.vectors().collect();
        let mut headers: Vec<_> = vectors.iter_mut().map(header).collect();
        let (mut next, mut unreadable) = (0, Vec::new());
        while next < headers.len() {
            let rest = &mut headers[next..];
            let count = rest.len().min(MAX_SEND_FRAMES) as u32;
            // SAFETY: each header points at its vectors, and those at bytes that `outgoing` holds or
            // keeps mapped. All outlive the call, which only reads the bytes.
            let sent = check(unsafe {
                libc::sendmmsg(self.0.as_raw_fd(), rest.as_mut_ptr(), count, flags as _)
            });
            // An error is the first frame's: a call that has sent any just stops short.
            next += sent.unwrap_or_else(|error| {
                match error.raw_os_error() {
                    Some(libc::ENOBUFS | libc::EAGAIN) => {}
                    Some(libc::EFAULT) => unreadable.push(next),
                    _ => complain!("a frame could not be sent: {error}"),
                }
                1
            });
        }
        outgoing.retract(0);
        unreadable
    }

    /// Sends one frame, as a client does.
    pub fn send_one(&self, frame: &[u8], congestion: Congestion) {
        let mut outgoing = Outgoing::default();
        outgoing.put(frame);
        self.send(&mut outgoing, congestion);
    }

    /// What the kernel still holds of the frames that it was given, with its own overhead.
    pub fn unsent_bytes(&self) -> usize {
        let mut bytes: c_int = 0;
        // SAFETY: SIOCOUTQ, which shares this number, writes one `int`. A failure leaves the zero.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
        bytes as usize
    }

    pub(super) fn set<T>(&self, level: c_int, option: c_int, value: &T) -> io::Result<()> {
        // SAFETY: the pointer and the length describe `value`, which the kernel only reads.
        check(unsafe {
            libc::setsockopt(
                self.0.as_raw_fd(),
                level,
                option,
                ptr::from_ref(value).cast(),
                size_of::<T>() as u32,
            )
        })
        .map(drop)
    }

    fn fanout(&self) -> io::Result<u32> {
        let (mut value, mut length) = (0_u32, size_of::<u32>() as u32);
        // SAFETY: the pointer and the length describe `value`.
        check(unsafe {
            libc::getsockopt(
                self.0.as_raw_fd(),
                libc::SOL_PACKET,
                libc::PACKET_FANOUT,
                (&raw mut value).cast(),
                &mut length,
            )
        })?;
        Ok(value)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn header(vectors: &mut [iovec; 3]) -> mmsghdr {
    let used = vectors.iter().rposition(|vector| vector.iov_len > 0);
    // SAFETY: zeros are a valid `mmsghdr`: one with no address, data or control messages.
    let mut header: mmsghdr = unsafe { mem::zeroed() };
    (header.msg_hdr.msg_iov, header.msg_hdr.msg_iovlen) =
        (vectors.as_mut_ptr(), used.map_or(0, |last| last + 1) as _);
    header
}
