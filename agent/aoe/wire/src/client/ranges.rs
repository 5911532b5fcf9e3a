//! A set of byte offsets.

use alloc::vec::Vec;
use core::ops::Range;

/// Ranges in order, none empty and no two touching.
#[derive(Clone, Debug, Default)]
pub struct Ranges(Vec<Range<u32>>);

impl Ranges {
    /// Every offset below `end`.
    pub fn below(end: u32) -> Self {
        let mut ranges = Self::default();
        ranges.insert(0..end);
        ranges
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many offsets there are.
    pub fn len(&self) -> u32 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }

    pub fn as_slice(&self) -> &[Range<u32>] {
        &self.0
    }

    pub fn insert(&mut self, range: Range<u32>) {
        if range.is_empty() {
            return;
        }
        let first = self.0.partition_point(|known| known.end < range.start);
        let end = self.0.partition_point(|known| known.start <= range.end);
        let merged = self.0.drain(first..end).fold(range, |all, known| {
            all.start.min(known.start)..all.end.max(known.end)
        });
        self.0.insert(first, merged);
    }

    pub fn remove(&mut self, range: Range<u32>) {
        let first = self.0.partition_point(|known| known.end <= range.start);
        let end = self.0.partition_point(|known| known.start < range.end);
        if range.is_empty() || first >= end {
            return;
        }
        let kept = [
            self.0[first].start..range.start,
            range.end..self.0[end - 1].end,
        ];
        self.0.drain(first..end);
        for part in kept.into_iter().rev().filter(|part| !part.is_empty()) {
            self.0.insert(first, part);
        }
    }

    /// The parts of `range` that are in the set.
    pub fn within(&self, range: Range<u32>) -> impl Iterator<Item = Range<u32>> {
        self.0
            .iter()
            .map(move |known| known.start.max(range.start)..known.end.min(range.end))
            .filter(|part| !part.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_agree_with_a_bitmap() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut ranges, mut bitmap) = (Ranges::default(), [false; 80]);
        for _ in 0..20_000 {
            let start = random.u32(..64);
            let (range, insert) = (start..start + random.u32(..16), random.bool());
            bitmap[range.start as usize..range.end as usize].fill(insert);
            if insert {
                ranges.insert(range)
            } else {
                ranges.remove(range)
            }
            assert!(
                ranges
                    .within(0..80)
                    .flatten()
                    .eq((0..80).filter(|&at| bitmap[at as usize]))
            );
            assert!(ranges.0.windows(2).all(|pair| pair[0].end < pair[1].start));
        }
    }
}
