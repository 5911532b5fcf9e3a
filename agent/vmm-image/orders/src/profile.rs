//! Boot profiles: which chunks of an image a boot needs, and in what order.

use alloc::{collections::BTreeSet, vec::Vec};
use core::{ops::Range, time::Duration};

use serde::{Deserialize, Serialize};

/// A boot is over once it has needed no new chunk for this long.
const QUIET: Duration = Duration::from_secs(20);
const LONGEST_BOOT: Duration = Duration::from_secs(600);

/// Runs of chunks, each as its first and their number. It is advice: a wrong one costs only time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile(pub Vec<(u64, u64)>);

impl Profile {
    /// The most runs that are recorded or followed.
    pub const MAX_RUNS: usize = 4096;
    /// The most chunks that are recorded.
    pub const MAX_CHUNKS: usize = 16_384;

    /// The runs in order, as far as they lie in an image of so many chunks.
    pub fn within(&self, chunk_count: u64) -> impl Iterator<Item = Range<u64>> {
        let runs = self.0.iter().take(Self::MAX_RUNS);
        runs.map(move |&(first, count)| first..first.saturating_add(count).min(chunk_count))
            .filter(|run| !run.is_empty())
    }
}

/// Makes the profile of one boot.
#[derive(Default)]
pub struct Recorder {
    profile: Profile,
    seen: BTreeSet<u64>,
    /// When the first chunk was needed, and the latest new one.
    times: Option<(Duration, Duration)>,
}

impl Recorder {
    /// Notes that the guest needs these chunks.
    pub fn note(&mut self, chunks: Range<u64>, now: Duration) {
        for chunk in chunks {
            if self.is_full() {
                return;
            }
            if self.seen.insert(chunk) {
                match self.profile.0.last_mut() {
                    Some((first, count)) if *first + *count == chunk => *count += 1,
                    _ => self.profile.0.push((chunk, 1)),
                }
                self.prolong(now);
            }
        }
    }

    /// The guest is waiting for a chunk, so its silence is not the end of its boot.
    pub fn prolong(&mut self, now: Duration) {
        self.times.get_or_insert((now, now)).1 = now;
    }

    /// Whether there is no more to record.
    pub fn is_over(&self, now: Duration) -> bool {
        let is_late = |(first, last)| now >= last + QUIET || now >= first + LONGEST_BOOT;
        self.is_full() || self.times.is_some_and(is_late)
    }

    /// The profile, unless the guest needed nothing.
    pub fn finish(self) -> Option<Profile> {
        (!self.seen.is_empty()).then_some(self.profile)
    }

    fn is_full(&self) -> bool {
        self.seen.len() == Profile::MAX_CHUNKS || self.profile.0.len() == Profile::MAX_RUNS
    }
}
