//! Checks the file as it was given, before any decompression, since that is what publishers hash.

use serde::Deserialize;
use sha2::digest::DynDigest;

use super::{Job, Source, Stage};
use crate::error::{Refusal, Result};

#[derive(Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Checksum {
    algorithm: Algorithm,
    digest: Vec<u8>,
}

#[derive(Deserialize)]
struct Unchecked {
    algorithm: Algorithm,
    #[serde(with = "hex")]
    digest: Vec<u8>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Algorithm {
    Md5,
    Sha1,
    Sha256,
    Sha512,
}

impl Algorithm {
    fn start(self) -> (&'static str, Box<dyn DynDigest>) {
        match self {
            Self::Md5 => ("md5", Box::new(md5::Md5::default())),
            Self::Sha1 => ("sha1", Box::new(sha1::Sha1::default())),
            Self::Sha256 => ("sha256", Box::new(sha2::Sha256::default())),
            Self::Sha512 => ("sha512", Box::new(sha2::Sha512::default())),
        }
    }
}

impl TryFrom<Unchecked> for Checksum {
    type Error = String;

    fn try_from(Unchecked { algorithm, digest }: Unchecked) -> Result<Self, String> {
        let (name, hasher) = algorithm.start();
        if digest.len() != hasher.output_size() {
            return Err(format!(
                "a digest of {name} has {} digits",
                2 * hasher.output_size()
            ));
        }
        Ok(Self { algorithm, digest })
    }
}

impl Checksum {
    pub(super) fn verify(&self, job: &Job, file: &Source) -> Result<()> {
        job.begin(Stage::Verifying, file.len);
        let (algorithm, mut hasher) = self.algorithm.start();
        file.scan(job, 0..file.len, |bytes| {
            hasher.update(bytes);
            Ok(())
        })?;
        let (actual, expected) = (hex::encode(hasher.finalize()), hex::encode(&self.digest));
        if actual != expected {
            return Err(Refusal::ChecksumMismatch {
                algorithm,
                actual,
                expected,
            }
            .into());
        }
        Ok(())
    }
}
