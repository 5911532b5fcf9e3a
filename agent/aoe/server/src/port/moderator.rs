//! Receiving in batches under load, as a network card moderates its interrupts.
//!
//! Waking for each frame costs more than answering it. So while frames keep coming, the thread
//! naps and takes them together. A client that waits for its replies would only be slowed by that,
//! and it shows itself by a nap that gathers little, or that ends in silence. A faster stream gets
//! shorter naps, so that its client still has replies to work on when one ends.

use std::{thread, time::Duration};

use super::{Inbox, Socket};

const MAX_NAP: Duration = Duration::from_micros(200);
const NAP_STEP: Duration = Duration::from_micros(10);
/// What the kernel adds to each nap (prctl(2), PR_SET_TIMERSLACK).
const SLACK: Duration = Duration::from_micros(50);
/// A nap that gathers fewer frames was not worth its delay.
const WORTHWHILE_FRAMES: usize = 4;
/// Half of what Linux's driver keeps open. No nap is meant to gather more.
const FULL_BATCH_FRAMES: usize = 32;
/// The most receives between two naps that only try whether napping pays.
const MAX_PAUSE: u32 = 1024;

/// One thread's habit of napping.
#[derive(Default)]
pub struct Moderator {
    /// The receives left until the next nap.
    countdown: u32,
    /// What the countdown starts from. Each nap in vain doubles it.
    pause: u32,
    /// What the next nap falls short of the longest.
    haste: Duration,
}

impl Moderator {
    /// Gives the inbox's batch back, and waits for the next.
    pub fn refill(&mut self, socket: &Socket, inbox: &mut Inbox) {
        let waiting = inbox.refill();
        if self.naps_with(waiting) {
            thread::sleep(self.nap() - SLACK);
            self.judge_nap(inbox.extend(), inbox.silence());
        }
        while inbox.extend() == 0 {
            socket.wait(None, None);
        }
    }

    fn naps_with(&mut self, frames: usize) -> bool {
        self.countdown = self.countdown.saturating_sub(1);
        self.countdown == 0 && frames < FULL_BATCH_FRAMES
    }

    /// How long the next nap will take.
    fn nap(&self) -> Duration {
        MAX_NAP + SLACK - self.haste
    }

    fn judge_nap(&mut self, frames: usize, silence: Option<Duration>) {
        let kept_coming = silence.is_some_and(|silence| silence < self.nap() / 2);
        self.haste = if kept_coming && frames < FULL_BATCH_FRAMES {
            self.haste.saturating_sub(NAP_STEP)
        } else {
            (self.haste + NAP_STEP).min(MAX_NAP - NAP_STEP)
        };
        if kept_coming && frames >= WORTHWHILE_FRAMES {
            self.pause /= 2;
        } else {
            self.pause = (self.pause * 2).clamp(1, MAX_PAUSE);
            self.countdown = self.pause;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn naps(moderator: &mut Moderator, frames_in_a_nap: usize, receives: usize) -> usize {
        let napped = (0..receives).filter(|_| {
            let naps = moderator.naps_with(frames_in_a_nap);
            if naps {
                moderator.judge_nap(frames_in_a_nap, Some(Duration::ZERO));
            }
            naps
        });
        napped.count()
    }

    #[test]
    fn only_a_steady_stream_of_small_batches_is_napped_for() {
        let mut moderator = Moderator::default();
        assert!(naps(&mut moderator, 1, 10_000) < 25);
        assert!(naps(&mut moderator, 10, 10_000) > 8_900);
        assert_eq!(naps(&mut moderator, 100, 10_000), 0);
    }

    #[test]
    fn naps_soon_gather_half_a_window_at_the_streams_pace() {
        let mut moderator = Moderator::default();
        for gap in [4, 2, 7].map(Duration::from_micros) {
            for round in 0..100 {
                let frames = moderator.nap().div_duration_f64(gap) as usize;
                assert!(round < 20 || (27..=37).contains(&frames), "{frames}");
                moderator.judge_nap(frames, Some(gap));
            }
        }
    }
}
