//! Hands out memory that a device may scribble on, and so keeps its records elsewhere.

use alloc::vec::Vec;
use core::ops::Range;

/// Lengths are rounded up to this, which also aligns every piece.
const GRAIN: u64 = 512;

/// The free parts of a range of addresses.
pub struct Arena {
    /// In order, and never touching.
    free: Vec<Range<u64>>,
}

impl Arena {
    /// All of `range` is free. It starts at a page.
    pub fn new(range: Range<u64>) -> Self {
        Self {
            free: Vec::from([range]),
        }
    }

    /// The lowest place that has room.
    pub fn take(&mut self, bytes: u64, alignment: u64) -> Option<u64> {
        let bytes = bytes.next_multiple_of(GRAIN);
        let (at, gap, start) = self.free.iter().enumerate().find_map(|(at, gap)| {
            let start = gap.start.next_multiple_of(alignment);
            (gap.end.saturating_sub(start) >= bytes).then(|| (at, gap.clone(), start))
        })?;
        self.free[at] = start + bytes..gap.end;
        if self.free[at].is_empty() {
            self.free.remove(at);
        }
        if gap.start < start {
            self.free.insert(at, gap.start..start);
        }
        Some(start)
    }

    /// Frees what [`Self::take`] gave.
    pub fn give_back(&mut self, start: u64, bytes: u64) {
        let mut gap = start..start + bytes.next_multiple_of(GRAIN);
        let at = self.free.partition_point(|it| it.start < start);
        if self.free.get(at).is_some_and(|next| next.start == gap.end) {
            gap.end = self.free.remove(at).end;
        }
        match self.free[..at].last_mut() {
            Some(before) if before.end == start => before.end = gap.end,
            _ => self.free.insert(at, gap),
        }
    }
}
