//! Frames on their way out, in a buffer that is allocated once and never cleared.

use falsework_aoe_wire::server::Outbox;

/// The kernel takes a `virtio_net_hdr` before each frame (packet(7), PACKET_VNET_HDR).
const PREFIX_BYTES: usize = 10;
const PAGE_BYTES: usize = 4096;
const MAX_HEAD_BYTES: usize = 1024;

/// Frames to be sent, end to end in one buffer.
#[derive(Default)]
pub struct Outgoing {
    buffer: Vec<u8>,
    used: usize,
    /// Of each frame with its prefix.
    lengths: Vec<usize>,
}

impl Outgoing {
    /// About the bytes of all frames.
    pub fn bytes(&self) -> usize {
        self.used
    }

    /// The last `count` frames.
    pub fn last(&mut self, count: usize) -> impl Iterator<Item = &mut [u8]> {
        self.last_prefixed(count)
            .map(|prefixed| &mut prefixed[PREFIX_BYTES..])
    }

    /// Every frame.
    pub fn frames(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.last(self.lengths.len())
    }

    /// Takes back the last `count` frames.
    pub fn retract(&mut self, count: usize) {
        self.used -= self
            .lengths
            .drain(self.lengths.len() - count..)
            .sum::<usize>();
    }

    /// Forgets every frame.
    pub fn clear(&mut self) {
        self.retract(self.lengths.len());
    }

    /// Every frame, as the kernel takes it.
    pub(super) fn prefixed(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.last_prefixed(self.lengths.len())
    }

    fn last_prefixed(&mut self, count: usize) -> impl Iterator<Item = &mut [u8]> {
        let lengths = &self.lengths[self.lengths.len() - count..];
        let mut rest = &mut self.buffer[self.used - lengths.iter().sum::<usize>()..];
        lengths
            .iter()
            .filter_map(move |&length| rest.split_off_mut(..length))
    }
}

impl Outbox for Outgoing {
    fn frame(&mut self, length: usize) -> &mut [u8] {
        let start = self.used;
        self.used += PREFIX_BYTES + length;
        if self.buffer.len() < self.used {
            self.buffer.resize(self.used, 0);
        }
        self.lengths.push(PREFIX_BYTES + length);
        let (before, frame) = self.buffer[start..self.used].split_at_mut(PREFIX_BYTES);
        before.copy_from_slice(&prefix(length));
        frame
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
