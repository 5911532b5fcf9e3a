//! Frames on their way out, in a buffer that is allocated once and never cleared.

use falsework_aoe_wire::server::Outbox;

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
