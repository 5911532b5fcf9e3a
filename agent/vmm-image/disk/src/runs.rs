//! A set of numbers, kept as runs.

use alloc::collections::BTreeMap;
use core::ops::Range;

/// A set of numbers whose cost grows with its runs, not with its members.
#[derive(Clone, Debug, Default)]
pub struct Runs {
    /// The end of each run, by its start. No two runs touch.
    ends: BTreeMap<u64, u64>,
}

impl Runs {
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn run_count(&self) -> usize {
        self.ends.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.ends.iter().map(|(&start, &end)| start..end)
    }

    pub fn insert(&mut self, mut run: Range<u64>) {
        if run.is_empty() {
            return;
        }
        while let Some((&start, &end)) = self.ends.range(..=run.end).next_back()
            && end >= run.start
        {
            self.ends.remove(&start);
            run = run.start.min(start)..run.end.max(end);
        }
        self.ends.insert(run.start, run.end);
    }

    /// Drops every member below `bound`.
    pub fn remove_below(&mut self, bound: u64) {
        while let Some(first) = self.ends.first_entry()
            && *first.key() < bound
        {
            let end = first.remove();
            self.insert(bound..end);
        }
    }

    /// The first run of members that lies in `range`, cut to it.
    pub fn first_in(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let before = self.ends.range(..range.start).next_back();
        before
            .into_iter()
            .chain(self.ends.range(range.start..).next())
            .find_map(|(&start, &end)| overlap(&(start..end), range))
    }

    pub fn intersects(&self, range: &Range<u64>) -> bool {
        self.first_in(range).is_some()
    }

    /// Every run of members that lies in `range`, cut to it.
    pub fn within(&self, mut range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        core::iter::from_fn(move || self.first_in(&range).inspect(|run| range.start = run.end))
    }
}

impl Extend<Range<u64>> for Runs {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, runs: I) {
        runs.into_iter().for_each(|run| self.insert(run));
    }
}

impl FromIterator<Range<u64>> for Runs {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(runs: I) -> Self {
        let mut set = Self::default();
        set.extend(runs);
        set
    }
}

/// The numbers that lie in both ranges, if any do.
pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> Option<Range<u64>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|both| !both.is_empty())
}
