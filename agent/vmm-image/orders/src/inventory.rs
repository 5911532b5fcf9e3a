//! The hardware, as the pre-boot stage finds it.

use alloc::{string::String, vec::Vec};

use serde::{Deserialize, Serialize};

/// The hardware of a node. Each `unsupported` field says why the VMM cannot use that part.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    /// The release of the binary that sent this.
    pub vmm_version: String,
    /// The processors.
    pub cpu: Cpu,
    /// Memory, as firmware maps it.
    pub memory_bytes: u64,
    /// Whether firmware found a TPM 2.0.
    pub tpm: bool,
    /// Every fixed disk that firmware can read.
    pub disks: Vec<Disk>,
    /// Every network card that firmware has a driver for.
    pub nics: Vec<Nic>,
    /// Disk controllers that firmware has no driver for, by PCI address and id. Disks behind them
    /// are neither listed nor erased.
    pub unreadable_controllers: Vec<String>,
}

/// The processors of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cpu {
    /// The brand string.
    pub model: String,
    /// Hardware threads.
    pub count: u32,
    /// Why the VMM cannot run on them.
    pub unsupported: Option<String>,
}

/// One disk. A text that the disk does not give is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Disk {
    /// The UEFI device path, as text.
    pub path: String,
    /// The model.
    pub model: String,
    /// The serial number.
    pub serial: String,
    /// The world wide name, as `0x` and lower-case hex.
    pub wwn: String,
    /// Capacity.
    pub size_bytes: u64,
    /// Logical sector size.
    pub sector_size: u32,
    /// `ahci`, `ide`, `nvme`, or the controller's PCI id as `vendor:device`.
    pub controller: String,
    /// Why the VMM cannot stream onto it.
    pub unsupported: Option<String>,
}

/// One network card.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nic {
    /// Its address, in lower case with colons.
    pub mac: String,
    /// Its PCI id, as `vendor:device`.
    pub model: String,
    /// Why the VMM cannot stream through it.
    pub unsupported: Option<String>,
}
