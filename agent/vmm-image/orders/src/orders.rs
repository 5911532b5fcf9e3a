//! What the control plane tells a node to do.

use alloc::{string::String, vec::Vec};

use serde::{Deserialize, Serialize};

use crate::{Challenge, CipherOrders, Extent, Profile, WrappedKey, base64_text};

/// The answer to a [`crate::Petition`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "verb", rename_all = "kebab-case")]
pub enum Orders {
    /// Boot an image, and fill the disk beneath it.
    Stream(StreamOrders),
    /// Boot a disk that is whole, and be its cipher or convert it.
    Cipher(CipherOrders),
    /// Prove what was booted, and ask again.
    Attest(Challenge),
    /// There are no orders yet: print the reason, and ask again after a while.
    Wait {
        /// Why, in plain words.
        reason: String,
    },
    /// The node is kept ready for an instance: ask again at once. The AoE server holds that call.
    StandBy,
    /// The inventory was all that was wanted: write nothing, and wait to be powered off.
    Inspect,
    /// Erase every disk and remove stale boot entries, report, and wait to be powered off.
    Erase,
    /// Nothing can be done on this node: print the reason, write nothing, and wait.
    Stop {
        /// Why, in plain words.
        reason: String,
    },
}

/// Everything needed to start or resume one deployment. Extents are whole sectors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamOrders {
    /// The deployment's UUID, as 32 hex digits. The state on the disk carries it.
    #[serde(with = "hex")]
    pub deployment: [u8; 16],
    /// Only fresh orders may start a fill. The first `streaming` report withdraws the mark.
    pub fresh: bool,
    /// A `devirtualizing` report was recorded, so the state area may since have been overwritten.
    pub filled: bool,
    /// The disk to fill.
    pub disk: DiskIdentity,
    /// The disk was known to read as zeros when the deployment began, so holes need no writing.
    pub zeroed: bool,
    /// The disk holds an earlier installation of the same project's. A chunk that lies in its
    /// place with the right hash is kept.
    #[serde(default)]
    pub reuse: bool,
    /// What an earlier boot of the image needed, to be fetched ahead of this one.
    #[serde(default)]
    pub profile: Profile,
    /// The hash of the image's root object.
    #[serde(with = "hex")]
    pub root: [u8; 32],
    /// The image's size, holes included.
    pub image_bytes: u64,
    /// The VMM's state area: past the image, and at least 1 MiB plus a byte for each 256 KiB of image.
    pub state: Extent,
    /// What stays zero on the disk until the fill ends: LBA 0 with the primary GPT, and the backup GPT.
    pub withheld: Vec<Extent>,
    /// Where the instance's disk differs from its image, or lies past it. At most 4 MiB in all,
    /// and 1 MiB inside the image.
    pub overlay: Vec<Patch>,
    /// Limits on the background copy.
    #[serde(default)]
    pub moderation: Moderation,
    /// Present if all that lands on the disk is to be ciphertext.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<StreamEncryption>,
}

impl StreamOrders {
    /// How much of the disk the fill covers.
    pub fn fill_bytes(&self) -> u64 {
        let encryption = self.encryption.as_ref();
        encryption.map_or(self.image_bytes, |it| it.padded_bytes.max(self.image_bytes))
    }
}

/// Zeros on a disk decrypt to noise, so an encrypted fill writes every sector.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StreamEncryption {
    /// The volume key.
    pub key: WrappedKey,
    /// The image goes on with holes up to here. The few MiB after that are zeroed before the guest starts.
    pub padded_bytes: u64,
}

/// One disk of the inventory: the one with this serial number, or at this path if it has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskIdentity {
    /// The serial number, or empty.
    pub serial: String,
    /// The UEFI device path.
    pub path: String,
    /// The capacity that the overlay was fitted to.
    pub size_bytes: u64,
    /// The sector size that the overlay was fitted to.
    pub sector_size: u32,
}

/// Whole sectors that replace the image's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patch {
    /// The first byte on the disk.
    pub offset: u64,
    /// The content, in base64 on the wire.
    #[serde(with = "base64_text")]
    pub data: Vec<u8>,
}

impl Patch {
    /// The bytes that it replaces.
    pub fn extent(&self) -> Extent {
        Extent::of(self.offset, &self.data)
    }
}

/// The answer to a report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    /// The limits from now on, or none to keep them as they are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moderation: Option<Moderation>,
}

/// Limits on the background copy or a conversion. The guest's own requests are never limited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moderation {
    /// The most to copy or convert in a second, or no limit. Zero pauses it.
    pub max_bytes_per_second: Option<u64>,
    /// The most of a busy CPU's time that a conversion takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_percent: Option<u8>,
    /// The background copy yields to keep the mean time of the guest's reads and writes within this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency_bound_us: Option<u64>,
}
