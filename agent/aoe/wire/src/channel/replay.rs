//! The counters seen lately, as a ring of bits (RFC 6479).

const WORDS: u64 = 32;

#[derive(Default)]
pub struct ReplayWindow {
    newest_word: u64,
    words: [u64; WORDS as usize],
}

impl ReplayWindow {
    pub fn admits(&self, counter: u64) -> bool {
        let word = counter / 64;
        word > self.newest_word
            || (self.newest_word - word < WORDS
                && self.words[(word % WORDS) as usize] & (1 << (counter % 64)) == 0)
    }

    pub fn record(&mut self, counter: u64) {
        let word = counter / 64;
        for passed in (self.newest_word + 1..=word).take(WORDS as usize) {
            self.words[(passed % WORDS) as usize] = 0;
        }
        self.newest_word = self.newest_word.max(word);
        self.words[(word % WORDS) as usize] |= 1 << (counter % 64);
    }
}

#[cfg(test)]
mod tests {
    use alloc::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_counter_is_admitted_once_and_recent_ones_always() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut window, mut seen) = (ReplayWindow::default(), BTreeSet::new());
        let mut newest = 0;
        for _ in 0..50_000 {
            let counter = match random.u8(..) {
                0 => newest + random.u64(..10_000),
                1..100 => newest + random.u64(..3),
                _ => newest.saturating_sub(random.u64(..3_000)),
            };
            if window.admits(counter) {
                assert!(seen.insert(counter));
                window.record(counter);
                newest = newest.max(counter);
            } else {
                assert!(seen.contains(&counter) || newest - counter > 1_984);
            }
        }
    }
}
