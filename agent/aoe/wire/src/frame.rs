//! The header of every AoE frame (AoE r11, section 2).

use crate::{Mac, reader::Reader};

/// AoE's Ethernet type.
pub const ETHER_TYPE: u16 = 0x88a2;
/// The address of every port on the segment.
pub const BROADCAST: Mac = [0xff; 6];
/// The part of a frame that an MTU does not count.
pub const ETHERNET_BYTES: usize = 14;
/// Ethernet's header and AoE's together.
pub const HEADER_BYTES: usize = 24;
/// Ethernet's shortest frame. Shorter ones are padded.
pub const MIN_FRAME_BYTES: usize = 60;

const VERSION: u8 = 1;
const RESPONSE: u8 = 0x08;
const ERROR: u8 = 0x04;

/// The commands of a header.
pub mod command {
    /// Issue an ATA command.
    pub const ATA: u8 = 0;
    /// Query config information.
    pub const CONFIG: u8 = 1;
    /// Read or edit the MAC mask list.
    pub const MAC_MASK: u8 = 2;
    /// Reserve or release a target.
    pub const RESERVE: u8 = 3;
    /// Falsework's messages: the first of the codes that AoE leaves to vendors.
    pub const VENDOR: u8 = 0xf0;
}

/// A target's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    /// The major number.
    pub shelf: u16,
    /// The minor number.
    pub slot: u8,
}

impl Address {
    /// Every target.
    pub const ANY: Self = Self {
        shelf: 0xffff,
        slot: 0xff,
    };

    /// Whether a request to this address is meant for `target`.
    pub fn includes(self, target: Self) -> bool {
        [Self::ANY.shelf, target.shelf].contains(&self.shelf)
            && [Self::ANY.slot, target.slot].contains(&self.slot)
    }
}

/// Ethernet's header and AoE's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// Who the frame is for.
    pub destination: Mac,
    /// Who says that it sent the frame.
    pub source: Mac,
    /// Whether a server sent it.
    pub response: bool,
    /// Why the request failed.
    pub error: Option<u8>,
    /// The target.
    pub address: Address,
    /// One of [`command`].
    pub command: u8,
    /// The client's label, which a response repeats.
    pub tag: u32,
}

impl Header {
    /// Splits a frame into its header and the rest, if it is a frame of AoE version 1.
    pub fn parse(frame: &[u8]) -> Option<(Self, &[u8])> {
        let mut reader = Reader(frame);
        let (destination, source) = (reader.array()?, reader.array()?);
        let (ether_type, flags, error) = (reader.u16()?, reader.u8()?, reader.u8()?);
        let header = Self {
            destination,
            source,
            response: flags & RESPONSE != 0,
            error: (flags & ERROR != 0).then_some(error),
            address: Address {
                shelf: reader.u16()?,
                slot: reader.u8()?,
            },
            command: reader.u8()?,
            tag: reader.u32()?,
        };
        (ether_type == ETHER_TYPE && flags >> 4 == VERSION).then_some((header, reader.0))
    }

    /// False if the source is a group's address, which must get no answer.
    pub fn has_one_sender(&self) -> bool {
        self.source[0] & 1 == 0
    }

    /// The first bytes of a frame.
    pub fn to_bytes(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[0..6].copy_from_slice(&self.destination);
        bytes[6..12].copy_from_slice(&self.source);
        bytes[12..14].copy_from_slice(&ETHER_TYPE.to_be_bytes());
        bytes[14] = (VERSION << 4)
            | if self.response { RESPONSE } else { 0 }
            | if self.error.is_some() { ERROR } else { 0 };
        bytes[15] = self.error.unwrap_or(0);
        bytes[16..18].copy_from_slice(&self.address.shelf.to_be_bytes());
        bytes[18] = self.address.slot;
        bytes[19] = self.command;
        bytes[20..24].copy_from_slice(&self.tag.to_be_bytes());
        bytes
    }
}
