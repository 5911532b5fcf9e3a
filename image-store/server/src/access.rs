//! Who may do what. The secret may do anything; a grant, signed with it, reads one disk for a time.

use falsework_disk_tree::Hash;
use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::error::{Error, Result};

/// The secret that the store shares with the control plane.
pub struct Secret {
    key: Hmac<Sha256>,
    /// Comparing signatures, not the secret itself, takes the same time for any guess.
    own_signature: Vec<u8>,
}

impl Secret {
    pub fn new(secret: &str) -> Self {
        let key = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes any key");
        let own_signature = key
            .clone()
            .chain_update(secret)
            .finalize()
            .into_bytes()
            .to_vec();
        Self { key, own_signature }
    }

    /// Admits the secret alone.
    pub fn admit_owner(&self, credential: &str) -> Result<()> {
        self.verify(credential, &self.own_signature)
    }

    /// Admits the secret, or a grant for this disk.
    pub fn admit_reader(&self, credential: &str, root: &Hash, unix_seconds: u64) -> Result<()> {
        self.admit(credential, &hex::encode(root), unix_seconds)
    }

    /// Admits the secret, or a grant `v1.<subject>.<expiry>.<signature>`.
    pub fn admit(&self, credential: &str, subject: &str, unix_seconds: u64) -> Result<()> {
        if self.admit_owner(credential).is_ok() {
            return Ok(());
        }
        let (claim, signature) = credential.rsplit_once('.').ok_or(Error::Unauthorized)?;
        self.verify(
            claim,
            &hex::decode(signature).map_err(|_| Error::Unauthorized)?,
        )?;
        let expiry = claim.strip_prefix(&format!("v1.{subject}."));
        match expiry.map(str::parse::<u64>) {
            Some(Ok(expiry)) if unix_seconds < expiry => Ok(()),
            Some(Ok(_)) => Err(Error::GrantExpired),
            _ => Err(Error::Unauthorized),
        }
    }

    fn verify(&self, text: &str, signature: &[u8]) -> Result<()> {
        let signer = self.key.clone().chain_update(text);
        signer
            .verify_slice(signature)
            .map_err(|_| Error::Unauthorized)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: Hash = [0xab; 32];

    /// Signed by Python's `hmac`, as the control plane does it.
    fn grant() -> String {
        format!(
            "v1.{}.1000.1c63f04b3c0f01e27bae21c9d1c73a23b36a20f546b57329642d455a492654a7",
            hex::encode(ROOT)
        )
    }

    #[test]
    fn a_grant_reads_its_own_root_until_it_expires() {
        let secret = Secret::new("sixteen or more characters");
        let read = |root, now| {
            secret
                .admit_reader(&grant(), root, now)
                .map_err(|e| e.kind().1)
        };
        assert_eq!(read(&ROOT, 999), Ok(()));
        assert_eq!(read(&ROOT, 1000), Err("grant-expired"));
        assert_eq!(read(&[0xac; 32], 999), Err("unauthorized"));
        assert!(secret.admit_owner(&grant()).is_err());
    }

    #[test]
    fn a_grant_is_void_once_changed_or_shortened() {
        let secret = Secret::new("sixteen or more characters");
        for at in 0..grant().len() {
            let mut changed = grant().into_bytes();
            changed[at] ^= 1;
            for forged in [str::from_utf8(&changed).unwrap(), &grant()[..at]] {
                assert!(secret.admit_reader(forged, &ROOT, 0).is_err(), "{forged}");
            }
        }
    }
}
