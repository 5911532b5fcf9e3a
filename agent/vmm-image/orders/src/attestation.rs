//! How a node proves what it has booted. Structures of the TPM's travel as the TPM wrote them.

use alloc::{string::String, vec::Vec};

use serde::{Deserialize, Serialize};

use crate::{Inventory, base64_text};

/// A request for orders.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Petition {
    /// The hardware.
    #[serde(flatten)]
    pub inventory: Inventory,
    /// Absent without a TPM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attestation: Option<Attestation>,
}

/// What the TPM has to say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum Attestation {
    /// Its keys, for a [`Challenge`].
    Identity(TpmIdentity),
    /// The answer to the challenge.
    Evidence(Evidence),
    /// Nothing, for this reason.
    Failed {
        /// Why, in plain words.
        message: String,
    },
}

/// Two keys, each a TPM2B_PUBLIC.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TpmIdentity {
    /// Names the TPM for its life.
    #[serde(with = "base64_text")]
    pub endorsement_key: Vec<u8>,
    /// Signs quotes.
    #[serde(with = "base64_text")]
    pub attestation_key: Vec<u8>,
}

/// A nonce that only the TPM with both keys can read: the results of TPM2_MakeCredential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    /// The content of the TPM2B_ID_OBJECT.
    #[serde(with = "base64_text")]
    pub credential: Vec<u8>,
    /// The content of the TPM2B_ENCRYPTED_SECRET.
    #[serde(with = "base64_text")]
    pub secret: Vec<u8>,
}

/// A quote of [`Evidence::PCRS`] in the SHA-256 bank, and the events that led to them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// What the challenge held.
    #[serde(with = "base64_text")]
    pub nonce: Vec<u8>,
    /// This boot's X25519 public key, to which volume keys are wrapped. The quote covers it.
    #[serde(with = "hex")]
    pub recipient: [u8; 32],
    /// The TPMS_ATTEST.
    #[serde(with = "base64_text")]
    pub quote: Vec<u8>,
    /// The TPMT_SIGNATURE.
    #[serde(with = "base64_text")]
    pub signature: Vec<u8>,
    /// Where the TPM was started from, which is the last byte of PCR 0's first value.
    pub locality: u8,
    /// Firmware's log of those PCRs, in order.
    pub events: Vec<Measurement>,
    /// Whether firmware offers to clear memory after a reset.
    pub clears_memory: bool,
}

impl Evidence {
    /// Firmware's code, that of option ROMs, and boot programs.
    pub const PCRS: [u8; 3] = [0, 2, 4];
}

/// One event of the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Measurement {
    /// The PCR that it extended.
    pub pcr: u8,
    /// With what.
    #[serde(with = "hex")]
    pub digest: [u8; 32],
    /// What the log says that it was. No quote covers this.
    pub description: String,
}
