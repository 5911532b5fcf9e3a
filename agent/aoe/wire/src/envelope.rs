//! The clear header of a vendor frame.

use alloc::{vec, vec::Vec};

use crate::{
    Mac,
    frame::{self, Address, Header, command},
    reader::Reader,
};

/// The version of the vendor messages.
pub const VERSION: u8 = 1;
/// The length of an envelope, Ethernet's and AoE's headers included.
pub const BYTES: usize = frame::HEADER_BYTES + 12;
/// Not the broadcast address, to which every stock server would answer with an error.
const ADDRESS: Address = Address {
    shelf: 0xfffe,
    slot: 0xfe,
};

/// What a vendor frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The client's half of the handshake.
    Hello = 1,
    /// The server's half.
    Welcome = 2,
    /// A message, encrypted and authenticated.
    Sealed = 3,
    /// A message, authenticated only.
    Signed = 4,
    /// A hint that the server does not know the session. Anyone can forge it.
    NoSession = 5,
    /// As `Signed`, but addressed to the client's group, which overhears it.
    Shared = 6,
}

impl Kind {
    /// Whether the message has a tag, but is not encrypted.
    pub fn is_clear(self) -> bool {
        matches!(self, Self::Signed | Self::Shared)
    }
}

/// The two ends of a session, as the sender of a frame sees them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub from: Mac,
    pub to: Mac,
    pub from_server: bool,
    /// The client's label for the session. It travels as AoE's tag.
    pub session: u32,
}

impl Route {
    pub fn reversed(self) -> Self {
        Self {
            from: self.to,
            to: self.from,
            from_server: !self.from_server,
            ..self
        }
    }

    /// A whole frame of a kind that has no counter.
    pub fn frame(self, kind: Kind, body: &[u8]) -> Vec<u8> {
        let envelope = Envelope {
            route: self,
            kind,
            body_bytes: body.len(),
            counter: 0,
        };
        let mut frame = vec![0; (BYTES + body.len()).max(frame::MIN_FRAME_BYTES)];
        envelope.write(&mut frame);
        frame[BYTES..][..body.len()].copy_from_slice(body);
        frame
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    pub route: Route,
    pub kind: Kind,
    /// Stated, because Ethernet pads short frames and some cards leave the checksum on.
    pub body_bytes: usize,
    pub counter: u64,
}

impl Envelope {
    /// The envelope of a vendor frame of our version, if the frame holds all of its body.
    pub fn parse(frame: &[u8]) -> Option<Self> {
        let (header, rest) = Header::parse(frame)?;
        let mut reader = Reader(rest);
        let ours = header.command == command::VENDOR && header.address == ADDRESS;
        if !ours || header.error.is_some() || reader.u8()? != VERSION {
            return None;
        }
        let envelope = Self {
            route: Route {
                from: header.source,
                to: header.destination,
                from_server: header.response,
                session: header.tag,
            },
            kind: match reader.u8()? {
                1 => Kind::Hello,
                2 => Kind::Welcome,
                3 => Kind::Sealed,
                4 => Kind::Signed,
                5 => Kind::NoSession,
                6 => Kind::Shared,
                _ => return None,
            },
            body_bytes: reader.u16()?.into(),
            counter: reader.u64()?,
        };
        (envelope.body_bytes <= reader.0.len()).then_some(envelope)
    }

    /// The body of the frame that this envelope was parsed from.
    pub fn body<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        &frame[BYTES..][..self.body_bytes]
    }

    pub fn write(&self, frame: &mut [u8]) {
        let header = Header {
            destination: self.route.to,
            source: self.route.from,
            response: self.route.from_server,
            error: None,
            address: ADDRESS,
            command: command::VENDOR,
            tag: self.route.session,
        };
        let (head, rest) = frame.split_at_mut(frame::HEADER_BYTES);
        head.copy_from_slice(&header.to_bytes());
        rest[0..2].copy_from_slice(&[VERSION, self.kind as u8]);
        rest[2..4].copy_from_slice(&(self.body_bytes as u16).to_be_bytes());
        rest[4..12].copy_from_slice(&self.counter.to_be_bytes());
    }
}
