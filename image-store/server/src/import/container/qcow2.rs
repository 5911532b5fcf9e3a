//! qcow2, as QEMU's `docs/interop/qcow2.txt` describes it.

use std::io::{self, Read};

use super::{Job, SECTOR, Source, corrupt, truncated, used_bytes};
use crate::error::{Refusal, Result};

// Incompatible features.
const CORRUPT: u64 = 1 << 1;
const EXTERNAL_DATA_FILE: u64 = 1 << 2;
const ZSTD: u64 = 1 << 3;
const EXTENDED_L2: u64 = 1 << 4;

// Bits of a table entry.
const OFFSET: u64 = 0x00ff_ffff_ffff_fe00;
const READS_AS_ZEROS: u64 = 1;
const COMPRESSED: u64 = 1 << 62;

/// QEMU's own limit.
const MAX_L1_ENTRIES: u64 = 4 << 20;

struct Qcow2<'a> {
    job: &'a Job<'a>,
    image: &'a Source,
    size: u64,
    cluster_bits: u64,
    cluster_bytes: u64,
    features: u64,
}

pub fn examine(job: &Job, image: &Source) -> Result<u64> {
    let header = image.read(0, 104, "the qcow2 header")?;
    let features = match header.be(4, 4) {
        2 => 0,
        3 => header.be(72, 8),
        _ => {
            return Err(Refusal::Unsupported("a qcow image of a version other than 2 or 3").into());
        }
    };
    if header.be(8, 8) != 0 {
        return Err(Refusal::ExternalReference("it has a backing file").into());
    }
    if features & EXTERNAL_DATA_FILE != 0 {
        return Err(Refusal::ExternalReference("it has an external data file").into());
    }
    if header.be(32, 4) != 0 {
        return Err(Refusal::Encrypted("qcow2 encryption").into());
    }
    if features & CORRUPT != 0 {
        return Err(corrupt(
            "QEMU has marked it as corrupt; try `qemu-img check -r all`",
        ));
    }
    let (cluster_bits, size, l1_entries) = (header.be(20, 4), header.be(24, 8), header.be(36, 4));
    if !(9..=21).contains(&cluster_bits) || l1_entries > MAX_L1_ENTRIES {
        return Err(corrupt("its qcow2 header has impossible sizes"));
    }
    Refusal::if_too_large(size, job.limits.disk_bytes)?;

    let qcow2 = Qcow2 {
        job,
        image,
        size,
        cluster_bits,
        cluster_bytes: 1 << cluster_bits,
        features,
    };
    qcow2.check_l1(header.be(40, 8), l1_entries)?;
    let refcount_entries = header.be(56, 4) * qcow2.cluster_bytes / 8;
    image.each_entry(
        job,
        header.be(48, 8),
        refcount_entries,
        "the refcount table",
        |_, entry| match u64::from_be_bytes(entry) {
            0 => Ok(()),
            offset => image.require(offset, qcow2.cluster_bytes, "a refcount block"),
        },
    )?;
    Ok(size - size % SECTOR)
}

impl Qcow2<'_> {
    fn check_l1(&self, offset: u64, entries: u64) -> Result<()> {
        let Self { job, image, .. } = self;
        let is_extended = self.features & EXTENDED_L2 != 0;
        let per_table = self.cluster_bytes / if is_extended { 16 } else { 8 };
        image.each_entry(job, offset, entries, "the L1 table", |table, entry| {
            let (offset, first) = (u64::from_be_bytes(entry) & OFFSET, table * per_table);
            if offset == 0 || first * self.cluster_bytes >= self.size {
                Ok(())
            } else if is_extended {
                image.each_entry(job, offset, per_table, "an L2 table", |slot, entry| {
                    let entry = u128::from_be_bytes(entry);
                    let subclusters = u32::BITS - (entry as u32).leading_zeros();
                    let stored_bytes = u64::from(subclusters) * self.cluster_bytes / 32;
                    self.check_cluster(first + slot, (entry >> 64) as u64, stored_bytes)
                })
            } else {
                image.each_entry(job, offset, per_table, "an L2 table", |slot, entry| {
                    let entry = u64::from_be_bytes(entry);
                    let stored_bytes = if entry & READS_AS_ZEROS == 0 {
                        self.cluster_bytes
                    } else {
                        0
                    };
                    self.check_cluster(first + slot, entry, stored_bytes)
                })
            }
        })
    }

    fn check_cluster(&self, cluster: u64, entry: u64, stored_bytes: u64) -> Result<()> {
        if entry & COMPRESSED != 0 {
            return self.check_compressed(entry);
        }
        match (
            entry & OFFSET,
            stored_bytes.min(used_bytes(cluster, self.cluster_bytes, self.size)),
        ) {
            (0, _) | (_, 0) => Ok(()),
            (offset, length) => self.image.require(offset, length, "a data cluster"),
        }
    }

    fn check_compressed(&self, entry: u64) -> Result<()> {
        let offset_bits = 62 - (self.cluster_bits - 8);
        let offset = entry % (1 << offset_bits);
        let further_sectors = (entry % COMPRESSED) >> offset_bits;
        let last_sector = (offset / SECTOR + further_sectors) * SECTOR;
        self.image.require(last_sector, 1, "a compressed cluster")?;
        if last_sector + SECTOR <= self.image.len {
            return Ok(());
        }
        // The length is given only in sectors, and the file may rightly end inside the last.
        let rest = self.image.peek(offset, last_sector + SECTOR - offset)?;
        let decoder: Box<dyn Read> = match self.features & ZSTD {
            0 => Box::new(flate2::bufread::DeflateDecoder::new(&rest[..])),
            _ => Box::new(zstd::Decoder::with_buffer(&rest[..])?.single_frame()),
        };
        match io::copy(&mut decoder.take(self.cluster_bytes), &mut io::sink()) {
            Ok(length) if length == self.cluster_bytes => Ok(()),
            _ => Err(truncated("its last compressed cluster stops short")),
        }
    }
}
