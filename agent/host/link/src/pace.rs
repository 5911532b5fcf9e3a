//! How long to poll before sleeping. The rule is that of KVM's halt polling.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_micros(25);
/// A few times what a sleep and its bell cost between two emulated VMs.
const LONGEST: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct Pace {
    pub window: Duration,
}

impl Pace {
    /// After a wait that polling did not cover: longer if that would have, and otherwise shorter.
    pub fn learn(&mut self, waited: Duration) {
        self.window = match waited <= LONGEST {
            true => (self.window * 2).max(waited).clamp(SHORTEST, LONGEST),
            false if self.window < SHORTEST * 2 => Duration::ZERO,
            false => self.window / 2,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_polls_through_short_gaps_and_not_at_all_between_long_ones() {
        let (mut pace, gap) = (Pace::default(), Duration::from_micros(300));
        pace.learn(gap);
        assert!(pace.window >= gap);
        (0..100).for_each(|_| pace.learn(gap));
        assert_eq!(pace.window, LONGEST);
        (0..8).for_each(|_| pace.learn(Duration::from_secs(1)));
        assert_eq!(pace.window, Duration::ZERO);
    }
}
