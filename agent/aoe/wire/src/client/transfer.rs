//! One ticket's reply, as it is put together.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Reply, ranges::Ranges};
use crate::{
    Call, Priority,
    message::{Data, MAX_RANGES, Subject},
};

/// The length that is assumed for an object until its first frame arrives.
const USUAL_OBJECT_BYTES: u32 = 64 << 10;

pub struct Transfer {
    pub subject: Subject,
    pub priority: Priority,
    pub upload: Option<Upload>,
    /// Ask for one frame only, so that a long wait holds no share of the window.
    pub slow: bool,
    /// After so many more losses, a member asks for the rest as its own. A want that was lost is
    /// missed by the whole group, but a network may also carry no multicast at all.
    pub shared_tries: u8,
    /// The codec and the length, once a frame has told them.
    shape: Option<(u8, u32)>,
    body: Vec<u8>,
    missing: Ranges,
    /// What is missing, and in no open want.
    unasked: Ranges,
}

/// The body of a call.
pub struct Upload {
    pub call: Call,
    pub body: Vec<u8>,
    /// The first byte to send, or `None` until the server says that it lacks some.
    pub resume_at: Option<u32>,
}

impl Transfer {
    pub fn new(subject: Subject, priority: Priority, upload: Option<Upload>) -> Self {
        Self {
            subject,
            priority,
            slow: upload.is_some(),
            shared_tries: 3,
            upload,
            shape: None,
            body: Vec::new(),
            missing: Ranges::below(u32::MAX),
            unasked: Ranges::below(u32::MAX),
        }
    }

    /// Starts a call again: a new session relays it anew, and may get another answer.
    pub fn restart_call(&mut self) {
        if let Some(upload) = self.upload.take() {
            *self = Self::new(
                self.subject,
                self.priority,
                Some(Upload {
                    resume_at: Some(0),
                    ..upload
                }),
            );
        }
    }

    pub fn missing_bytes(&self) -> u32 {
        self.missing.len()
    }

    /// Whether to send a want. Until the length is known there is one at a time.
    pub fn has_unasked(&self) -> bool {
        self.unasked
            .as_slice()
            .first()
            .is_some_and(|first| self.shape.is_some() || first.start == 0)
    }

    /// The first unasked ranges that fit in `frames`, and whether they are all that is worth asking.
    pub fn next_ranges(&self, fragment: u32, mut frames: u32) -> (Vec<Range<u32>>, bool) {
        let end = match self.shape {
            Some((_, total)) => total,
            None if self.slow => fragment,
            None => USUAL_OBJECT_BYTES.next_multiple_of(fragment),
        };
        let mut ranges = Vec::new();
        for range in self.unasked.within(0..end).take(MAX_RANGES) {
            let needed = (range.end - range.start).div_ceil(fragment);
            if needed > frames {
                ranges.extend((frames > 0).then(|| range.start..range.start + frames * fragment));
                return (ranges, false);
            }
            frames -= needed;
            ranges.push(range);
        }
        (ranges, true)
    }

    pub fn mark_asked(&mut self, ranges: &[Range<u32>]) {
        for range in ranges {
            self.unasked.remove(range.clone());
        }
    }

    /// Takes back the ranges of a want that has ended. True if some of them never came.
    pub fn reopen(&mut self, ranges: &[Range<u32>]) -> bool {
        let mut lost = false;
        for part in ranges
            .iter()
            .flat_map(|range| self.missing.within(range.clone()))
        {
            self.unasked.insert(part);
            lost = true;
        }
        lost
    }

    /// Stores a fragment, and returns the reply if that made it whole.
    pub fn store(&mut self, data: &Data) -> Option<Reply> {
        let shape = (data.codec, data.total);
        if self.shape != Some(shape) {
            // The store may have compressed an object anew since its first fragment.
            if self.shape.replace(shape).is_some() {
                self.unasked = Ranges::below(data.total);
            }
            self.unasked.remove(data.total..u32::MAX);
            self.missing = Ranges::below(data.total);
            self.body = Vec::with_capacity(data.total as usize);
        }
        // Fragments mostly come in order, and then no byte is written twice.
        let offset = data.offset as usize;
        self.body.resize(self.body.len().max(offset), 0);
        let (over, past) = data
            .bytes
            .split_at(data.bytes.len().min(self.body.len() - offset));
        self.body[offset..][..over.len()].copy_from_slice(over);
        self.body.extend_from_slice(past);

        self.missing.remove(data.range());
        self.unasked.remove(data.range());
        self.missing.is_empty().then(|| Reply {
            codec: data.codec,
            body: core::mem::take(&mut self.body),
        })
    }
}
