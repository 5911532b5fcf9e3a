//! A region with its bell, and messages as values.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bell::Bell;
use crate::end::{End, Fault, State};
use crate::layout::{REGION_BYTES, Side};
use crate::memory::Mapping;

/// A peer that has broken the rules is not looked at for this long.
const REST: Duration = Duration::from_millis(100);
/// A handshake that takes longer may have been overwritten, and is begun again.
const PATIENCE: Duration = Duration::from_secs(3);

/// One side of a link. Its owner looks, receives and sends, and then waits in a [`crate::Sidecore`].
pub struct Link {
    pub(crate) end: End<Mapping>,
    pub(crate) bell: Bell,
    region: Mapping,
    /// When it last offered a session, if there is none.
    offered_at: Option<Instant>,
    fault: Option<(Fault, Instant)>,
    encoded: Vec<u8>,
}

impl Link {
    /// The longest message, with its payload.
    pub const MAX_MESSAGE_BYTES: usize = End::<Mapping>::MAX_MESSAGE_BYTES;

    /// Offers a session. `bell` is any stream to the peer.
    pub fn new(region: Mapping, side: Side, bell: OwnedFd) -> io::Result<Self> {
        let mut link = Self {
            end: End::new(region.clone(), side, crate::nonce()),
            bell: Bell::new(bell)?,
            region,
            offered_at: None,
            fault: None,
            encoded: Vec::new(),
        };
        link.flush();
        Ok(link)
    }

    /// A client's side and a service's, within one process.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (region, (one, other)) = (Mapping::private(REGION_BYTES)?, UnixStream::pair()?);
        let client = Self::new(region.clone(), Side::Client, one.into())?;
        Ok((client, Self::new(region, Side::Service, other.into())?))
    }

    /// The memory, for the board that is in it.
    pub fn region(&self) -> &Mapping {
        &self.region
    }

    /// See [`End::look`].
    pub fn look(&mut self) -> State {
        if self.is_resting() {
            return State::Down;
        }
        let state = self.end.look();
        if state != State::Down {
            self.offered_at = None;
        } else if self.offered_at.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            self.offered_at = None;
            self.end.renew();
        }
        self.flush();
        state
    }

    /// As of the last look.
    pub fn is_up(&self) -> bool {
        self.end.is_up()
    }

    /// Why the last session was cut, if that was within this time.
    pub fn fault_within(&self, time: Duration) -> Option<Fault> {
        let (fault, at) = self.fault?;
        (at.elapsed() < time).then_some(fault)
    }

    /// Ends the session, and offers another.
    pub fn renew(&mut self) {
        self.end.renew();
        self.flush();
    }

    /// Ends the session for a message that makes no sense.
    pub fn cut(&mut self) {
        self.end.cut(Fault::Message);
        self.flush();
    }

    /// See [`End::has_room`].
    pub fn has_room(&mut self, length: usize) -> bool {
        self.end.has_room(length)
    }

    /// Sends a value and the bytes that go with it, if there is room.
    pub fn send(&mut self, message: &impl Serialize, payload: &[u8]) -> bool {
        self.encoded.clear();
        self.encoded = postcard::to_extend(message, std::mem::take(&mut self.encoded))
            .expect("a message is only numbers and bytes");
        self.end.send(&[&self.encoded, payload])
    }

    /// The next value and its payload. One that cannot be read cuts the session.
    pub fn receive<'b, T: DeserializeOwned>(
        &mut self,
        buffer: &'b mut Vec<u8>,
    ) -> Option<(T, &'b [u8])> {
        let message = postcard::take_from_bytes(self.end.receive(buffer)?);
        message.inspect_err(|_| self.cut()).ok()
    }

    /// Rings the bell, if the peer sleeps through what was sent or received. Waiting does so too.
    pub fn flush(&mut self) {
        if let Some(fault) = self.end.take_fault() {
            self.fault = Some((fault, Instant::now()));
        }
        if self.end.must_ring() {
            self.bell.ring();
        }
    }

    pub(crate) fn is_resting(&self) -> bool {
        !self.is_up() && self.fault_within(REST).is_some()
    }
}
