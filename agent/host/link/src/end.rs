//! One side's half of a region: the handshake, the two rings, and who is to wake whom.
//!
//! It makes no system call and reads no clock, so the model checker runs this very code.

use crate::layout::{FORMAT, RING_BYTES, Side, Word};
use crate::memory::Memory;

/// A message is its length in 32 bits, and its bytes. Both may wrap around the ring's end.
const LENGTH_BYTES: usize = 4;
/// In [`Word::Sleep`]: the sleeper waits for room too, and not only for messages.
const WANTS_ROOM: u64 = 1;

/// What a look at the peer has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// There is no session.
    Down,
    /// A session begins. Whatever was on its way in the last one is lost.
    Fresh,
    /// The session goes on.
    Up,
}

/// Why a side ended a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each says what it is")]
pub enum Fault {
    #[error("it speaks another version of the link, or has overwritten its region")]
    Format,
    #[error("its ring's counters make no sense")]
    Counters,
    #[error("it sent a malformed message")]
    Message,
}

/// A copy of the peer's head.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Head {
    nonce: u64,
    echo: u64,
    written: u64,
    taken: u64,
}

/// A session exists while each side echoes the other's nonce.
pub struct End<M, const RING: usize = RING_BYTES> {
    memory: M,
    side: Side,
    own: Head,
    /// As of the last look. Nothing else is believed, and this only once it is checked.
    peer: Head,
    is_up: bool,
    /// A message has not fitted since the last look.
    wants_room: bool,
    sleeps: u64,
    /// What the peer has not been told of: anything at all, and room.
    untold: (bool, bool),
    /// The peer's sleep that the bell was last rung for.
    rung: u64,
    fault: Option<Fault>,
}

impl<M: Memory, const RING: usize> End<M, RING> {
    /// The longest message. Two fit in a ring, so that one can be written while one is read.
    pub const MAX_MESSAGE_BYTES: usize = RING / 2 - LENGTH_BYTES;

    /// Ends whatever session this side had before. The nonce must be new to the region.
    pub fn new(memory: M, side: Side, nonce: u64) -> Self {
        let mut end = Self {
            memory,
            side,
            own: Head {
                nonce,
                ..Head::default()
            },
            peer: Head::default(),
            is_up: false,
            wants_room: false,
            sleeps: nonce,
            untold: (false, false),
            rung: 0,
            fault: None,
        };
        end.renew();
        end
    }

    /// Ends the session, and offers another.
    pub fn renew(&mut self) {
        self.set(Word::Nonce, 0);
        self.own.nonce = self.own.nonce.wrapping_add(1).max(1);
        self.begin();
    }

    /// Ends the session for something that the peer did.
    pub fn cut(&mut self, fault: Fault) {
        self.fault = Some(fault);
        self.renew();
    }

    /// Why a session was cut since this was last asked.
    pub fn take_fault(&mut self) -> Option<Fault> {
        self.fault.take()
    }

    /// As of the last look.
    pub fn is_up(&self) -> bool {
        self.is_up
    }

    /// Takes in what the peer has done. Sending and receiving go by the last look.
    pub fn look(&mut self) -> State {
        (self.peer, self.wants_room) = (self.glance(), false);
        let peer = self.peer;
        if peer.nonce != self.own.echo {
            self.own.echo = peer.nonce;
            self.begin();
        }
        let is_echoed = peer.nonce != 0 && peer.echo == self.own.nonce;
        if !is_echoed && !self.is_up {
            return State::Down;
        }
        let holds = |written: u64, taken| written.wrapping_sub(taken) <= RING as u64;
        if !is_echoed || self.get(Word::Format) != FORMAT {
            self.cut(Fault::Format);
        } else if !holds(peer.written, self.own.taken) || !holds(self.own.written, peer.taken) {
            self.cut(Fault::Counters);
        } else if std::mem::replace(&mut self.is_up, true) {
            return State::Up;
        } else {
            return State::Fresh;
        }
        State::Down
    }

    /// Whether another look would find something that this side waits for.
    pub fn has_news(&self) -> bool {
        let (now, then) = (self.glance(), self.peer);
        (now.nonce, now.echo, now.written) != (then.nonce, then.echo, then.written)
            || (self.wants_room && now.taken != then.taken)
    }

    /// Whether a message of this length can be sent. If not, room is news.
    pub fn has_room(&mut self, length: usize) -> bool {
        assert!(length <= Self::MAX_MESSAGE_BYTES);
        let unread = self.own.written.wrapping_sub(self.peer.taken);
        let fits = self.is_up && (LENGTH_BYTES + length) as u64 <= RING as u64 - unread;
        self.wants_room |= !fits;
        fits
    }

