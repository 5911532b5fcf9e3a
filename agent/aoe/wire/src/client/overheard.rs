//! Chunks that were sent to the group for another member, as far as a follower has heard them.
//!
//! A follower lacks the key to such a frame, so anyone may have sent it. Only the chunk's hash
//! vouches for it, and a chunk that fails is fetched like any other.

use alloc::collections::VecDeque;

use super::{Reply, transfer::Transfer};
use crate::{
    Mac, Priority, channel,
    envelope::{Envelope, Kind},
    message::{Data, Message, Subject},
};

const MAX_BYTES: u32 = 1 << 20;
const LEAST_FRAGMENT_BYTES: usize = 512;
const MAX_CHUNKS: usize = 64;
/// A want of the leader's may have been lost, and is repeated within so many chunks.
const LATER_CHUNKS: usize = 8;

/// Oldest first.
#[derive(Default)]
pub struct Overheard(VecDeque<Chunk>);

pub struct Chunk {
    index: u64,
    total: u32,
    has_end: bool,
    pub transfer: Transfer,
    pub whole: Option<Reply>,
}

impl Overheard {
    /// Keeps what a frame to this group carries.
    pub fn hear(&mut self, frame: &[u8], group: Mac) {
        let envelope = Envelope::parse(frame).filter(|it| it.kind == Kind::Shared);
        let envelope = envelope.filter(|it| it.route.to == group);
        let body = envelope.and_then(|envelope| channel::unchecked_body(&envelope, frame));
        if let Some(Message::Data(data)) = body.and_then(Message::parse)
            && data.total <= MAX_BYTES
            // Crumbs would take more memory to keep track of than the chunk itself.
            && (data.bytes.len() >= LEAST_FRAGMENT_BYTES || data.range().end == data.total)
        {
            self.store(&data);
        }
    }

    /// The oldest chunk of which no more is to come. One that is mostly missing is dropped instead:
    /// a node that cannot keep up must not have the server send everything twice.
    pub fn next(&mut self) -> Option<u64> {
        loop {
            let stale = self.0.len().saturating_sub(LATER_CHUNKS);
            let mut chunks = self.0.iter().enumerate();
            let (at, chunk) = chunks.find(|(at, chunk)| *at < stale || chunk.has_ended())?;
            if chunk.transfer.missing_bytes() <= chunk.total / 2 {
                return Some(chunk.index);
            }
            self.0.remove(at);
        }
    }

    pub fn take(&mut self, index: u64) -> Option<Chunk> {
        let at = self.0.iter().position(|chunk| chunk.index == index)?;
        self.0.remove(at)
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    fn store(&mut self, data: &Data) {
        let index = u64::from(data.index);
        let known = self.0.iter().rposition(|chunk| chunk.index == index);
        let at = known.unwrap_or_else(|| self.begin(index, data.total));
        let chunk = &mut self.0[at];
        if chunk.total == data.total && chunk.whole.is_none() {
            chunk.has_end |= data.range().end == data.total;
            chunk.whole = chunk.transfer.store(data);
        }
    }

    fn begin(&mut self, index: u64, total: u32) -> usize {
        while self.0.len() == MAX_CHUNKS
            || self.0.iter().map(|chunk| chunk.total).sum::<u32>() + total > MAX_BYTES
        {
            self.0.pop_front();
        }
        // Whoever takes the chunk names its root.
        let (root, level) = ([0; 32], 0);
        let subject = Subject::Object { root, level, index };
        self.0.push_back(Chunk {
            index,
            total,
            has_end: false,
            transfer: Transfer::new(subject, Priority::Background, None),
            whole: None,
        });
        self.0.len() - 1
    }
}

impl Chunk {
    fn has_ended(&self) -> bool {
        self.has_end && self.transfer.missing_bytes() <= self.total / 4
    }
}
