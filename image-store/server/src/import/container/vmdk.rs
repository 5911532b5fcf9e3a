//! Monolithic sparse and stream-optimized VMDK, as VMware's "Virtual Disk Format 5.0" describes them.

use super::{Job, SECTOR, Source, block_size, corrupt, truncated, used_bytes};
use crate::error::{Refusal, Result};
use crate::import::source::Fields;

const DIRECTORY_AT_END: u64 = u64::MAX;
const HAS_MARKERS: u64 = 1 << 17;
const GRAIN_MARKER_BYTES: u64 = 12;
/// QEMU looks for a parent's name in these sectors, wherever the header says the descriptor is.
const USUAL_DESCRIPTOR: (u64, u64) = (1, 20);
const MAX_DESCRIPTOR_SECTORS: u64 = 2048;
/// QEMU's own limit, and the only number that writers use.
const MAX_TABLE_ENTRIES: u64 = 512;

pub fn examine(job: &Job, image: &Source) -> Result<u64> {
    let mut header = image.read(0, SECTOR, "the VMDK header")?;
    let size = bytes(header.le(12, 8));
    // QEMU reads a header without a capacity as a mere wrapper around a list of other files.
    if size == 0 {
        return Err(Refusal::ExternalReference(
            "it is a VMDK descriptor, which only lists extents",
        )
        .into());
    }
    Refusal::if_too_large(size, job.limits.disk_bytes)?;
    image.require(0, bytes(header.le(64, 8)), "the VMDK's metadata")?;
    let text = |(start, sectors): (u64, u64)| -> Result<String> {
        let area = image.peek(bytes(start), bytes(sectors.min(MAX_DESCRIPTOR_SECTORS)))?;
        let text = area.split(|&byte| byte == 0).next().unwrap_or_default();
        Ok(String::from_utf8_lossy(text).to_ascii_lowercase())
    };
    check_descriptor(
        &text((header.le(28, 8), header.le(36, 8)))?,
        &text(USUAL_DESCRIPTOR)?,
    )?;

    if header.le(56, 8) == DIRECTORY_AT_END {
        header = footer(image)?;
        if bytes(header.le(12, 8)) != size {
            return Err(corrupt("its VMDK header and footer give different sizes"));
        }
    }
    check_grains(job, image, &header, size)?;
    Ok(size)
}

fn check_descriptor(descriptor: &str, usual_place: &str) -> Result<(), Refusal> {
    let value = |key: &str| {
        let mut pairs = descriptor.lines().filter_map(|line| line.split_once('='));
        pairs
            .find(|(name, _)| name.trim() == key)
            .map(|(_, value)| value.trim().trim_matches('"'))
    };
    let is_extent = |line: &&str| {
        matches!(
            line.split_whitespace().next(),
            Some("rw" | "rdonly" | "noaccess")
        )
    };
    let extents: Vec<_> = descriptor.lines().filter(is_extent).collect();

    if [descriptor, usual_place]
        .iter()
        .any(|text| text.contains("parentfilenamehint"))
        || value("parentcid").is_some_and(|id| id != "ffffffff")
    {
        return Err(Refusal::ExternalReference("it is a VMDK with a parent"));
    }
    if descriptor.contains("encryption.") {
        return Err(Refusal::Encrypted("VMware encryption"));
    }
    match (value("createtype"), &extents[..]) {
        (Some("monolithicsparse" | "streamoptimized"), [only])
            if only.split_whitespace().nth(2) == Some("sparse") =>
        {
            Ok(())
        }
        _ => Err(Refusal::ExternalReference(
            "it is one part of a VMDK that is made of several files",
        )),
    }
}

/// A stream ends with a marker, the header that counts, and an end marker.
fn footer(image: &Source) -> Result<Fields> {
    let footer = image.peek(image.len.saturating_sub(2 * SECTOR), SECTOR)?;
    if image.len < 4 * SECTOR || !footer.has(0, b"KDMV") {
        return Err(truncated("its VMDK footer is missing"));
    }
    Ok(footer)
}

fn check_grains(job: &Job, image: &Source, header: &Fields, size: u64) -> Result<()> {
    let grain_bytes = block_size(bytes(header.le(20, 8)), "a VMDK grain")?;
    let per_table = header.le(44, 4);
    if !(1..=MAX_TABLE_ENTRIES).contains(&per_table) {
        return Err(corrupt(format!(
            "a VMDK grain table cannot have {per_table} entries"
        )));
    }
    let has_markers = header.le(8, 4) & HAS_MARKERS != 0;
    let check_grain = |grain, offset| {
        let length = if has_markers {
            GRAIN_MARKER_BYTES + image.read(offset, GRAIN_MARKER_BYTES, "a grain")?.le(8, 4)
        } else {
            used_bytes(grain, grain_bytes, size)
        };
        image.require(offset, length, "a grain")
    };
    let tables = size.div_ceil(grain_bytes * per_table);
    image.each_entry(
        job,
        bytes(header.le(56, 8)),
        tables,
        "the grain directory",
        |table, entry| {
            let Some(offset) = pointer(entry) else {
                return Ok(());
            };
            image.each_entry(job, offset, per_table, "a grain table", |slot, entry| {
                pointer(entry).map_or(Ok(()), |offset| {
                    check_grain(table * per_table + slot, offset)
                })
            })
        },
    )
}

/// Sector 0 means that nothing is stored, and sector 1 that it is all zeros.
fn pointer(entry: [u8; 4]) -> Option<u64> {
    Some(u32::from_le_bytes(entry))
        .filter(|&sector| sector > 1)
        .map(|sector| bytes(sector.into()))
}

fn bytes(sectors: u64) -> u64 {
    sectors.saturating_mul(SECTOR)
}
