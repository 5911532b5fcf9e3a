//! The far end of each of the guest's connections, as its kernel sees them.
//!
//! A guest's SYN is held until the service has really connected, so `connect` fails as it should.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use falsework_link::nonce;
use falsework_link::relay::{Relay, Stack};
use falsework_link::wire::sockets::Stream;
use smoltcp::iface::{Config, Interface, PollResult, SocketHandle, SocketSet};
use smoltcp::phy::{Checksum, Device, DeviceCapabilities, Medium, RxToken, TxToken};
use smoltcp::socket::tcp::{self, RecvError, SocketBuffer, State};
use smoltcp::time::Instant;
use smoltcp::wire::{HardwareAddress, IpCidr};

use super::packets;
use super::tunnel::{MTU, Tunnel};

const BUFFER_BYTES: usize = 192 << 10;
/// The library answers for any address that it has a route to through one of its own. No packet has these.
const OWN: (Ipv4Addr, Ipv6Addr) = (
    Ipv4Addr::new(0, 0, 0, 1),
    Ipv6Addr::new(0x100, 0, 0, 0, 0, 0, 0, 1),
);

/// The guest's address, and its peer's.
type Ends = (SocketAddr, SocketAddr);

pub struct Socket {
    ends: Ends,
    /// Or the SYN that waits for the service.
    handle: Result<SocketHandle, Vec<u8>>,
}

pub struct Local<'t> {
    interface: Interface,
    tunnel: &'t Tunnel,
    sockets: SocketSet<'static>,
    /// Each with whether its SYN is still held.
    streams: HashMap<Ends, (Stream, bool)>,
    /// Sockets that have only their last words to say.
    closing: Vec<SocketHandle>,
    began: std::time::Instant,
    outgoing: Vec<u8>,
}

impl<'t> Local<'t> {
    pub fn new(tunnel: &'t Tunnel) -> Self {
        let (mut config, mut outgoing) = (Config::new(HardwareAddress::Ip), vec![0; MTU]);
        config.random_seed = nonce();
        let mut wire = Wire(None, Outgoing(tunnel, &mut outgoing));
        let mut interface = Interface::new(config, &mut wire, Instant::ZERO);
        interface.set_any_ip(true);
        interface.update_ip_addrs(|all| {
            all.extend([
                IpCidr::new(OWN.0.into(), 32),
                IpCidr::new(OWN.1.into(), 128),
            ]);
        });
        let routes = interface.routes_mut();
        (routes.add_default_ipv4_route(OWN.0))
            .and(routes.add_default_ipv6_route(OWN.1))
            .expect("there is room for two");
        Self {
            interface,
            tunnel,
            sockets: SocketSet::new(Vec::new()),
            streams: HashMap::new(),
            closing: Vec::new(),
            began: std::time::Instant::now(),
            outgoing,
        }
    }

    /// Takes a SYN.
    pub fn open(
        &mut self,
        relay: &mut Relay<Socket>,
        from: SocketAddr,
        to: SocketAddr,
        syn: &[u8],
    ) {
        let (ends, handle) = ((from, to), Err(syn.into()));
        if self.streams.contains_key(&ends) {
            return self.deliver(relay, from, to, syn);
        }
        match relay.offer(Socket { ends, handle }, from, to) {
            Ok(stream) => drop(self.streams.insert(ends, (stream, true))),
            Err(socket) => self.close(socket, false),
        }
    }

    /// Takes any other segment.
    pub fn deliver(
        &mut self,
        relay: &mut Relay<Socket>,
        from: SocketAddr,
        to: SocketAddr,
        packet: &[u8],
    ) {
        match self.streams.get(&(from, to)) {
            Some((_, true)) => return,
            Some((stream, _)) => relay.stir(*stream),
            None => {}
        }
        self.take(packet);
    }

    /// Sends the guest all that is due. Returns how long until more may be.
    pub fn transmit(&mut self) -> Duration {
        let (now, mut wire) = (
            self.now(),
            Wire(None, Outgoing(self.tunnel, &mut self.outgoing)),
        );
        while self
            .interface
            .poll_egress(now, &mut wire, &mut self.sockets)
            != PollResult::None
        {}
        self.closing.retain(|&handle| {
            let is_over = !self.sockets.get::<tcp::Socket>(handle).is_open();
            is_over.then(|| self.sockets.remove(handle)).is_none()
        });
        (self.interface.poll_delay(now, &self.sockets)).map_or(Duration::MAX, Duration::from)
    }

    /// What belongs to no socket is answered with a reset.
    fn take(&mut self, packet: &[u8]) {
        let now = self.now();
        let mut wire = Wire(Some(packet), Outgoing(self.tunnel, &mut self.outgoing));
        self.interface
            .poll_ingress_single(now, &mut wire, &mut self.sockets);
    }

    fn now(&self) -> Instant {
        Instant::ZERO + self.began.elapsed().into()
    }

