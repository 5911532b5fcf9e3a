//! Frames on their way out. Their own bytes lie in a buffer that is allocated once and never
//! cleared. What they borrow stays where it is, until the kernel gathers it.

use std::{ops::Range, sync::Arc};

use falsework_aoe_wire::server::Outbox;
use libc::iovec;

use super::Mapping;

/// The kernel takes a `virtio_net_hdr` before each frame (packet(7), PACKET_VNET_HDR).
const PREFIX_BYTES: usize = 10;
const PAGE_BYTES: usize = 4096;
const MAX_HEAD_BYTES: usize = 1024;

/// Frames to be sent, in order.
#[derive(Default)]
pub struct Outgoing {
    buffer: Vec<u8>,
    frames: Vec<Frame>,
    borrowed_bytes: usize,
}

struct Frame {
    /// Its own bytes in the buffer, from its prefix on.
    own: Range<usize>,
    loan: Option<Loan>,
}

struct Loan {
    owner: Owner,
    part: Range<usize>,
    /// So many of the frame's own bytes follow it.
    tail_bytes: usize,
}

enum Owner {
    Object(Arc<[u8]>),
    File(Arc<Mapping>),
}

impl Outgoing {
    /// About the bytes of all frames.
    pub fn bytes(&self) -> usize {
        self.own_bytes() + self.borrowed_bytes
    }

    /// How many frames there are.
    pub fn count(&self) -> usize {
        self.frames.len()
    }

    /// The frames from the one numbered `first` on, without what they borrow.
    pub fn since(&mut self, first: usize) -> impl Iterator<Item = &mut [u8]> {
        let frames = &self.frames[first..];
        let mut rest = &mut self.buffer[frames.first().map_or(0, |frame| frame.own.start)..];
        (frames.iter()).filter_map(move |frame| {
            rest.split_off_mut(..frame.own.len())?
                .get_mut(PREFIX_BYTES..)
        })
    }

    /// Forgets the frames from the one numbered `first` on.
    pub fn retract(&mut self, first: usize) {
        let loans = self.frames.drain(first..).filter_map(|frame| frame.loan);
        self.borrowed_bytes -= loans.map(|loan| loan.part.len()).sum::<usize>();
    }

    /// A frame that ends in part of a file.
    pub(crate) fn gather_file(&mut self, head: &[u8], file: &Arc<Mapping>, part: Range<usize>) {
        self.borrow(head, Owner::File(file.clone()), part, &[]);
    }

    /// Each frame as the kernel takes it: its head, its loan and its tail. The last two may be empty.
    pub(super) fn vectors(&self) -> impl Iterator<Item = [iovec; 3]> {
        self.frames.iter().map(|frame| {
            let own = &self.buffer[frame.own.clone()];
            let Some(loan) = &frame.loan else {
                return [own, &[], &[]].map(vector);
            };
            let (head, tail) = own.split_at(own.len() - loan.tail_bytes);
            let middle = match &loan.owner {
                Owner::Object(object) => vector(&object[loan.part.clone()]),
                Owner::File(file) => iovec {
                    iov_base: file.address(&loan.part),
                    iov_len: loan.part.len(),
                },
            };
            [vector(head), middle, vector(tail)]
        })
    }

    fn borrow(&mut self, head: &[u8], owner: Owner, part: Range<usize>, tail: &[u8]) {
        let loan = Loan {
            owner,
            part,
            tail_bytes: tail.len(),
        };
        let own = self.push(head.len() + tail.len(), Some(loan));
        own[..head.len()].copy_from_slice(head);
        own[head.len()..].copy_from_slice(tail);
    }

    /// Adds a frame, and returns the room for its own bytes.
    fn push(&mut self, own_bytes: usize, loan: Option<Loan>) -> &mut [u8] {
        let borrowed_bytes = loan.as_ref().map_or(0, |loan| loan.part.len());
        let start = self.own_bytes();
        let own = start..start + PREFIX_BYTES + own_bytes;
        if self.buffer.len() < own.end {
            self.buffer.resize(own.end, 0);
        }
        let (before, room) = self.buffer[own.clone()].split_at_mut(PREFIX_BYTES);
        before.copy_from_slice(&prefix(own_bytes + borrowed_bytes));
        self.borrowed_bytes += borrowed_bytes;
        self.frames.push(Frame { own, loan });
        room
    }

    fn own_bytes(&self) -> usize {
        self.frames.last().map_or(0, |frame| frame.own.end)
    }
}

impl Outbox for Outgoing {
    fn frame(&mut self, length: usize) -> &mut [u8] {
        self.push(length, None)
    }

    fn gather(&mut self, head: &[u8], object: &Arc<[u8]>, part: Range<usize>, tail: &[u8]) {
        self.borrow(head, Owner::Object(object.clone()), part, tail);
    }
}

fn vector(bytes: &[u8]) -> iovec {
    iovec {
        iov_base: bytes.as_ptr().cast_mut().cast(),
        iov_len: bytes.len(),
    }
}

/// Asks for no offload, and only says how much of the frame to keep beside its headers. The kernel
/// puts the rest in pages that it first clears, and this spares a jumbo frame its third.
fn prefix(length: usize) -> [u8; PREFIX_BYTES] {
    let mut prefix = [0; PREFIX_BYTES];
    let head = length % PAGE_BYTES;
    if length > PAGE_BYTES && head <= MAX_HEAD_BYTES {
        prefix[2..4].copy_from_slice(&(head as u16).to_ne_bytes());
    }
    prefix
}
