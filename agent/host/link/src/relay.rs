//! Carries TCP connections and UDP datagrams between a link and a network stack. Both sides run it.
//!
//! Each stream has its own credit, so one whose reader is slow holds up no other.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{self, ErrorKind::WouldBlock};
use std::net::SocketAddr;

use crate::wire::sockets::{MAX_STREAMS, Message, Stream, WINDOW_BYTES};
use crate::{Link, Side};

const PIECE_BYTES: usize = 64 << 10;
/// More than any message takes without its payload.
const HEAD_BYTES: usize = 64;
/// What one turn receives, and how many streams it moves.
const TURN: usize = 32;
/// While a peer's streams hold more than this, no more of its messages are read.
const MAX_HELD_BYTES: usize = 16 << 20;

/// Sockets that never block.
pub trait Stack {
    /// One end of a TCP connection.
    type Socket;

    /// Begins to connect, for the peer.
    fn connect(
        &mut self,
        stream: Stream,
        from: SocketAddr,
        to: SocketAddr,
    ) -> io::Result<Self::Socket>;
    /// Whether that has succeeded yet.
    fn is_connected(&mut self, socket: &Self::Socket) -> io::Result<bool>;
    /// The peer has connected for a socket that was given to [`Relay::offer`].
    fn accept(&mut self, _socket: &mut Self::Socket) {}
    /// As [`io::Read`].
    fn read(&mut self, socket: &Self::Socket, into: &mut [u8]) -> io::Result<usize>;
    /// As [`io::Write`].
    fn write(&mut self, socket: &Self::Socket, bytes: &[u8]) -> io::Result<usize>;
    /// Nothing more will be written.
    fn shut_down(&mut self, socket: &Self::Socket) -> io::Result<()>;
    /// Unless it has ended in both directions, the other end must get a reset.
    fn close(&mut self, socket: Self::Socket, has_ended: bool);
    /// It may be dropped.
    fn send_datagram(&mut self, from: SocketAddr, to: SocketAddr, payload: &[u8]);
}

#[derive(PartialEq)]
enum Phase {
    /// The peer is connecting.
    Offered,
    /// This side is.
    Connecting,
    Open,
}

struct Flow<S> {
    socket: S,
    phase: Phase,
    /// What this side may still send.
    credit: usize,
    /// What the socket has yet to take.
    held: VecDeque<u8>,
    /// What it has taken, and the peer has got no credit for.
    owed: usize,
    has_peer_ended: bool,
    is_shut_down: bool,
    has_socket_ended: bool,
}

/// One link's streams.
pub struct Relay<S> {
    flows: HashMap<Stream, Flow<S>>,
    /// The streams that may be able to move.
    stirred: BTreeSet<Stream>,
    /// Messages that wait for room. No data passes them.
    outbox: VecDeque<Message>,
    next: Stream,
    /// Where the next turn begins, so that streams take turns.
    cursor: Stream,
    held_bytes: usize,
    buffer: Vec<u8>,
    /// How many messages the peer has sent.
    pub received: u64,
}

impl<S> Relay<S> {
    /// With no streams.
    pub fn new(side: Side) -> Self {
        Self {
            flows: HashMap::new(),
            stirred: BTreeSet::new(),
            outbox: VecDeque::new(),
            next: side as Stream,
            cursor: 0,
            held_bytes: 0,
            buffer: vec![0; PIECE_BYTES],
            received: 0,
        }
    }

    /// The number that the next offer gets.
    pub fn next_stream(&mut self) -> Stream {
        while self.flows.contains_key(&self.next) {
            self.next = self.next.wrapping_add(2);
        }
        self.next
    }

    /// Asks the peer to connect for a socket, which is given back if there are too many.
    pub fn offer(&mut self, socket: S, from: SocketAddr, to: SocketAddr) -> Result<Stream, S> {
        if self.flows.len() >= MAX_STREAMS || self.outbox.len() >= MAX_STREAMS {
            return Err(socket);
        }
        let stream = self.next_stream();
        self.next = stream.wrapping_add(2);
        self.flows.insert(stream, Flow::new(socket, Phase::Offered));
        self.outbox.push_back(Message::Connect { stream, from, to });
        Ok(stream)
    }

    /// Something has happened to a stream's socket.
    pub fn stir(&mut self, stream: Stream) {
        self.stirred.insert(stream);
    }

    /// Resets every stream, because the session has ended.
    pub fn clear(&mut self, stack: &mut impl Stack<Socket = S>) {
        (self.flows.drain()).for_each(|(_, flow)| stack.close(flow.socket, false));
        self.stirred.clear();
        self.outbox.clear();
        self.held_bytes = 0;
    }

    /// Does a bounded amount of work. Returns whether there may be more.
    pub fn turn(&mut self, link: &mut Link, stack: &mut impl Stack<Socket = S>) -> bool {
        let (mut buffer, mut received, mut moved) = (std::mem::take(&mut self.buffer), 0, 0);
        while received < TURN
            && self.is_listening()
            && let Some((message, payload)) = link.receive(&mut buffer)
        {
            received += 1;
            if !self.obey(message, payload, stack) {
                link.cut();
            }
        }
        let was_listening = self.is_listening();
        while self.flush(link)
            && moved < TURN
            && link.has_room(HEAD_BYTES + PIECE_BYTES)
            && let Some(stream) = self.next_stirred()
        {
            moved += 1;
            self.advance(stream, link, stack, &mut buffer[..PIECE_BYTES]);
        }
        (self.buffer, self.received) = (buffer, self.received + received as u64);
        received == TURN || moved == TURN || was_listening != self.is_listening()
    }

