//! The messages of a session. The client asks, and each answer names the frame that asked.

use alloc::vec::Vec;
use core::ops::Range;

use crate::{Role, channel, frame::ETHERNET_BYTES, reader::Reader};

/// The longest body of a call.
pub const MAX_CALL_BYTES: usize = 256 << 10;
/// The longest object, and the longest answer to a call.
pub const MAX_REPLY_BYTES: usize = 8 << 20;
/// How many calls a session has open at once.
pub const CALL_SLOTS: usize = 4;
/// The most ranges in one want.
pub const MAX_RANGES: usize = 32;
/// The most frames that answer one want.
pub const MAX_WANT_FRAMES: u32 = 128;
/// The smallest MTU that holds every message.
pub const MIN_MTU: usize = 576;

/// The fields before the bytes of a [`Data`].
pub const DATA_BYTES: usize = 30;
const PIECE_BYTES: usize = 19;
const PONG_BYTES: usize = 11;

/// The longest message that an MTU allows.
fn capacity(mtu: usize) -> usize {
    mtu + ETHERNET_BYTES - channel::OVERHEAD
}

/// How much of a reply one frame carries.
pub fn fragment_bytes(mtu: usize) -> u32 {
    (capacity(mtu) - DATA_BYTES) as u32
}

/// How much of a call one frame carries.
pub fn piece_bytes(mtu: usize) -> usize {
    capacity(mtu) - PIECE_BYTES
}

/// What a call asks of the control plane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// Take this inventory, and give orders.
    Orders = 1,
    /// Store this report.
    Report = 2,
}

/// Who is waiting for an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// The guest.
    Demand = 0,
    /// The background copy.
    Background = 1,
}

/// What a want is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Object {
        root: [u8; 32],
        level: u8,
        index: u64,
    },
    Answer {
        slot: u8,
    },
}

/// A request for parts of a reply. The ranges may run past its end, which the client learns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Want {
    pub ticket: u64,
    pub priority: Priority,
    /// The answer may go to the whole group.
    pub shared: bool,
    pub mtu: u16,
    pub subject: Subject,
    pub ranges: Vec<Range<u32>>,
}

/// Part of a call's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece<'a> {
    pub ticket: u64,
    pub slot: u8,
    pub call: Call,
    pub total: u32,
    pub offset: u32,
    pub bytes: &'a [u8],
}

/// Part of a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Data<'a> {
    pub asked: u64,
    pub ticket: u64,
    /// Which object of its level this is, for those who overhear it. Zero for a call.
    pub index: u32,
    pub codec: u8,
    pub total: u32,
    pub offset: u32,
    pub bytes: &'a [u8],
}

/// `asked` is the counter of the frame that a message answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// Asks for a pong that fills `mtu`, or a short one for 0.
    Ping {
        mtu: u16,
    },
    Want(Want),
    Piece(Piece<'a>),
    /// The node has time to copy its image, and asks for its role in the group.
    Join {
        may_lead: bool,
    },
    /// Follows the first answer to everything that was asked before its ping.
    Pong {
        asked: u64,
        server_mtu: u16,
        padding: usize,
    },
    Data(Data<'a>),
    /// The reply is not at hand, and will be sent when it is.
    Wait {
        asked: u64,
    },
    /// The server has the call's body only up to `offset`.
    Lacking {
        asked: u64,
        offset: u32,
    },
    Role {
        asked: u64,
        role: Role,
    },
}

impl<'a> Message<'a> {
    /// A pong whose frame fills `mtu`, or a short one if that is too small.
    pub fn pong(asked: u64, server_mtu: u16, mtu: usize) -> Self {
        let padding = if mtu < MIN_MTU {
            0
        } else {
            capacity(mtu) - PONG_BYTES
        };
        Self::Pong {
            asked,
            server_mtu,
            padding,
        }
    }

    /// The length of the frame that carries this.
    pub fn frame_bytes(&self) -> usize {
        channel::OVERHEAD
            + match self {
                Self::Ping { .. } | Self::Join { .. } => 8,
                Self::Role { .. } => 10,
                Self::Want(want) => {
                    let subject = if let Subject::Object { .. } = want.subject {
                        42
                    } else {
                        2
                    };
                    14 + subject + 8 * want.ranges.len()
                }
                Self::Piece(piece) => PIECE_BYTES + piece.bytes.len(),
                Self::Pong { padding, .. } => PONG_BYTES + padding,
                Self::Data(data) => DATA_BYTES + data.bytes.len(),
                Self::Wait { .. } => 9,
                Self::Lacking { .. } => 13,
            }
    }

    pub fn write(&self, mut body: &mut [u8]) {
        let mut put = |fields: &[&[u8]]| {
            for field in fields {
                let (head, rest) = core::mem::take(&mut body).split_at_mut(field.len());
                head.copy_from_slice(field);
                body = rest;
            }
        };
        match self {
            Self::Ping { mtu } => put(&[&[0x01], &mtu.to_be_bytes()]),
            Self::Want(Want {
                ticket,
                priority,
                shared,
                mtu,
                subject,
                ranges,
            }) => {
                put(&[
                    &[0x02],
                    &ticket.to_be_bytes(),
                    &[*priority as u8, u8::from(*shared)],
                    &mtu.to_be_bytes(),
                ]);
                match subject {
                    Subject::Object { root, level, index } => {
                        put(&[&[1], root, &[*level], &index.to_be_bytes()])
                    }
                    Subject::Answer { slot } => put(&[&[2, *slot]]),
                }
                put(&[&[ranges.len() as u8]]);
                for range in ranges {
                    put(&[&range.start.to_be_bytes(), &range.end.to_be_bytes()]);
                }
            }
            Self::Piece(Piece {
                ticket,
                slot,
                call,
                total,
                offset,
                bytes,
            }) => {
                put(&[&[0x03], &ticket.to_be_bytes(), &[*slot, *call as u8]]);
                put(&[&total.to_be_bytes(), &offset.to_be_bytes(), bytes]);
            }
            Self::Pong {
                asked, server_mtu, ..
            } => put(&[&[0x81], &asked.to_be_bytes(), &server_mtu.to_be_bytes()]),
            Self::Data(Data {
                asked,
                ticket,
                index,
                codec,
                total,
                offset,
                bytes,
            }) => {
                put(&[
                    &[0x82],
                    &asked.to_be_bytes(),
                    &ticket.to_be_bytes(),
                    &index.to_be_bytes(),
                    &[*codec],
                ]);
                put(&[&total.to_be_bytes(), &offset.to_be_bytes(), bytes]);
            }
            Self::Join { may_lead } => put(&[&[0x04, u8::from(*may_lead)]]),
            Self::Role { asked, role } => put(&[&[0x85], &asked.to_be_bytes(), &[*role as u8]]),
            Self::Wait { asked } => put(&[&[0x83], &asked.to_be_bytes()]),
            Self::Lacking { asked, offset } => {
                put(&[&[0x84], &asked.to_be_bytes(), &offset.to_be_bytes()])
            }
        }
        body.fill(0);
    }

    /// A message within every limit. Bytes after the known fields are ignored.
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(body);
        Some(match reader.u8()? {
            0x01 => Self::Ping { mtu: reader.u16()? },
            0x02 => Self::Want(Want::parse(reader)?),
            0x03 => Self::Piece(Piece::parse(reader)?),
            0x04 => Self::Join {
                may_lead: flag(&mut reader)?,
            },
            0x81 => Self::Pong {
                asked: reader.u64()?,
                server_mtu: reader.u16()?,
                padding: reader.0.len(),
            },
            0x82 => Self::Data(Data::parse(reader)?),
            0x83 => Self::Wait {
                asked: reader.u64()?,
            },
            0x84 => Self::Lacking {
                asked: reader.u64()?,
                offset: reader.u32()?,
            },
            0x85 => Self::Role {
                asked: reader.u64()?,
                role: match reader.u8()? {
                    1 => Role::Leader,
                    2 => Role::Follower,
                    _ => Role::Alone,
                },
            },
            _ => return None,
        })
    }
}

