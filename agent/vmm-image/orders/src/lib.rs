//! The JSON documents that the VMM and the control plane exchange, and the AoE server relays unread.
//!
//! The VMM sends a [`Petition`] and gets [`Orders`]; from then on it sends [`Report`]s and gets
//! [`Receipt`]s. Each document also has a `version` field. Readers ignore fields that they do not
//! know, so adding an optional field needs no new version.
#![no_std]

extern crate alloc;

mod attestation;
mod base64_text;
mod cipher;
mod document;
mod extent;
mod inventory;
mod orders;
mod profile;
mod report;

pub use attestation::{Attestation, Challenge, Evidence, Measurement, Petition, TpmIdentity};
pub use cipher::{
    CipherOrders, ConversionOrders, ConversionProgress, ConversionStage, Pause, WrappedKey,
};
pub use document::{DocumentError, decode, encode};
pub use extent::Extent;
pub use inventory::{Cpu, Disk, Inventory, Nic};
pub use orders::{
    DiskIdentity, Moderation, Orders, Patch, Receipt, StreamEncryption, StreamOrders,
};
pub use profile::{Profile, Recorder};
pub use report::{Cell, EraseMethod, ErasedDisk, Failure, FailureCode, Phase, Progress, Report};
