//! The keys and counters of a session: ChaCha20-Poly1305 on each frame.

mod replay;
mod scattered;

use alloc::sync::Arc;

use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, Key, KeyInit, Nonce};

use self::{replay::ReplayWindow, scattered::Sealer};
use crate::{
    Mac,
    envelope::{self, Envelope, Kind, Route},
    message::{DATA_BYTES, Data, Message},
    server::Outbox,
};

const TAG_BYTES: usize = 16;
/// What a frame adds to its message.
pub const OVERHEAD: usize = envelope::BYTES + TAG_BYTES;

pub struct Channel {
    route: Route,
    sending: Key,
    receiving: ChaCha20Poly1305,
    next_counter: u64,
    seen: ReplayWindow,
}

impl Channel {
    pub fn new(route: Route, sending: [u8; 32], receiving: [u8; 32]) -> Self {
        Self {
            route,
            sending: sending.into(),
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
        let counter = self.address(to, kind, frame.len(), frame);
        let (covered, tag) = frame.split_at_mut(frame.len() - TAG_BYTES);
        message.write(&mut covered[envelope::BYTES..]);
        let (clear, secret) = split(kind, covered);
        let computed = ChaCha20Poly1305::new(&self.sending)
            .encrypt_inout_detached(&nonce(counter), clear, secret.into())
            .expect("a frame is far below the cipher's limit");
        tag.copy_from_slice(&computed);
        counter
    }

    /// Sends the frame that [`Self::seal_to`] would, and returns its length. The data's bytes,
    /// which lie in `whole`, are not copied: they are lent, or encrypted on their way into the frame.
    pub fn send_data(
        &mut self,
        to: Mac,
        kind: Kind,
        data: &Data,
        whole: &Arc<[u8]>,
        outbox: &mut impl Outbox,
    ) -> usize {
        let length = Message::Data(*data).frame_bytes();
        let mut head = [0; envelope::BYTES + DATA_BYTES];
        let counter = self.address(to, kind, length, &mut head);
        let fields = Data {
            bytes: &[],
            ..*data
        };
        Message::Data(fields).write(&mut head[envelope::BYTES..]);
        let sealer = Sealer::new(&self.sending, &nonce(counter));
        if kind.is_clear() {
            let (start, tag) = (data.offset as usize, sealer.sign([&head, data.bytes]));
            outbox.gather(&head, whole, start..start + data.bytes.len(), &tag);
        } else {
            let (clear, fields) = head.split_at(envelope::BYTES);
            sealer.seal(clear, [fields, data.bytes], outbox.frame(length));
        }
        length
    }

    /// Writes the envelope of the next frame, which has `length` bytes, and returns its counter.
    fn address(&mut self, to: Mac, kind: Kind, length: usize, head: &mut [u8]) -> u64 {
        let counter = self.next_counter;
        self.next_counter += 1;
        Envelope {
            route: Route { to, ..self.route },
            kind,
            body_bytes: length - envelope::BYTES,
            counter,
        }
        .write(head);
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
    covered.split_at_mut(if kind.is_clear() {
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

#[cfg(test)]
mod tests {
    use alloc::{vec, vec::Vec};

    use super::*;

    /// Every length up to several of the ciphers' widest steps, and then any that a frame may have.
    #[test]
    fn data_is_sent_exactly_as_the_library_would_seal_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let whole: Arc<[u8]> = (0..20_000).map(|_| random.u8(..)).collect();
        let route = Route {
            from: [2; 6],
            to: [4; 6],
            from_server: true,
            session: 5,
        };
        for round in 0..2_500 {
            let key = core::array::from_fn(|_| random.u8(..));
            let [mut ours, mut library] = [(); 2].map(|()| Channel::new(route, key, [0; 32]));
            ours.next_counter = random.u64(..) >> random.u8(1..64);
            library.next_counter = ours.next_counter;
            let length = match round {
                ..2_200 => round,
                _ => random.usize(..9_216),
            };
            for kind in [Kind::Sealed, Kind::Signed, Kind::Shared] {
                let offset = random.usize(..=whole.len() - length);
                let data = Data {
                    asked: random.u64(..),
                    ticket: random.u64(..),
                    index: random.u32(..),
                    codec: random.u8(..),
                    total: whole.len() as u32,
                    offset: offset as u32,
                    bytes: &whole[offset..][..length],
                };
                let mut sent: Vec<Vec<u8>> = Vec::new();
                let bytes = ours.send_data([6; 6], kind, &data, &whole, &mut sent);
                let mut expected = vec![0; bytes];
                library.seal_to([6; 6], kind, &Message::Data(data), &mut expected);
                assert!(sent == [expected], "{length} bytes, {kind:?}");
            }
        }
    }
}
