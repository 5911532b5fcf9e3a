//! Buffers for frames, which are allocated once and never cleared.

use falsework_aoe_wire::server::Outbox;

use super::MAX_MTU;

/// Room for the largest frame, and an odd number of cache lines, so that headers share no set.
const SLOT_BYTES: usize = MAX_MTU + 64;
/// The most frames that one system call moves.
pub(super) const BATCH_FRAMES: usize = 256;

/// The frames of one receive.
pub struct Inbox {
    bytes: Vec<u8>,
    pub(super) lengths: Vec<usize>,
}

impl Default for Inbox {
    fn default() -> Self {
        Self {
            bytes: vec![0; BATCH_FRAMES * SLOT_BYTES],
            lengths: Vec::new(),
        }
    }
}

impl Inbox {
    /// The frames, in order of arrival.
    pub fn frames(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.bytes
            .chunks_exact_mut(SLOT_BYTES)
            .zip(&self.lengths)
            .map(|(slot, &length)| &mut slot[..length])
    }

    pub(super) fn slots(&mut self) -> impl Iterator<Item = &mut [u8]> {
        self.bytes.chunks_exact_mut(SLOT_BYTES)
    }
}

/// Frames to be sent, end to end in one buffer.
#[derive(Default)]
pub struct Outgoing {
    buffer: Vec<u8>,
    used: usize,
    lengths: Vec<usize>,
}

impl Outgoing {
    /// The bytes of all frames.
    pub fn bytes(&self) -> usize {
        self.used
    }

    /// The last `count` frames.
    pub fn last(&mut self, count: usize) -> impl Iterator<Item = &mut [u8]> {
        let lengths = &self.lengths[self.lengths.len() - count..];
        let mut rest = &mut self.buffer[self.used - lengths.iter().sum::<usize>()..];
        lengths
            .iter()
            .filter_map(move |&length| rest.split_off_mut(..length))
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
}

impl Outbox for Outgoing {
    fn frame(&mut self, length: usize) -> &mut [u8] {
        let start = self.used;
        self.used += length;
        if self.buffer.len() < self.used {
            self.buffer.resize(self.used, 0);
        }
        self.lengths.push(length);
        &mut self.buffer[start..self.used]
    }
}
