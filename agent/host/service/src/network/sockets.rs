//! A client's real sockets.

use std::collections::HashMap;
use std::io::{self, ErrorKind, IoSliceMut, Read, Write};
use std::net::{
    IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket,
};
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use falsework_link::relay::{Relay, Stack};
use falsework_link::wire::control::Card;
use falsework_link::wire::sockets::{Message, Stream};
use falsework_link::{Link, Sidecore};
use nix::sys::socket::{
    ControlMessageOwned, MsgFlags, SockaddrIn, SockaddrIn6, SockaddrStorage, recvmsg, setsockopt,
    sockopt,
};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt as options};

use super::firewall::CATCH_ALL_PORT;
use super::namespace::Namespace;

const ARRIVALS_A_TURN: usize = 16;
const BACKLOG: i32 = 1024;
const MAX_SENDERS: usize = 64;

pub type Socket = TcpStream;

/// What the sidecore says when a socket is ready. The namespace's own sockets have no stream.
pub struct Token {
    pub slot: u8,
    pub stream: Option<Stream>,
}

impl From<Token> for u64 {
    fn from(Token { slot, stream }: Token) -> Self {
        u64::from(slot) << 33 | stream.map_or(1 << 32, u64::from)
    }
}

impl From<u64> for Token {
    fn from(bits: u64) -> Self {
        let (slot, stream) = (
            (bits >> 33) as u8,
            (bits & 1 << 32 == 0).then_some(bits as Stream),
        );
        Self { slot, stream }
    }
}

/// A client's namespace, with the sockets that get all that the firewall lets in.
pub struct Room {
    pub card: Card,
    pub has_arrivals: bool,
    slot: u8,
    namespace: Namespace,
    listeners: [TcpListener; 2],
    receivers: [UdpSocket; 2],
    /// They only send, so one that is dropped loses nothing.
    senders: HashMap<SocketAddr, UdpSocket>,
    buffer: Vec<u8>,
}

impl Room {
    /// The thread must be in the namespace.
    pub fn new(slot: u8, namespace: Namespace, card: Card) -> io::Result<Self> {
        let (four, six) = (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into());
        let catch_all = |address: IpAddr, kind| -> io::Result<OwnedFd> {
            let socket = bound((address, CATCH_ALL_PORT).into(), kind)?;
            setsockopt(&socket, sockopt::IpTransparent, &true)?;
            match (kind == SocketType::STREAM, address) {
                (true, _) => net::listen(&socket, BACKLOG)?,
                (_, IpAddr::V4(_)) => setsockopt(&socket, sockopt::Ipv4OrigDstAddr, &true)?,
                (_, IpAddr::V6(_)) => setsockopt(&socket, sockopt::Ipv6OrigDstAddr, &true)?,
            }
            Ok(socket)
        };
        let both = |kind| io::Result::Ok([catch_all(four, kind)?, catch_all(six, kind)?]);
        Ok(Self {
            card,
            has_arrivals: true,
            slot,
            namespace,
            listeners: both(SocketType::STREAM)?.map(Into::into),
            receivers: both(SocketType::DGRAM)?.map(Into::into),
            senders: HashMap::new(),
            buffer: vec![0; 1 << 16],
        })
    }

    pub fn watch(&self, sidecore: &Sidecore) -> io::Result<()> {
        let token = Token {
            slot: self.slot,
            stream: None,
        }
        .into();
        (self.listeners.iter()).try_for_each(|it| sidecore.watch_input(it, token))?;
        (self.receivers.iter()).try_for_each(|it| sidecore.watch_input(it, token))
    }

    pub fn stack<'s>(&'s mut self, sidecore: &'s Sidecore) -> Kernel<'s> {
        Kernel {
            room: self,
            sidecore,
        }
    }

    /// A socket at one of the card's addresses, for a peer that is not this namespace itself.
    fn socket(&self, from: SocketAddr, to: SocketAddr, kind: SocketType) -> io::Result<OwnedFd> {
        let is_own = self.card.addresses.iter().any(|it| it.addr() == from.ip());
        if !is_own || from.is_ipv4() != to.is_ipv4() {
            return Err(ErrorKind::AddrNotAvailable.into());
        }
        self.namespace.enter()?;
        bound(from, kind)
    }
}

pub struct Kernel<'s> {
    room: &'s mut Room,
    sidecore: &'s Sidecore,
}