    fn is_listening(&self) -> bool {
        self.held_bytes < MAX_HELD_BYTES && self.outbox.len() < 4 * MAX_STREAMS
    }

    fn flush(&mut self, link: &mut Link) -> bool {
        while self.outbox.front().is_some_and(|it| link.send(it, &[])) {
            self.outbox.pop_front();
        }
        self.outbox.is_empty()
    }

    fn next_stirred(&mut self) -> Option<Stream> {
        let stream = *(self.stirred.range(self.cursor..).next()).or(self.stirred.first())?;
        self.cursor = stream.wrapping_add(1);
        self.stirred.take(&stream)
    }

    /// Returns whether the message keeps to the rules.
    fn obey(
        &mut self,
        message: Message,
        payload: &[u8],
        stack: &mut impl Stack<Socket = S>,
    ) -> bool {
        let stream = match message {
            Message::Datagram { from, to } => {
                stack.send_datagram(from, to, payload);
                return true;
            }
            Message::Connect { stream, from, to } => {
                if stream % 2 == self.next % 2 || self.flows.contains_key(&stream) {
                    return false;
                }
                let has_room = self.flows.len() < MAX_STREAMS;
                match has_room.then(|| stack.connect(stream, from, to)) {
                    Some(Ok(it)) => {
                        drop(self.flows.insert(stream, Flow::new(it, Phase::Connecting)))
                    }
                    _ => self.outbox.push_back(Message::Reset(stream)),
                }
                return true;
            }
            Message::Reset(stream) => {
                self.remove(stream, stack, false);
                return true;
            }
            Message::Connected(it) | Message::Data(it) | Message::End(it) => it,
            Message::Credit(stream, _) => stream,
        };
        // This side's reset may be on its way.
        let Some(flow) = self.flows.get_mut(&stream) else {
            return true;
        };
        self.stirred.insert(stream);
        match (message, &flow.phase) {
            (Message::Connected(_), Phase::Offered) => {
                flow.phase = Phase::Open;
                stack.accept(&mut flow.socket);
            }
            (Message::Data(_), Phase::Open) if !flow.has_peer_ended => {
                flow.held.extend(payload);
                self.held_bytes += payload.len();
            }
            (Message::Credit(_, bytes), Phase::Open) => flow.credit += bytes as usize,
            (Message::End(_), Phase::Open) => flow.has_peer_ended = true,
            _ => return false,
        }
        flow.credit <= WINDOW_BYTES && flow.held.len() + flow.owed <= WINDOW_BYTES
    }

    fn advance(
        &mut self,
        stream: Stream,
        link: &mut Link,
        stack: &mut impl Stack<Socket = S>,
        piece: &mut [u8],
    ) {
        match self.try_to_advance(stream, link, stack, piece) {
            Ok(false) => {}
            Ok(true) => self.remove(stream, stack, true),
            Err(_) => {
                self.remove(stream, stack, false);
                self.outbox.push_back(Message::Reset(stream));
            }
        }
    }

    /// Returns whether it has ended in both directions. The link has room for a piece.
    fn try_to_advance(
        &mut self,
        stream: Stream,
        link: &mut Link,
        stack: &mut impl Stack<Socket = S>,
        piece: &mut [u8],
    ) -> io::Result<bool> {
        let Some(flow) = self.flows.get_mut(&stream) else {
            return Ok(false);
        };
        if flow.phase == Phase::Connecting && stack.is_connected(&flow.socket)? {
            flow.phase = Phase::Open;
            self.outbox.push_back(Message::Connected(stream));
            self.stirred.insert(stream);
            return Ok(false);
        } else if flow.phase != Phase::Open {
            return Ok(false);
        }
        if !flow.has_socket_ended && flow.credit > 0 {
            let most = flow.credit.min(piece.len());
            match unless_blocked(stack.read(&flow.socket, &mut piece[..most]))? {
                None => {}
                Some(0) => {
                    flow.has_socket_ended = true;
                    self.outbox.push_back(Message::End(stream));
                }
                Some(length) => {
                    link.send(&Message::Data(stream), &piece[..length]);
                    flow.credit -= length;
                    self.stirred.insert(stream);
                }
            }
        }
        while !flow.held.is_empty()
            && let Some(length) =
                unless_blocked(stack.write(&flow.socket, flow.held.as_slices().0))?
        {
            flow.held.drain(..length);
            flow.owed += length;
            self.held_bytes -= length;
        }
        if flow.owed >= WINDOW_BYTES / 4 {
            let bytes = std::mem::take(&mut flow.owed) as u32;
            self.outbox.push_back(Message::Credit(stream, bytes));
        }
        if flow.held.is_empty() {
            flow.held = VecDeque::new();
            if flow.has_peer_ended && !flow.is_shut_down {
                flow.is_shut_down = unless_blocked(stack.shut_down(&flow.socket))?.is_some();
            }
        }
        Ok(flow.is_shut_down && flow.has_socket_ended)
    }

    fn remove(&mut self, stream: Stream, stack: &mut impl Stack<Socket = S>, has_ended: bool) {
        if let Some(flow) = self.flows.remove(&stream) {
            self.held_bytes -= flow.held.len();
            self.stirred.remove(&stream);
            stack.close(flow.socket, has_ended);
        }
    }
}

impl<S> Flow<S> {
    fn new(socket: S, phase: Phase) -> Self {
        Self {
            socket,
            phase,
            credit: WINDOW_BYTES,
            held: VecDeque::new(),
            owed: 0,
            has_peer_ended: false,
            is_shut_down: false,
            has_socket_ended: false,
        }
    }
}

fn unless_blocked<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == WouldBlock => Ok(None),
        outcome => outcome.map(Some),
    }
}
