//! The containers that hold a disk, each examined here before `qemu-img` sees it.
//!
//! `qemu-img` would follow a pointer to any file on this host, and reads past the end of a cut
//! file as zeros. So each module refuses pointers, and walks its format's tables to check that all
//! that they name is in the file. Each returns the disk's size.

mod qcow2;
mod vhd;
mod vhdx;
mod vmdk;

use serde::{Deserialize, Serialize};

use super::{Job, Source, corrupt, truncated};
use crate::error::{Refusal, Result};

const SECTOR: u64 = 512;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Raw,
    Qcow2,
    Vmdk,
    #[serde(rename = "vhd")]
    DynamicVhd,
    #[serde(rename(serialize = "vhd"))]
    FixedVhd,
    Vhdx,
}

/// Tells an image's format by its content. Also returns the size of its disk.
pub fn examine(job: &Job, image: &Source) -> Result<(Format, u64)> {
    let head = image.peek(0, 8)?;
    let (format, size) = match &head[..] {
        [b'Q', b'F', b'I', 0xfb, ..] => (Format::Qcow2, qcow2::examine(job, image)?),
        [b'K', b'D', b'M', b'V', ..] => (Format::Vmdk, vmdk::examine(job, image)?),
        vhd::COOKIE => (Format::DynamicVhd, vhd::examine_dynamic(job, image)?),
        b"vhdxfile" => (Format::Vhdx, vhdx::examine(job, image)?),
        _ => match vhd::examine_fixed(image)? {
            Some(size) => (Format::FixedVhd, size),
            None => (Format::Raw, image.len),
        },
    };
    if size < SECTOR {
        return Err(truncated(format!(
            "its disk has {size} bytes, which is less than one sector"
        )));
    }
    Refusal::if_too_large(size, job.limits.disk_bytes)?;
    Ok((format, size))
}

/// Checks the size of a format's unit of allocation.
fn block_size(bytes: u64, what: &str) -> Result<u64> {
    if !bytes.is_power_of_two() || !(SECTOR..=1 << 30).contains(&bytes) {
        return Err(corrupt(format!("{what} cannot have {bytes} bytes")));
    }
    Ok(bytes)
}

/// How much of a block belongs to the disk. Writers need not store the rest of the last one.
fn used_bytes(block: u64, block_bytes: u64, disk_bytes: u64) -> u64 {
    disk_bytes
        .saturating_sub(block.saturating_mul(block_bytes))
        .min(block_bytes)
}