    /// Sends the parts as one message, if there is room.
    pub fn send(&mut self, parts: &[&[u8]]) -> bool {
        let length = parts.iter().map(|part| part.len()).sum();
        if !self.has_room(length) {
            return false;
        }
        for part in [&(length as u32).to_le_bytes()[..]].iter().chain(parts) {
            let (at, before_end) = Self::place(self.own.written, part.len());
            let (first, second) = part.split_at(before_end);
            self.memory.write(self.side.ring() + at, first);
            self.memory.write(self.side.ring(), second);
            self.own.written += part.len() as u64;
        }
        self.set(Word::Written, self.own.written);
        self.untold.0 = true;
        true
    }

    /// Copies the next message into a buffer, which grows as it must.
    pub fn receive<'b>(&mut self, buffer: &'b mut Vec<u8>) -> Option<&'b [u8]> {
        let unread = self.peer.written.wrapping_sub(self.own.taken) as usize;
        if !self.is_up || unread == 0 {
            return None;
        }
        let mut length = [0; LENGTH_BYTES];
        self.take(&mut length);
        let length = u32::from_le_bytes(length) as usize;
        if length > Self::MAX_MESSAGE_BYTES || LENGTH_BYTES + length > unread {
            self.cut(Fault::Message);
            return None;
        }
        buffer.resize(buffer.len().max(length), 0);
        self.take(&mut buffer[..length]);
        self.set(Word::Taken, self.own.taken);
        self.untold.1 = true;
        Some(&buffer[..length])
    }

    /// Whether the peer sleeps through something that it waits for. It is true once for each sleep.
    ///
    /// Its fence pairs with that of [`Self::doze`]: either the sleeper sees the news, or this sees the sleep.
    pub fn must_ring(&mut self) -> bool {
        let (has_news, has_room) = std::mem::take(&mut self.untold);
        if !has_news && !has_room {
            return false;
        }
        self.memory.fence();
        let sleep = self.get(Word::Sleep);
        let is_waited_for = sleep != 0 && (has_news || sleep & WANTS_ROOM != 0);
        is_waited_for && std::mem::replace(&mut self.rung, sleep) != sleep
    }

    /// Asks for the bell. Returns whether it is safe to sleep until that rings.
    pub fn doze(&mut self) -> bool {
        self.sleeps = self.sleeps.wrapping_add(1);
        let wants_room = if self.wants_room { WANTS_ROOM } else { 0 };
        self.set(Word::Sleep, self.sleeps << 2 | 2 | wants_room);
        self.memory.fence();
        !self.has_news()
    }

    /// Spares the peer the bell.
    pub fn wake(&mut self) {
        self.set(Word::Sleep, 0);
    }

    /// The counters are at 0 before the peer can see the nonce or the echo that makes a session.
    fn begin(&mut self) {
        (self.own.written, self.own.taken, self.is_up) = (0, 0, false);
        self.set(Word::Written, 0);
        self.set(Word::Taken, 0);
        self.set(Word::Format, FORMAT);
        self.set(Word::Echo, self.own.echo);
        self.set(Word::Nonce, self.own.nonce);
        (self.untold.0, self.rung) = (true, 0);
    }

    /// A peer that began again meanwhile shows as absent, and not as broken.
    fn glance(&self) -> Head {
        let head = Head {
            nonce: self.get(Word::Nonce),
            echo: self.get(Word::Echo),
            written: self.get(Word::Written),
            taken: self.get(Word::Taken),
        };
        match self.get(Word::Nonce) == head.nonce {
            true => head,
            false => Head::default(),
        }
    }

    fn take(&mut self, into: &mut [u8]) {
        let (at, before_end) = Self::place(self.own.taken, into.len());
        self.own.taken += into.len() as u64;
        let (first, second) = into.split_at_mut(before_end);
        self.memory.read(self.side.other().ring() + at, first);
        self.memory.read(self.side.other().ring(), second);
    }

    /// Where in a ring some bytes begin, and how many of them come before its end.
    fn place(count: u64, length: usize) -> (usize, usize) {
        let at = (count % RING as u64) as usize;
        (at, length.min(RING - at))
    }

    fn get(&self, word: Word) -> u64 {
        self.memory.load(self.side.other().word(word))
    }

    fn set(&self, word: Word, value: u64) {
        self.memory.store(self.side.word(word), value);
    }
}