impl Kernel<'_> {
    /// Gives the client some of the connections and datagrams that have come for it.
    pub fn pass_arrivals(&mut self, link: &mut Link, relay: &mut Relay<Socket>) {
        for _ in 0..ARRIVALS_A_TURN {
            if !std::mem::take(&mut self.room.has_arrivals) {
                return;
            }
            for family in 0..2 {
                if let Ok((socket, from)) = self.room.listeners[family].accept() {
                    self.room.has_arrivals = true;
                    // One that fails is dropped, which resets it.
                    let _ = self.offer(socket, from, link, relay);
                }
                if let Some((from, to, length)) =
                    receive(&self.room.receivers[family], &mut self.room.buffer)
                {
                    self.room.has_arrivals = true;
                    link.send(&Message::Datagram { from, to }, &self.room.buffer[..length]);
                }
            }
        }
    }

    fn offer(
        &self,
        socket: Socket,
        from: SocketAddr,
        link: &Link,
        relay: &mut Relay<Socket>,
    ) -> io::Result<()> {
        let (to, stream) = (socket.local_addr(), relay.next_stream());
        self.adopt(&socket, stream)?;
        if link.is_up() {
            drop(relay.offer(socket, from, to?));
        }
        Ok(())
    }

    /// Until it has ended in both directions, closing it resets it.
    fn adopt(&self, socket: &Socket, stream: Stream) -> io::Result<()> {
        options::set_socket_linger(socket, Some(Duration::ZERO))?;
        options::set_socket_keepalive(socket, true)?;
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        let (slot, stream) = (self.room.slot, Some(stream));
        self.sidecore.watch(socket, Token { slot, stream }.into())
    }
}

impl Stack for Kernel<'_> {
    type Socket = Socket;

    fn connect(&mut self, stream: Stream, from: SocketAddr, to: SocketAddr) -> io::Result<Socket> {
        is_elsewhere(to)
            .then_some(())
            .ok_or(ErrorKind::AddrNotAvailable)?;
        let socket = self
            .room
            .socket((from.ip(), 0).into(), to, SocketType::STREAM)?;
        match net::connect(&socket, &to) {
            Ok(()) | Err(Errno::INPROGRESS) => {}
            Err(error) => return Err(error.into()),
        }
        let socket = socket.into();
        self.adopt(&socket, stream).map(|()| socket)
    }

    fn is_connected(&mut self, socket: &Socket) -> io::Result<bool> {
        socket
            .take_error()?
            .map_or_else(|| Ok(socket.peer_addr().is_ok()), Err)
    }

    fn read(&mut self, mut socket: &Socket, into: &mut [u8]) -> io::Result<usize> {
        socket.read(into)
    }

    fn write(&mut self, mut socket: &Socket, bytes: &[u8]) -> io::Result<usize> {
        socket.write(bytes)
    }

    fn shut_down(&mut self, socket: &Socket) -> io::Result<()> {
        socket.shutdown(Shutdown::Write)
    }

    fn close(&mut self, socket: Socket, has_ended: bool) {
        if has_ended {
            let _ = options::set_socket_linger(&socket, None);
        }
    }

    fn send_datagram(&mut self, from: SocketAddr, to: SocketAddr, payload: &[u8]) {
        let room = &mut *self.room;
        if !room.senders.contains_key(&from) {
            if room.senders.len() >= MAX_SENDERS {
                room.senders.clear();
            }
            let socket = room.socket(from, to, SocketType::DGRAM);
            room.senders.extend(socket.map(|it| (from, it.into())));
        }
        if let Some(socket) = room.senders.get(&from).filter(|_| is_elsewhere(to)) {
            let _ = socket.send_to(payload, to);
        }
    }
}

fn is_elsewhere(address: SocketAddr) -> bool {
    let address = address.ip().to_canonical();
    !address.is_loopback() && !address.is_unspecified()
}

fn bound(address: SocketAddr, kind: SocketType) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() {
        AddressFamily::INET
    } else {
        AddressFamily::INET6
    };
    let socket = net::socket_with(
        family,
        kind,
        SocketFlags::NONBLOCK | SocketFlags::CLOEXEC,
        None,
    )?;
    net::bind(&socket, &address)?;
    Ok(socket)
}

/// A datagram's sender, the address that it was really for, and its length.
fn receive(socket: &UdpSocket, into: &mut [u8]) -> Option<(SocketAddr, SocketAddr, usize)> {
    let (mut parts, mut control) = (
        [IoSliceMut::new(into)],
        nix::cmsg_space!(nix::libc::sockaddr_in6),
    );
    let message = recvmsg::<SockaddrStorage>(
        socket.as_raw_fd(),
        &mut parts,
        Some(&mut control),
        MsgFlags::empty(),
    )
    .ok()?;
    let from = message.address?;
    let (from, to) = match message.cmsgs().ok()?.next()? {
        ControlMessageOwned::Ipv4OrigDstAddr(to) => (
            (*from.as_sockaddr_in()?).into(),
            SockaddrIn::from(to).into(),
        ),
        ControlMessageOwned::Ipv6OrigDstAddr(to) => (
            (*from.as_sockaddr_in6()?).into(),
            SockaddrIn6::from(to).into(),
        ),
        _ => return None,
    };
    Some((from, to, message.bytes))
}
