//! Orders for a disk that is encrypted, or is on its way there or back, and reports on it.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::{DiskIdentity, Extent, Moderation, base64_text};

/// A volume key that only the boot which has just attested can open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WrappedKey {
    /// The X25519 public key that the control plane made for this one message.
    #[serde(with = "hex")]
    pub sender: [u8; 32],
    /// The key under ChaCha20-Poly1305, and the tag.
    #[serde(with = "base64_text")]
    pub sealed: Vec<u8>,
}

/// With neither a key nor a conversion, the disk is booted without the VMM.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CipherOrders {
    /// The disk.
    pub disk: DiskIdentity,
    /// What the disk is under, wherever it is not converted. None for plaintext.
    pub key: Option<WrappedKey>,
    /// The conversion to begin or to go on with.
    pub conversion: Option<ConversionOrders>,
    /// Limits on it.
    #[serde(default)]
    pub moderation: Moderation,
}

/// One encryption, decryption or change of key, in place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConversionOrders {
    /// Its UUID, as 32 hex digits. The journal carries it.
    #[serde(with = "hex")]
    pub id: [u8; 16],
    /// What the disk ends under. None for plaintext.
    pub new_key: Option<WrappedKey>,
    /// Where its first report put the journal. Only orders without that may begin it.
    pub journal: Option<Extent>,
    /// A `converted` report was recorded, so the journal may since have been wiped.
    pub converted: bool,
}

/// How far a conversion has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConversionProgress {
    /// Which one.
    #[serde(with = "hex")]
    pub id: [u8; 16],
    /// Its stage.
    pub stage: ConversionStage,
    /// Where its journal is. No sector is converted before this has been stored.
    pub journal: Extent,
    /// How far the boundary has moved, durably.
    pub converted_bytes: u64,
    /// The disk, less the journal.
    pub total_bytes: u64,
    /// Bytes converted each second, since the report before.
    pub bytes_per_second: u64,
    /// What held it back for most of that time, if anything did.
    pub pause: Option<Pause>,
}

/// The stages of a conversion. The VMM enters the last only once the one before is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConversionStage {
    /// The boundary moves.
    Converting,
    /// All but the journal is converted.
    Converted,
    /// The journal's place holds zeros in the new form. The old key is no longer needed.
    Settled,
}

/// Why a conversion rests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pause {
    /// It was told to.
    Requested,
    /// It has reached its limit of bytes in a second.
    SpeedLimit,
    /// It has had its share of a busy CPU.
    CpuCap,
    /// The guest is using the disk.
    Disk,
    /// Somebody is at the keyboard or the mouse.
    Input,
    /// The guest takes many interrupts, as under network load.
    Interrupts,
}
