//! Which chunks are filled when no guest waits for them: those of the boot profile, those that are
//! overheard, and then all the rest from first to last.

use core::{mem, ops::Range, time::Duration};

use falsework_aoe_wire::{Priority, Role};

use super::{Blank, Filler, Step, Supply, Turn};
use crate::{
    Controller,
    pace::{Effort, Pace},
};

/// The most of the map that one poll of the background copy looks at.
const SCAN_CHUNKS: u64 = 1 << 14;
/// The window of a follower that fetches by itself. Many full ones would choke the leader, whose
/// silence would then keep them all fetching.
const STRAGGLER_CHUNKS: u64 = 2;

impl Filler {
    /// Whether the background copy could start something, given the time.
    pub fn has_work(&self, may_fetch: bool, now: Duration) -> bool {
        let has_room = self.room(Priority::Background, Effort::FlatOut) > 0;
        has_room && (may_fetch || !self.wants_server) && self.may_copy(now)
    }

    /// Keeps the profile's next chunks on their way. Asking costs little, so it goes on in the
    /// guest's time: what arrives is checked once the guest needs it, or idles.
    pub fn prefetch(&mut self, pace: &mut Pace, turn: &mut Turn<impl Controller>) {
        for _ in 0..self.room(Priority::Background, Effort::FlatOut) {
            if self.retries.is_resting(turn.now) || !pace.may_fetch(turn.now) {
                return;
            }
            let Some(mut run) = self.profile.pop_front() else {
                return;
            };
            let Some(chunk) = turn.ledger.map().first_unfilled(run.clone()) else {
                continue;
            };
            let step =
                self.advance_over(chunk..run.end, Effort::FlatOut, Supply::Server, pace, turn);
            run.start = step.next_after(chunk);
            if !run.is_empty() {
                self.profile.push_front(run);
            }
            if matches!(step, Step::Locating | Step::Refused) {
                return;
            }
        }
    }

    /// Takes part in the multicast of the image, unless the disk holds most of it already.
    pub fn join(&self, may_lead: bool, turn: &mut Turn<impl Controller>) {
        if !self.leftovers.are_promising() {
            turn.client.join(self.image.name(), may_lead, turn.now);
        }
    }

    /// Takes up the chunks that were sent to the group, as far as they are of use.
    pub fn overhear(&mut self, turn: &mut Turn<impl Controller>) {
        while let Some(chunk) = turn.client.next_overheard() {
            let chunks = chunk..(chunk + 1).min(self.grid.chunk_count);
            if turn.ledger.map().first_unfilled(chunks.clone()).is_some() {
                let (priority, effort) = (Priority::Background, Effort::FlatOut);
                match self.attend(chunks, priority, effort, Supply::Overheard, turn) {
                    Step::Locating | Step::Refused => return,
                    _ => self.overheard_until = Some(chunk + 1),
                }
            }
            turn.client.ignore(chunk);
        }
    }

    /// Takes the background copy a few steps on, unless the guest is waiting for chunks.
    pub fn copy(&mut self, effort: Effort, pace: &mut Pace, turn: &mut Turn<impl Controller>) {
        let role = turn.client.role(turn.now);
        if mem::replace(&mut self.was_leading, role == Role::Leader) && role == Role::Follower {
            // The next leader goes on from what the group has heard.
            self.image.discard_background(turn.client);
        }
        if !self.may_copy(turn.now) {
            return;
        }
        if role == Role::Leader {
            // The whole group lacks what comes next, and some of it may have what came before.
            self.cursor = self.overheard_until.take().unwrap_or(self.cursor);
        }
        // A later pass takes up what was claimed or failed when the cursor came by.
        if self.cursor >= self.grid.chunk_count {
            self.cursor = 0;
        }
        let end = (self.cursor + SCAN_CHUNKS).min(self.grid.chunk_count);
        for _ in 0..self.room(Priority::Background, effort) {
            let Some(chunk) = turn.ledger.map().first_unfilled(self.cursor..end) else {
                (self.cursor, self.wants_server) = (end, false);
                return;
            };
            let may_fetch = pace.may_fetch(turn.now);
            let holds_back = role == Role::Follower
                && (turn.client.is_patient(turn.now)
                    || self.load(Priority::Background) >= STRAGGLER_CHUNKS);
            let supply = match may_fetch && !holds_back {
                true => Supply::Server,
                false => Supply::None,
            };
            let step = match self.blank {
                Blank::Noise if !may_fetch => Step::Refused,
                _ => self.advance_over(chunk..end, effort, supply, pace, turn),
            };
            self.wants_server = !matches!(step, Step::Until(_));
            self.cursor = step.next_after(chunk);
            if matches!(step, Step::Locating | Step::Refused) {
                return;
            }
        }
    }

    /// Attends to chunks in the background, and counts them against the operator's limit.
    fn advance_over(
        &mut self,
        chunks: Range<u64>,
        effort: Effort,
        supply: Supply,
        pace: &mut Pace,
        turn: &mut Turn<impl Controller>,
    ) -> Step {
        let was_fetching = self.image.priority_of(chunks.start).is_some();
        let step = self.attend(chunks.clone(), Priority::Background, effort, supply, turn);
        let count = match step {
            Step::Fetching if !was_fetching => 1,
            Step::Until(next) if self.blank == Blank::Noise => next.min(chunks.end) - chunks.start,
            _ => return step,
        };
        pace.fetched(count * self.grid.chunk_bytes, turn.now);
        step
    }

    fn may_copy(&self, now: Duration) -> bool {
        self.load(Priority::Demand) == 0 && !self.retries.is_resting(now)
    }
}
