//! The key pair of one boot. A quote vouches for its public half, and volume keys arrive wrapped to that.

use blake2::{Blake2s256, Digest};
use chacha20poly1305::{AeadInOut, ChaCha20Poly1305, KeyInit, Nonce};
use curve25519_dalek::MontgomeryPoint;
use falsework_orders::WrappedKey;
use falsework_vmm_cipher::KEY_BYTES;
use zeroize::Zeroizing;

const QUOTE_LABEL: &[u8] = b"falsework quote 1";
const WRAP_LABEL: &[u8] = b"falsework volume key 1";

/// An X25519 key pair that never leaves the VMM's memory.
pub struct Recipient {
    secret: Zeroizing<[u8; 32]>,
    /// The public half.
    pub public: [u8; 32],
}

impl Recipient {
    /// `secret` must be random.
    pub fn new(secret: [u8; 32]) -> Self {
        Self {
            public: MontgomeryPoint::mul_base_clamped(secret).0,
            secret: Zeroizing::new(secret),
        }
    }

    /// What the TPM is to sign along with the PCRs. It names the AoE server that this boot obeys,
    /// or a false one could fetch the key for the real VMM and then give it orders of its own.
    pub fn qualifying_data(&self, nonce: &[u8], server_key: &[u8; 32]) -> [u8; 32] {
        digest([QUOTE_LABEL, &self.public, server_key, nonce])
    }

    /// The volume key, unless it was wrapped to another or has been altered.
    pub fn unwrap(&self, wrapped: &WrappedKey) -> Option<Zeroizing<[u8; KEY_BYTES]>> {
        let shared = Zeroizing::new(MontgomeryPoint(wrapped.sender).mul_clamped(*self.secret).0);
        let wrapping = Zeroizing::new(digest([
            WRAP_LABEL,
            &*shared,
            &wrapped.sender,
            &self.public,
        ]));
        let (sealed, tag) = wrapped.sealed.split_first_chunk::<KEY_BYTES>()?;
        let mut key = Zeroizing::new(*sealed);
        // The sender's key is new for each message, so the nonce need not be.
        ChaCha20Poly1305::new((&*wrapping).into())
            .decrypt_inout_detached(
                &Nonce::default(),
                &[],
                (&mut key[..]).into(),
                tag.try_into().ok()?,
            )
            .ok()?;
        Some(key)
    }
}

fn digest(parts: [&[u8]; 4]) -> [u8; 32] {
    parts
        .into_iter()
        .fold(Blake2s256::new(), Digest::chain_update)
        .finalize()
        .into()
}
