//! The VMM's half of a session.
//!
//! The client pulls: the server sends only the frames that a want has asked for. So the window,
//! the priorities and the repair of losses are all decided here.

mod connection;
mod flight;
mod membership;
mod mtu;
mod overheard;
mod ranges;
mod receiving;
mod round_trip;
mod sending;
mod tickets;
mod transfer;
mod window;

use alloc::vec::Vec;
use core::time::Duration;

use self::{
    connection::Connection, flight::Flight, membership::Membership, mtu::MtuSearch,
    overheard::Overheard, round_trip::RoundTrip, tickets::Tickets, window::Window,
};
use crate::{Call, Link, MAX_CALL_BYTES, Priority, Role, handshake::Credentials, message::Subject};

/// How long frames go unanswered before the server counts as silent.
const SILENCE: Duration = Duration::from_secs(5);

/// Names a request until its reply is taken. Later tickets compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// An object, or the control plane's answer to a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// How an object is compressed. Zero for a call.
    pub codec: u8,
    /// The bytes, as they travelled.
    pub body: Vec<u8>,
}

/// A client of one export. Its requests never fail: they wait, across any loss and any restart of
/// the server.
pub struct Client {
    connection: Connection,
    tickets: Tickets,
    flight: Flight,
    window: Window,
    search: MtuSearch,
    round_trip: RoundTrip,
    membership: Membership,
    overheard: Overheard,
    /// What the link was last told.
    accepts_multicast: bool,
    /// When the ring was last seen empty. What is in it now arrived later.
    drained: Duration,
    /// When the server was last heard or pinged.
    contact: Duration,
    /// Until then, a poll that receives nothing has nothing to do.
    idle_until: Duration,
    retransmissions: u64,
    refused_frames: u64,
}

impl Client {
    /// `server_key` and `token` are the boot arguments. `seed` is secret, and new at each boot.
    pub fn new(server_key: [u8; 32], token: [u8; 32], seed: [u8; 32]) -> Self {
        Self {
            connection: Connection::new(Credentials {
                server_key,
                token,
                seed,
            }),
            tickets: Tickets::default(),
            flight: Flight::default(),
            window: Window::new(),
            search: MtuSearch::default(),
            round_trip: RoundTrip::default(),
            membership: Membership::default(),
            overheard: Overheard::default(),
            accepts_multicast: false,
            drained: Duration::ZERO,
            contact: Duration::ZERO,
            idle_until: Duration::ZERO,
            retransmissions: 0,
            refused_frames: 0,
        }
    }

    /// Receives about one chunk's worth of frames at most, and sends what is due. True if a frame
    /// moved, and then there may be more to do. `now` is monotonic.
    pub fn poll(&mut self, link: &mut impl Link, now: Duration) -> bool {
        let (received, drained) = self.receive(link, now);
        if self.accepts_multicast != self.membership.address(now).is_some() {
            self.accepts_multicast ^= true;
            link.accept_multicast(self.accepts_multicast);
            self.overheard.clear();
        }
        if !received && now < self.idle_until {
            return false;
        }
        self.window.fit_ring(link.receive_slots());
        self.window.is_leading = self.role(now) == Role::Leader;
        self.search.fit_port(link.mtu());
        self.end_wants(now, drained);
        self.send(link, now, drained) | received
    }

    /// The same address has a new driver: frames in the old ring are gone, and the MTU may differ.
    pub fn link_changed(&mut self) {
        self.accepts_multicast = false;
        self.start_afresh();
    }

    /// Whether a server has accepted this client. It stays true while the server is away.
    pub fn is_connected(&self) -> bool {
        self.connection.is_connected()
    }

    /// Whether the client has been sending for five seconds with no answer. It sends at least once
    /// a second while it is polled.
    pub fn is_server_silent(&self, now: Duration) -> bool {
        self.connection.unanswered_for(now) >= SILENCE
    }