    /// Once its handshake is over.
    fn established(&mut self, socket: &Socket) -> io::Result<&mut tcp::Socket<'static>> {
        let handle = *socket.handle.as_ref().or(Err(ErrorKind::NotConnected))?;
        let socket = self.sockets.get_mut::<tcp::Socket>(handle);
        match socket.state() {
            State::SynSent | State::SynReceived => Err(ErrorKind::WouldBlock.into()),
            _ => Ok(socket),
        }
    }
}

impl Stack for Local<'_> {
    type Socket = Socket;

    fn connect(&mut self, stream: Stream, from: SocketAddr, to: SocketAddr) -> io::Result<Socket> {
        let (ends, mut socket) = ((to, from), new_socket());
        if self.streams.contains_key(&ends) || from.is_ipv4() != to.is_ipv4() {
            return Err(ErrorKind::AddrInUse.into());
        }
        (socket.connect(self.interface.context(), to, from)).map_err(io::Error::other)?;
        self.streams.insert(ends, (stream, false));
        let handle = Ok(self.sockets.add(socket));
        Ok(Socket { ends, handle })
    }

    fn is_connected(&mut self, socket: &Socket) -> io::Result<bool> {
        match self.established(socket) {
            Ok(socket) if !socket.is_open() => Err(ErrorKind::ConnectionRefused.into()),
            outcome => Ok(outcome.is_ok()),
        }
    }

    fn accept(&mut self, socket: &mut Socket) {
        let mut listener = new_socket();
        // If this fails, the first read finds the socket closed.
        let _ = listener.listen(socket.ends.1);
        self.streams
            .entry(socket.ends)
            .and_modify(|it| it.1 = false);
        if let Err(syn) = std::mem::replace(&mut socket.handle, Ok(self.sockets.add(listener))) {
            self.take(&syn);
        }
    }

    fn read(&mut self, socket: &Socket, into: &mut [u8]) -> io::Result<usize> {
        match self.established(socket)?.recv_slice(into) {
            Ok(0) => Err(ErrorKind::WouldBlock.into()),
            Ok(length) => Ok(length),
            Err(RecvError::Finished) => Ok(0),
            Err(RecvError::InvalidState) => Err(ErrorKind::ConnectionReset.into()),
        }
    }

    fn write(&mut self, socket: &Socket, bytes: &[u8]) -> io::Result<usize> {
        match self.established(socket)?.send_slice(bytes) {
            Ok(0) => Err(ErrorKind::WouldBlock.into()),
            sent => sent.or(Err(ErrorKind::ConnectionReset.into())),
        }
    }

    fn shut_down(&mut self, socket: &Socket) -> io::Result<()> {
        self.established(socket).map(tcp::Socket::close)
    }

    fn close(&mut self, socket: Socket, has_ended: bool) {
        self.streams.remove(&socket.ends);
        match socket.handle {
            Ok(handle) => {
                if !has_ended {
                    self.sockets.get_mut::<tcp::Socket>(handle).abort();
                }
                self.closing.push(handle);
            }
            Err(syn) => self.take(&syn),
        }
    }

    fn send_datagram(&mut self, from: SocketAddr, to: SocketAddr, payload: &[u8]) {
        if let Some(packet) = packets::datagram(from, to, payload) {
            self.tunnel.send(&packet);
        }
    }
}

/// The guest and the service each do their own delaying.
fn new_socket() -> tcp::Socket<'static> {
    let buffer = || SocketBuffer::new(vec![0; BUFFER_BYTES]);
    let mut socket = tcp::Socket::new(buffer(), buffer());
    socket.set_nagle_enabled(false);
    socket.set_ack_delay(None);
    socket
}

/// The tunnel, with at most one packet that has been read from it.
struct Wire<'w>(Option<&'w [u8]>, Outgoing<'w>);
struct Incoming<'w>(&'w [u8]);
struct Outgoing<'w>(&'w Tunnel, &'w mut [u8]);

impl Device for Wire<'_> {
    type RxToken<'t>
        = Incoming<'t>
    where
        Self: 't;
    type TxToken<'t>
        = Outgoing<'t>
    where
        Self: 't;

    fn receive(&mut self, now: Instant) -> Option<(Incoming<'_>, Outgoing<'_>)> {
        Some((Incoming(self.0.take()?), self.transmit(now)?))
    }

    fn transmit(&mut self, _: Instant) -> Option<Outgoing<'_>> {
        Some(Outgoing(self.1.0, self.1.1))
    }

    /// Nothing can damage a packet on its way from the kernel.
    fn capabilities(&self) -> DeviceCapabilities {
        let mut it = DeviceCapabilities::default();
        (it.medium, it.max_transmission_unit, it.checksum.tcp) = (Medium::Ip, MTU, Checksum::Tx);
        it
    }
}

impl RxToken for Incoming<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl TxToken for Outgoing<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, length: usize, write: F) -> R {
        let outcome = write(&mut self.1[..length]);
        self.0.send(&self.1[..length]);
        outcome
    }
}
