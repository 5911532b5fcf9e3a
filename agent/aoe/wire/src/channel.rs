//! The keys and counters of a session: ChaCha20-Poly1305 on each frame, in place.

use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, KeyInit, Nonce};

use crate::{
    Mac,
    envelope::{self, Envelope, Kind, Route},
    message::Message,
};

const TAG_BYTES: usize = 16;
/// What a frame adds to its message.
pub const OVERHEAD: usize = envelope::BYTES + TAG_BYTES;

pub struct Channel {
    route: Route,
    sending: ChaCha20Poly1305,
    receiving: ChaCha20Poly1305,
    next_counter: u64,
    seen: ReplayWindow,
}

impl Channel {
    pub fn new(route: Route, sending: [u8; 32], receiving: [u8; 32]) -> Self {
        Self {
            route,
            sending: ChaCha20Poly1305::new(&sending.into()),
            receiving: ChaCha20Poly1305::new(&receiving.into()),
            next_counter: 0,
            seen: ReplayWindow::default(),
        }
    }

    /// Whether a frame says that it comes from the other end.
    pub fn is_named_by(&self, envelope: &Envelope) -> bool {
        let mut expected = self.route.reversed();
        if envelope.kind == Kind::Shared {
            expected.to = envelope.route.to;
        }
        envelope.route == expected
    }

    /// The counter that the next frame will carry.
    pub fn next_counter(&self) -> u64 {
        self.next_counter
    }

    /// Fills `frame`, which is [`OVERHEAD`] longer than the message, and returns its counter.
    pub fn seal(&mut self, kind: Kind, message: &Message, frame: &mut [u8]) -> u64 {
        self.seal_to(self.route.to, kind, message, frame)
    }

    /// As [`Self::seal`], with another destination.
    pub fn seal_to(&mut self, to: Mac, kind: Kind, message: &Message, frame: &mut [u8]) -> u64 {
        let counter = self.next_counter;
        self.next_counter += 1;
        let body_bytes = frame.len() - envelope::BYTES;
        Envelope {
            route: Route { to, ..self.route },
            kind,
            body_bytes,
            counter,
        }
        .write(frame);
        let (covered, tag) = frame.split_at_mut(frame.len() - TAG_BYTES);
        message.write(&mut covered[envelope::BYTES..]);
        let (clear, secret) = split(kind, covered);
        let computed = self
            .sending
            .encrypt_inout_detached(&nonce(counter), clear, secret.into())
            .expect("a frame is far below the cipher's limit");
        tag.copy_from_slice(&computed);
        counter
    }

    /// Decrypts a frame that is authentic and new, and returns its message's bytes. Any other
    /// frame is left as it was.
    pub fn open<'a>(&mut self, envelope: &Envelope, frame: &'a mut [u8]) -> Option<&'a [u8]> {
        if !self.is_named_by(envelope) || !self.seen.admits(envelope.counter) {
            return None;
        }
        let end = envelope::BYTES + envelope.body_bytes.checked_sub(TAG_BYTES)?;
        let (covered, rest) = frame.split_at_mut(end);
        let tag = (*rest.first_chunk::<TAG_BYTES>()?).into();
        let (clear, secret) = split(envelope.kind, covered);
        self.receiving
            .decrypt_inout_detached(&nonce(envelope.counter), clear, secret.into(), &tag)
            .ok()?;
        self.seen.record(envelope.counter);
        Some(&covered[envelope::BYTES..])
    }
}

/// The message of a frame that is not encrypted, for those who cannot check its tag.
pub fn unchecked_body<'a>(envelope: &Envelope, frame: &'a [u8]) -> Option<&'a [u8]> {
    let body = envelope.body(frame);
    body.get(..body.len().checked_sub(TAG_BYTES)?)
}

/// The part of a frame that is only authenticated, and the part that is encrypted too.
fn split(kind: Kind, covered: &mut [u8]) -> (&mut [u8], &mut [u8]) {
    covered.split_at_mut(if matches!(kind, Kind::Signed | Kind::Shared) {
        covered.len()
    } else {
        envelope::BYTES
    })
}

/// As Noise does it (revision 34, section 12.3).
fn nonce(counter: u64) -> Nonce {
    let mut nonce = Nonce::default();
    nonce[4..].copy_from_slice(&counter.to_le_bytes());
    nonce
}

const WORDS: u64 = 32;

/// The counters seen lately, as a ring of bits (RFC 6479).
#[derive(Default)]
struct ReplayWindow {
    newest_word: u64,
    words: [u64; WORDS as usize],
}

impl ReplayWindow {
    fn admits(&self, counter: u64) -> bool {
        let word = counter / 64;
        word > self.newest_word
            || (self.newest_word - word < WORDS
                && self.words[(word % WORDS) as usize] & (1 << (counter % 64)) == 0)
    }

    fn record(&mut self, counter: u64) {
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
