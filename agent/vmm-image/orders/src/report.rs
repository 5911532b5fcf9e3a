//! What a node tells the control plane.

use alloc::{
    string::{String, ToString},
    vec::Vec,
};
use core::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::{ConversionProgress, Profile};

/// One report. It is repeated until the control plane has stored it, so it may arrive twice.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Report {
    /// How far a deployment has come. Sent about once a second, and at each change of phase.
    Progress(Progress),
    /// What the first boot of a deployment needed. Sent once.
    Profile {
        /// The chunks.
        runs: Profile,
    },
    /// How far a conversion has come. Sent about once a second, and at each change of stage.
    Conversion(ConversionProgress),
    /// The VMM is the cipher of a whole disk, and has nothing else to do. Sent twice a minute.
    Encrypted {
        /// Whether it runs on AES-NI.
        aes_ni: bool,
    },
    /// How far an erase has come.
    Erasing {
        /// Bytes erased, over all disks.
        done_bytes: u64,
        /// The size of all disks.
        total_bytes: u64,
    },
    /// Every disk of the inventory was erased and checked.
    Erased {
        /// How each one was erased.
        disks: Vec<ErasedDisk>,
    },
    /// The orders cannot be carried out.
    Failed(Failure),
}

/// The phases that a VMM reports. A deployment is `initializing` until its first report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    /// The state is on the disk. The guest starts once this has been stored.
    #[default]
    Streaming,
    /// The disk is whole. Unless it is encrypted, it boots by itself and the VMM is leaving.
    Devirtualizing,
    /// The last CPU is leaving, or a finished disk is being booted without the VMM.
    BareMetal,
}

/// A deployment's counters. All but the first three and the maps start again when the node restarts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// The phase.
    pub phase: Phase,
    /// Bytes of the image that are on the disk, holes included.
    pub filled_bytes: u64,
    /// The image's size.
    pub total_bytes: u64,
    /// Bytes filled each second, since the report before.
    pub bytes_per_second: u64,
    /// Reads of the guest's that had to wait for the server.
    pub demand_reads: u64,
    /// Image data fetched for a waiting guest.
    pub demand_bytes: u64,
    /// Image data fetched by the background copy.
    pub background_bytes: u64,
    /// Image data that was overheard from the multicast, whole or nearly, before its check.
    pub multicast_bytes: u64,
    /// Image data that an earlier installation had left in its place.
    pub kept_bytes: u64,
    /// Unfilled chunks that the guest overwrote whole.
    pub guest_bytes: u64,
    /// The mean wait of the demand reads since the report before, if there were any.
    pub demand_latency_us: Option<u64>,
    /// The mean time of the guest's reads and writes since the report before, if there were any.
    pub guest_latency_us: Option<u64>,
    /// The bound on that which is in force.
    pub latency_bound_us: Option<u64>,
    /// Objects that failed their hash and were fetched again.
    pub corrupt_objects: u64,
    /// Requests sent again for want of an answer.
    pub retransmissions: u64,
    /// Frames that were dropped as forged, replayed or malformed.
    pub refused_frames: u64,
    /// The probed MTU of the path to the server.
    pub mtu: u32,
    /// The memory that the VMM took from the guest.
    pub vmm_memory_bytes: u64,
    /// The image cut into at most 1,024 equal cells, one [`Cell`] letter each.
    pub map: String,
    /// How full each cell is, one digit each: `0` empty, `1` to `8` eighths rounded up, `9` full.
    pub map_fill: String,
}

/// What has happened in one cell of the map. The guest's doing shows however little of the cell it
/// concerns, since the background copy would otherwise paint over it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Cell {
    /// Less than half filled, and the guest has neither written there nor had to wait.
    Missing = b'.',
    /// Some of it was fetched for a waiting guest, which has not written there.
    Demand = b'd',
    /// Fetched by the background copy, or filled before the node restarted.
    Background = b'b',
    /// The guest has written some of it.
    Guest = b'g',
    /// Nothing but holes.
    Hole = b'0',
}

/// One disk after an erase.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErasedDisk {
    /// The UEFI device path.
    pub path: String,
    /// The serial number, or empty.
    pub serial: String,
    /// How it was erased.
    pub method: EraseMethod,
    /// Whether it now reads as zeros.
    pub zeroed: bool,
}

/// The ways to erase a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EraseMethod {
    /// The drive's SANITIZE command.
    Sanitize,
    /// ATA's SECURITY ERASE UNIT, or NVMe's format with user data erase.
    SecureErase,
    /// Zeros written over every sector.
    Overwrite,
}

/// Why the VMM stopped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// The kind, for programs.
    pub code: FailureCode,
    /// The cause, in plain words.
    pub message: String,
}

impl Failure {
    /// A failure of this kind, with this cause.
    pub fn new(code: FailureCode, cause: impl Display) -> Self {
        let message = cause.to_string();
        Self { code, message }
    }
}

/// The kinds of failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureCode {
    /// The CPU, the disk controller or the network card is not one that the VMM drives.
    UnsupportedHardware,
    /// The ordered disk is absent, or is not of the ordered size.
    WrongDisk,
    /// The orders are malformed, or do not fit the disk or the image.
    BadOrders,
    /// The orders are not fresh, and the disk holds no state of this deployment's or conversion's.
    StateMissing,
    /// The disk has no place for a conversion's journal.
    NoRoom,
    /// The disk failed a command.
    DiskError,
    /// The image has no boot loader that firmware would start.
    NoLoader,
    /// A firmware service failed.
    Firmware,
    /// A disk could not be erased, or still held data afterwards.
    EraseFailed,
    /// The VMM has met a fault of its own, and halted.
    Panic,
}