impl Want {
    fn parse(mut reader: Reader) -> Option<Self> {
        Some(Self {
            ticket: reader.u64()?,
            priority: match reader.u8()? {
                0 => Priority::Demand,
                1 => Priority::Background,
                _ => return None,
            },
            shared: flag(&mut reader)?,
            mtu: reader.u16().filter(|&mtu| usize::from(mtu) >= MIN_MTU)?,
            subject: match reader.u8()? {
                1 => Subject::Object {
                    root: reader.array()?,
                    level: reader.u8()?,
                    index: reader.u64()?,
                },
                2 => Subject::Answer {
                    slot: slot(&mut reader)?,
                },
                _ => return None,
            },
            ranges: (0..reader
                .u8()
                .filter(|&count| usize::from(count) <= MAX_RANGES)?)
                .map(|_| Some(reader.u32()?..reader.u32()?))
                .collect::<Option<_>>()?,
        })
    }
}

impl<'a> Piece<'a> {
    fn parse(mut reader: Reader<'a>) -> Option<Self> {
        let piece = Self {
            ticket: reader.u64()?,
            slot: slot(&mut reader)?,
            call: match reader.u8()? {
                1 => Call::Orders,
                2 => Call::Report,
                _ => return None,
            },
            total: reader.u32()?,
            offset: reader.u32()?,
            bytes: reader.0,
        };
        fits(piece.offset, piece.bytes, piece.total, MAX_CALL_BYTES).then_some(piece)
    }
}

impl<'a> Data<'a> {
    fn parse(mut reader: Reader<'a>) -> Option<Self> {
        let data = Self {
            asked: reader.u64()?,
            ticket: reader.u64()?,
            index: reader.u32()?,
            codec: reader.u8()?,
            total: reader.u32()?,
            offset: reader.u32()?,
            bytes: reader.0,
        };
        fits(data.offset, data.bytes, data.total, MAX_REPLY_BYTES).then_some(data)
    }

    /// Where the bytes lie in the reply.
    pub fn range(&self) -> Range<u32> {
        self.offset..self.offset + self.bytes.len() as u32
    }
}

fn flag(reader: &mut Reader) -> Option<bool> {
    reader.u8().map(|byte| byte != 0)
}

fn slot(reader: &mut Reader) -> Option<u8> {
    reader.u8().filter(|&slot| usize::from(slot) < CALL_SLOTS)
}

fn fits(offset: u32, bytes: &[u8], total: u32, limit: usize) -> bool {
    total as usize <= limit && u64::from(offset) + bytes.len() as u64 <= total.into()
}

/// The fragments that answer a want for `ranges` of a reply of `total` bytes, in order.
pub fn fragments(
    ranges: &[Range<u32>],
    total: u32,
    fragment: u32,
) -> impl Iterator<Item = Range<u32>> {
    ranges
        .iter()
        .flat_map(move |range| {
            let end = range.end.min(total);
            (range.start..end)
                .step_by(fragment as usize)
                .map(move |start| start..end.min(start.saturating_add(fragment)))
        })
        .take(MAX_WANT_FRAMES as usize)
}
