//! VHD, as Microsoft's "Virtual Hard Disk Image Format Specification" 1.0 describes it.

use super::{Job, SECTOR, Source, block_size, corrupt, truncated, used_bytes};
use crate::error::{Refusal, Result};
use crate::import::source::Fields;

pub const COOKIE: &[u8] = b"conectix";
const FIXED: u64 = 2;
const DYNAMIC: u64 = 3;
const DIFFERENCING: u64 = 4;
const UNALLOCATED: u32 = u32::MAX;

/// A dynamic VHD begins with a copy of its footer.
pub fn examine_dynamic(job: &Job, image: &Source) -> Result<u64> {
    let copy = image.read(0, SECTOR, "the VHD header")?;
    let size = disk_size(&copy, DYNAMIC)?;
    Refusal::if_too_large(size, job.limits.disk_bytes)?;
    if footer(image)?.is_none_or(|(offset, _)| offset == 0) {
        return Err(truncated("its VHD footer is missing"));
    }

    let header = image.read(copy.be(16, 8), 1024, "the VHD's dynamic header")?;
    if !header.has(0, b"cxsparse") {
        return Err(corrupt("its dynamic VHD header is missing"));
    }
    let block_bytes = block_size(header.be(32, 4), "a VHD block")?;
    let bitmap_bytes = (block_bytes / SECTOR).div_ceil(8).next_multiple_of(SECTOR);
    let blocks = header.be(28, 4).min(size.div_ceil(block_bytes));
    image.each_entry(
        job,
        header.be(16, 8),
        blocks,
        "the block table",
        |block, entry| match u32::from_be_bytes(entry) {
            UNALLOCATED => Ok(()),
            sector => image.require(
                u64::from(sector) * SECTOR + bitmap_bytes,
                used_bytes(block, block_bytes, size),
                "a block",
            ),
        },
    )?;
    Ok(size - size % SECTOR)
}

/// A fixed VHD is a raw disk and a footer. Returns `None` if there is no footer.
pub fn examine_fixed(image: &Source) -> Result<Option<u64>> {
    let Some((offset, footer)) = footer(image)? else {
        return Ok(None);
    };
    let size = disk_size(&footer, FIXED)?;
    if size > offset {
        return Err(truncated(format!(
            "its VHD footer gives {size} bytes, but only {offset} come before it"
        )));
    }
    Ok(Some(offset))
}

/// The footer and its offset, if the last sector is one.
fn footer(image: &Source) -> Result<Option<(u64, Fields)>> {
    let offset = image.len.saturating_sub(1) / SECTOR * SECTOR;
    if !image.peek(offset, SECTOR)?.has(0, COOKIE) {
        return Ok(None);
    }
    // Before 2004 a footer had 511 bytes.
    Ok(Some((
        offset,
        image.read(offset, SECTOR - 1, "the VHD footer")?,
    )))
}

fn disk_size(footer: &Fields, expected_type: u64) -> Result<u64> {
    let sum = |bytes: &[u8]| bytes.iter().copied().map(u32::from).sum::<u32>();
    let checksum = !(sum(footer) - sum(&footer[64..68]));
    match footer.be(60, 4) {
        DIFFERENCING => Err(Refusal::ExternalReference("it is a differencing VHD").into()),
        kind if kind == expected_type && footer.be(64, 4) == u64::from(checksum) => {
            Ok(footer.be(48, 8))
        }
        _ => Err(corrupt("its VHD footer has the wrong type or checksum")),
    }
}
