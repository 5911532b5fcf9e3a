//! Changes to the fill map, and the commits that make them durable: flush, write, flush.

use core::{mem, ops::Range, time::Duration};

use crate::{
    Controller, DiskError, Io,
    errand::{Errands, Owner},
    fill_map::FillMap,
    layout::Layout,
    runs::Runs,
    tally::{Origin, Tally},
    trouble::{Retries, Trouble},
};

/// A guest that is reset without a flush loses no more than this of its writes.
const AFTER_GUEST_WRITE: Duration = Duration::from_millis(100);
/// A restart repeats no more than this of the copy.
const AFTER_FILL: Duration = Duration::from_secs(2);
/// Bounds the memory that scattered writes take between two commits.
const MAX_FRESH_RUNS: usize = 4096;
const MAX_WRITE_BYTES: u64 = 64 << 10;

/// Names a commit. One that succeeds covers all that earlier ones, failed or not, would have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Commit(u64);

impl Commit {
    fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// Changes that are not known to be on the disk.
#[derive(Default)]
struct Changes {
    filled: Runs,
    pages: Runs,
}

/// A commit in flight. It has one command at the disk at all times.
struct Attempt {
    changes: Changes,
    unwritten: Runs,
    in_last_flush: bool,
}

/// The fill map, with what the disk knows of it. Nothing else changes the map.
pub struct Ledger {
    map: FillMap,
    pub tally: Tally,
    /// What has changed since the last commit began.
    fresh: Changes,
    attempt: Option<Attempt>,
    begun: Commit,
    done: Commit,
    /// The commit that covers every chunk which the guest has written or trimmed.
    owed: Commit,
    /// The first commit to begin since a flush failed. Nothing rests on an earlier one.
    sound_from: Commit,
    /// The latest commit for which a command waits.
    awaited: Commit,
    due: Option<Duration>,
    map_offset: u64,
    sector_bytes: u64,
    errands: Errands,
    retries: Retries,
}

impl Ledger {
    /// `map` is as the disk durably holds it.
    pub fn new(map: FillMap, tally: Tally, layout: &Layout) -> Self {
        Self {
            map,
            tally,
            fresh: Changes::default(),
            attempt: None,
            begun: Commit::default(),
            done: Commit::default(),
            owed: Commit::default(),
            sound_from: Commit::default(),
            awaited: Commit::default(),
            due: None,
            map_offset: layout.map_offset(),
            sector_bytes: layout.sector_bytes,
            errands: Errands::new(Owner::Committer),
            retries: Retries::default(),
        }
    }

    pub fn map(&self) -> &FillMap {
        &self.map
    }

    pub fn is_committing(&self) -> bool {
        self.attempt.is_some()
    }

    /// Whether every chunk is filled, and the disk knows it.
    pub fn is_settled(&self) -> bool {
        self.map.is_full() && self.attempt.is_none() && self.fresh.pages.is_empty()
    }

    pub fn is_in_debt(&self) -> bool {
        self.owed > self.done
    }

    /// The commit that a flush, issued now, must wait for.
    pub fn owed(&self) -> Commit {
        self.owed
    }

    /// Works out the figures that cover the time since the report before.
    pub fn close_interval(&mut self, now: Duration) {
        self.tally.close_interval(&self.map, now);
    }

    /// Records that a write of these chunks has completed.
    pub fn fill(&mut self, mut chunks: Range<u64>, origin: Origin) {
        while let Some(gap) = self.map.first_gap(chunks.clone()) {
            chunks.start = gap.end;
            self.map.set_filled(gap.clone());
            self.tally.count(gap.clone(), origin);
            self.fresh.pages.insert(self.map.pages_of(&gap));
            self.fresh.filled.insert(gap);
        }
    }

