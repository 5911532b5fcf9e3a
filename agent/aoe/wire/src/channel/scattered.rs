//! ChaCha20-Poly1305 (RFC 8439, section 2.8) for a message that lies in two places.
//!
//! The library's own takes one buffer, into which a chunk would first have to be copied. This only
//! seals: every frame is opened by the library.

use chacha20::{ChaCha20, Key, KeyIvInit, Nonce, cipher::StreamCipher};
use poly1305::{
    BLOCK_SIZE, KEY_SIZE, Poly1305,
    universal_hash::{KeyInit, UniversalHash},
};

use super::TAG_BYTES;

const KEYSTREAM_BLOCK_BYTES: usize = 64;
/// Poly1305 is fastest for as long as it is given its blocks in fours.
const STEP_BYTES: usize = 4 * BLOCK_SIZE;

/// Good for one frame.
pub struct Sealer {
    keystream: ChaCha20,
    hash: Poly1305,
    /// Its first `waiting` bytes are yet to be hashed.
    step: [u8; STEP_BYTES],
    waiting: usize,
}

impl Sealer {
    pub fn new(key: &Key, nonce: &Nonce) -> Self {
        let mut keystream = ChaCha20::new(key, nonce);
        let mut block = [0; KEYSTREAM_BLOCK_BYTES];
        keystream.apply_keystream(&mut block);
        let hash_key: [u8; KEY_SIZE] = core::array::from_fn(|at| block[at]);
        Self {
            keystream,
            hash: Poly1305::new(&hash_key.into()),
            step: [0; STEP_BYTES],
            waiting: 0,
        }
    }

    /// The tag of a frame of which nothing is secret.
    pub fn sign(mut self, [head, rest]: [&[u8]; 2]) -> [u8; TAG_BYTES] {
        self.absorb(head);
        self.absorb(rest);
        self.tag(head.len() + rest.len(), 0)
    }

    /// Fills `frame` with `clear`, the secret parts encrypted, and the tag.
    pub fn seal(mut self, clear: &[u8], [head, rest]: [&[u8]; 2], frame: &mut [u8]) {
        let (covered, tag) = frame.split_at_mut(frame.len() - TAG_BYTES);
        let (start, secret) = covered.split_at_mut(clear.len());
        start.copy_from_slice(clear);
        let (first, second) = secret.split_at_mut(head.len());
        self.keystream.apply_keystream_b2b(head, first);
        self.keystream.apply_keystream_b2b(rest, second);
        self.absorb(clear);
        self.pad();
        self.absorb(secret);
        tag.copy_from_slice(&self.tag(clear.len(), secret.len()));
    }

    fn absorb(&mut self, bytes: &[u8]) {
        let (fill, bytes) = bytes.split_at(bytes.len().min(STEP_BYTES - self.waiting));
        self.step[self.waiting..][..fill.len()].copy_from_slice(fill);
        self.waiting += fill.len();
        if self.waiting == STEP_BYTES {
            let (steps, rest) = bytes.as_chunks::<STEP_BYTES>();
            self.hash.update_padded(&self.step);
            self.hash.update_padded(steps.as_flattened());
            self.step[..rest.len()].copy_from_slice(rest);
            self.waiting = rest.len();
        }
    }

    fn pad(&mut self) {
        let zeros = self.waiting.next_multiple_of(BLOCK_SIZE) - self.waiting;
        self.absorb(&[0; BLOCK_SIZE][..zeros]);
    }

    fn tag(mut self, clear_bytes: usize, secret_bytes: usize) -> [u8; TAG_BYTES] {
        self.pad();
        self.absorb(&(clear_bytes as u64).to_le_bytes());
        self.absorb(&(secret_bytes as u64).to_le_bytes());
        self.hash.update_padded(&self.step[..self.waiting]);
        self.hash.finalize().into()
    }
}