    /// The largest payload that is known to come through from the server.
    pub fn mtu(&self) -> usize {
        self.search.mtu()
    }

    /// How often something was asked for again because frames were lost.
    pub fn retransmissions(&self) -> u64 {
        self.retransmissions
    }

    /// How many AoE frames to this address were dropped as forged, replayed or malformed.
    pub fn refused_frames(&self) -> u64 {
        self.refused_frames
    }

    /// How many tickets have no reply yet.
    pub fn in_flight(&self) -> usize {
        self.tickets.unanswered()
    }

    /// Sends a document to the control plane, until that has answered. Four calls are open at
    /// once, in no fixed order, and others wait their turn.
    ///
    /// # Panics
    /// If the body is longer than [`MAX_CALL_BYTES`].
    pub fn call(&mut self, call: Call, body: Vec<u8>) -> Ticket {
        assert!(
            body.len() <= MAX_CALL_BYTES,
            "a call of {} bytes is too long",
            body.len()
        );
        self.idle_until = Duration::ZERO;
        self.tickets.call(call, body)
    }

    /// Asks for an object. The caller checks its hash.
    pub fn fetch(&mut self, root: [u8; 32], level: u8, index: u64, priority: Priority) -> Ticket {
        self.idle_until = Duration::ZERO;
        self.tickets
            .fetch(Subject::Object { root, level, index }, priority)
    }

    /// Says that the node has time to copy the image along with others. It holds for a moment only.
    pub fn join(&mut self, root: &[u8; 32], may_lead: bool, now: Duration) {
        if self.membership.renew(root, may_lead, now) {
            self.idle_until = Duration::ZERO;
        }
    }

    /// The node's part in the multicast.
    pub fn role(&self, now: Duration) -> Role {
        self.membership.role(now)
    }

    /// Whether a follower should still leave its background copy to what it overhears.
    pub fn is_patient(&self, now: Duration) -> bool {
        self.membership.is_patient(now)
    }

    /// A chunk that was overheard, whole or nearly. It is the next until it is adopted or ignored.
    pub fn next_overheard(&mut self) -> Option<u64> {
        self.overheard.next()
    }

    /// As a [`Self::fetch`] in the background, which asks only for what was not overheard.
    pub fn adopt(&mut self, root: [u8; 32], index: u64, now: Duration) -> Ticket {
        let Some(chunk) = self.overheard.take(index) else {
            return self.fetch(root, 0, index, Priority::Background);
        };
        self.idle_until = Duration::ZERO;
        self.membership.overheard_chunk(now);
        let level = 0;
        (self.tickets).adopt(Subject::Object { root, level, index }, chunk)
    }

    /// Forgets a chunk that was overheard.
    pub fn ignore(&mut self, index: u64) {
        self.overheard.take(index);
    }

    /// Makes a background fetch a demand.
    pub fn promote(&mut self, ticket: Ticket) {
        let before = self.tickets.update(ticket.0, |transfer| {
            core::mem::replace(&mut transfer.priority, Priority::Demand)
        });
        if before == Some(Priority::Background) {
            self.idle_until = Duration::ZERO;
            // Asking again tells the server to hurry the store.
            self.tickets.reopen(self.flight.take_parked(ticket.0));
        }
    }

    /// Forgets a request, and its reply if that has not been taken. A call may still be delivered.
    pub fn cancel(&mut self, ticket: Ticket) {
        self.idle_until = Duration::ZERO;
        self.tickets.cancel(ticket);
    }

    /// The next reply, in the order in which they became whole.
    pub fn next_reply(&mut self) -> Option<(Ticket, Reply)> {
        self.tickets.next_reply()
    }

    /// Forgets what is on the wire and what was learnt of the path. The tickets stay.
    fn start_afresh(&mut self) {
        self.tickets.reopen(self.flight.abandon());
        self.window = Window::new();
        self.search.restart();
        self.idle_until = Duration::ZERO;
    }
}
