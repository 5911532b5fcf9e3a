//! How long to poll before sleeping.
//!
//! Only polling that has paid is kept up. A short sleep does not show that it would have: on a busy
//! host the peer may have been waiting for this very core. So polling that has stopped is tried
//! again, but ever more rarely.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_micros(50);
/// A few times what a sleep and its bell cost between two emulated VMs.
const LONGEST: Duration = Duration::from_millis(2);
const MOST_SLEEPS_BETWEEN_TRIALS: u32 = 128;

#[derive(Default)]
pub struct Pace {
    pub window: Duration,
    /// Short sleeps since polling stopped, and how many earn a trial.
    sleeps: u32,
    patience: u32,
}

impl Pace {
    /// Polling has found what was waited for.
    pub fn hit(&mut self) {
        self.window = LONGEST.min(self.window + self.window / 4);
        self.patience -= self.patience.div_ceil(8);
    }

    /// It has not, and this is how long the whole wait was.
    pub fn miss(&mut self, waited: Duration) {
        if self.window >= 4 * SHORTEST {
            self.window /= 4;
        } else if !std::mem::take(&mut self.window).is_zero() {
            self.patience = MOST_SLEEPS_BETWEEN_TRIALS.min(2 * self.patience + 1);
        } else if waited <= LONGEST {
            self.sleeps += 1;
            if self.sleeps > self.patience {
                (self.window, self.sleeps) = ((2 * waited).clamp(SHORTEST, LONGEST), 0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GAP: Duration = Duration::from_micros(300);

    #[test]
    fn it_polls_through_short_gaps_and_not_at_all_between_long_ones() {
        let mut pace = Pace::default();
        pace.miss(GAP);
        assert!(pace.window >= GAP);
        (0..100).for_each(|_| pace.hit());
        assert_eq!(pace.window, LONGEST);
        (0..4).for_each(|_| pace.miss(Duration::from_secs(1)));
        assert_eq!(pace.window, Duration::ZERO);
    }

    #[test]
    fn it_wastes_little_on_a_peer_that_runs_only_while_this_side_sleeps() {
        let (mut pace, mut wasted) = (Pace::default(), Duration::ZERO);
        for _ in 0..10_000 {
            wasted += pace.window;
            pace.miss(pace.window + GAP);
        }
        assert!(wasted < 10_000 * GAP / 20);
    }
}