    /// Makes holes of the unfilled chunks among these.
    pub fn trim(&mut self, mut chunks: Range<u64>, now: Duration) {
        while let Some(gap) = self.map.first_gap(chunks.clone()) {
            chunks.start = gap.end;
            self.fresh.pages.insert(self.map.pages_of(&gap));
            self.map.set_trimmed(gap);
            self.owe(self.begun.next(), now);
        }
    }

    /// Records that the guest has changed these chunks, so that its next flush covers them.
    pub fn guest_changed(&mut self, chunks: &Range<u64>, now: Duration) {
        self.owe(self.covering(chunks), now);
    }

    /// A flush has failed, and the write that the disk lost may have been any commit's.
    pub fn write_again(&mut self, now: Duration) {
        self.fresh.pages.insert(self.map.pages());
        self.sound_from = self.begun.next();
        self.owe(self.sound_from, now);
    }

    /// The commit after which the filled ones of these chunks are never fetched again.
    pub fn covering(&self, chunks: &Range<u64>) -> Commit {
        match &self.attempt {
            _ if self.fresh.filled.intersects(chunks) => self.begun.next(),
            Some(attempt) if attempt.changes.filled.intersects(chunks) => self.begun,
            _ => self.done,
        }
    }

    /// Whether a commit has been made. If not, it is made as soon as can be.
    pub fn wait_for(&mut self, commit: Commit) -> bool {
        let commit = commit.max(self.sound_from);
        self.awaited = self.awaited.max(commit);
        commit <= self.done
    }

    /// Begins a commit if one is due.
    pub fn advance(&mut self, controller: &mut impl Controller, now: Duration) {
        if self.fresh.pages.is_empty() || self.attempt.is_some() || self.retries.is_resting(now) {
            return;
        }
        if now >= *self.due.get_or_insert(now + AFTER_FILL)
            || self.awaited > self.done
            || self.map.is_full()
            || self.fresh.filled.run_count() > MAX_FRESH_RUNS
        {
            let changes = mem::take(&mut self.fresh);
            (self.begun, self.due) = (self.begun.next(), None);
            self.attempt = Some(Attempt {
                unwritten: changes.pages.clone(),
                changes,
                in_last_flush: false,
            });
            // No fill bit may be durable before its data.
            self.errands.start(controller, Io::Flush);
        }
    }

    /// Takes the commit in flight one step on.
    pub fn completed(
        &mut self,
        controller: &mut impl Controller,
        result: Result<(), DiskError>,
        now: Duration,
    ) -> Result<(), Trouble> {
        let Some(mut attempt) = self.attempt.take() else {
            return Ok(());
        };
        if result.is_err() {
            self.fresh.filled.extend(attempt.changes.filled.iter());
            self.fresh.pages.extend(attempt.changes.pages.iter());
            self.due = Some(now);
            return self.retries.fail(now, Trouble::Commit);
        }
        if attempt.in_last_flush {
            self.done = self.begun;
            self.retries.succeed();
            return Ok(());
        }
        let write = self.next_write(&mut attempt.unwritten);
        attempt.in_last_flush = write.is_none();
        self.errands.start(controller, write.unwrap_or(Io::Flush));
        self.attempt = Some(attempt);
        Ok(())
    }

    /// Changed pages that lie close go in one write, along with the unchanged ones between them.
    fn next_write(&self, unwritten: &mut Runs) -> Option<Io> {
        let first = unwritten.iter().next()?.start;
        let reach = first..first + MAX_WRITE_BYTES / self.sector_bytes;
        let end = unwritten.within(reach).last()?.end;
        unwritten.remove_below(end);
        Some(Io::Write {
            offset: self.map_offset + first * self.sector_bytes,
            // The first flush did not cover what was filled after it began.
            data: self.map.to_sectors(first..end, &self.fresh.filled),
        })
    }

    fn owe(&mut self, commit: Commit, now: Duration) {
        self.owed = self.owed.max(commit);
        if commit > self.begun {
            let soon = now + AFTER_GUEST_WRITE;
            self.due = Some(self.due.map_or(soon, |due| due.min(soon)));
        }
    }
}
