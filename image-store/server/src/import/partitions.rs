//! Reads a raw disk's MBR or GPT (UEFI 2.10, chapter 5).

use std::ops::Range;

use falsework_disk_tree::is_zero;
use serde::{Deserialize, Serialize};
use uuid::{Uuid, uuid};

use super::Source;
use super::source::Fields;
use crate::error::Result;

const MBR_PROTECTIVE: u64 = 0xee;
const MBR_EFI: u64 = 0xef;
const MBR_EXTENDED: [u64; 3] = [0x05, 0x0f, 0x85];
const GPT_EFI: Uuid = uuid!("c12a7328-f81f-11d2-ba4b-00a0c93ec93b");
const GPT_SIGNATURE: &[u8] = b"EFI PART";
const MAX_GPT_ARRAY_BYTES: u64 = 512 << 10;
const SECTOR_SIZES: [u64; 2] = [512, 4096];

/// A raw disk: a file that is being imported, or one in the store.
pub trait Medium {
    fn size(&self) -> u64;
    /// Reads as much as is there.
    fn peek(&self, offset: u64, length: u64) -> Result<Fields>;
}

impl Medium for Source {
    fn size(&self) -> u64 {
        self.len
    }

    fn peek(&self, offset: u64, length: u64) -> Result<Fields> {
        Source::peek(self, offset, length)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    Gpt,
    Mbr,
    None,
}

pub struct Table {
    pub scheme: Scheme,
    pub sector_size: u64,
    pub partitions: Vec<Partition>,
    /// Whether a GPT is announced, and neither copy of it can be read.
    pub is_damaged: bool,
    /// Where the table at the disk's start ends.
    pub table_bytes: u64,
    /// The size that the disk must have, to hold all that the table describes.
    pub needed_bytes: u64,
}

pub struct Partition {
    pub number: u32,
    pub bytes: Range<u64>,
    pub is_efi: bool,
    is_extended: bool,
}

struct MbrEntry {
    number: u32,
    kind: u64,
    sectors: Range<u64>,
}

impl Table {
    pub fn read(disk: &impl Medium) -> Result<Self> {
        let entries = mbr_entries(&disk.peek(0, 512)?);
        // Without this entry, firmware and Linux both ignore whatever GPT follows.
        if let Some(protective) = entries.iter().find(|entry| entry.kind == MBR_PROTECTIVE) {
            return gpt(disk, protective);
        }
        // A file system's boot sector may describe itself, but no real partition contains its table.
        if entries.is_empty() || entries.iter().any(|entry| entry.sectors.start == 0) {
            return Ok(Self::new(Scheme::None, 512, Vec::new()));
        }
        let sector_size = mbr_sector_size(disk, &entries)?;
        let partition = |entry: MbrEntry| Partition {
            number: entry.number,
            bytes: scale(entry.sectors, sector_size),
            is_efi: entry.kind == MBR_EFI,
            is_extended: MBR_EXTENDED.contains(&entry.kind),
        };
        Ok(Self::new(
            Scheme::Mbr,
            sector_size,
            entries.into_iter().map(partition).collect(),
        ))
    }

    /// The partitions, with each extended one replaced by those in its chain, up to `limit` links.
    pub fn with_logical(self, disk: &impl Medium, limit: usize) -> Result<Vec<Partition>> {
        let (extended, mut partitions): (Vec<_>, Vec<_>) =
            (self.partitions.into_iter()).partition(|partition| partition.is_extended);
        let mut numbers = 5..;
        for Partition { bytes, .. } in extended {
            let mut link = bytes.start;
            for _ in 0..limit {
                let (links, logical): (Vec<_>, Vec<_>) = mbr_entries(&disk.peek(link, 512)?)
                    .into_iter()
                    .partition(|entry| MBR_EXTENDED.contains(&entry.kind));
                for (entry, number) in logical.into_iter().zip(&mut numbers) {
                    let within = scale(entry.sectors, self.sector_size);
                    partitions.push(Partition {
                        number,
                        bytes: link + within.start..link + within.end,
                        is_efi: false,
                        is_extended: false,
                    });
                }
                let Some(next) = links.first() else { break };
                link = bytes.start + next.sectors.start * self.sector_size;
            }
        }
        Ok(partitions)
    }

    fn new(scheme: Scheme, sector_size: u64, partitions: Vec<Partition>) -> Self {
        let needed_bytes = partitions
            .iter()
            .map(|partition| partition.bytes.end)
            .max()
            .unwrap_or(0);
        Self {
            scheme,
            sector_size,
            partitions,
            is_damaged: false,
            table_bytes: sector_size,
            needed_bytes,
        }
    }
}

/// The entries in use. There are none if the sector is not an MBR.
fn mbr_entries(sector: &Fields) -> Vec<MbrEntry> {
    let slots = [446, 462, 478, 494];
    if !sector.has(510, b"\x55\xaa") || slots.iter().any(|&at| sector[at] & 0x7f != 0) {
        return Vec::new();
    }
    let entry = |(at, number)| {
        let first = sector.le(at + 8, 4);
        MbrEntry {
            number,
            kind: sector.le(at + 4, 1),
            sectors: first..first + sector.le(at + 12, 4),
        }
    };
    slots
        .into_iter()
        .zip(1..)
        .map(entry)
        .filter(|entry| !entry.sectors.is_empty())
        .collect()
}

/// An MBR does not state its sector size. A FAT or NTFS boot sector does, if we look in the right place.
fn mbr_sector_size(disk: &impl Medium, entries: &[MbrEntry]) -> Result<u64> {
    for sector_size in SECTOR_SIZES {
        for entry in entries {
            let boot = disk.peek(entry.sectors.start * sector_size, 512)?;
            if boot.has(510, b"\x55\xaa") && boot.le(11, 2) == sector_size {
                return Ok(sector_size);
            }
        }
    }
    Ok(512)
}

fn gpt(disk: &impl Medium, protective: &MbrEntry) -> Result<Table> {
    let primaries = SECTOR_SIZES.map(|sector_size| (sector_size, 1));
    let backups = SECTOR_SIZES
        .map(|sector_size| (sector_size, (disk.size() / sector_size).saturating_sub(1)));
    for (sector_size, lba) in primaries.into_iter().chain(backups) {
        if let Some(table) = gpt_copy(disk, sector_size, lba)? {
            return Ok(table);
        }
    }
    // The protective entry still tells a cut disk from a damaged one, unless it is saturated.
    let end = Some(protective.sectors.end).filter(|&end| end < u32::MAX.into());
    Ok(Table {
        is_damaged: true,
        needed_bytes: end.unwrap_or(34) * 512,
        ..Table::new(Scheme::Gpt, 512, Vec::new())
    })
}

fn gpt_copy(disk: &impl Medium, sector_size: u64, lba: u64) -> Result<Option<Table>> {
    let header = disk.peek(lba * sector_size, sector_size)?;
    let Some(covered) = header
        .get(..header.le(12, 4) as usize)
        .filter(|covered| covered.len() >= 92)
    else {
        return Ok(None);
    };
    let (entry_bytes, array_bytes) = (header.le(84, 4), header.le(80, 4) * header.le(84, 4));
    if !header.has(0, GPT_SIGNATURE)
        || crc32(&[&covered[..16], &[0; 4], &covered[20..]].concat()) != header.le(16, 4)
        || header.le(24, 8) != lba
        || entry_bytes < 128
        || !entry_bytes.is_power_of_two()
        || array_bytes > MAX_GPT_ARRAY_BYTES
    {
        return Ok(None);
    }
    let array = disk.peek(header.le(72, 8).saturating_mul(sector_size), array_bytes)?;
    if crc32(&array) != header.le(88, 4) {
        return Ok(None);
    }

    let partitions = array
        .chunks_exact(entry_bytes as usize)
        .map(|entry| Fields(entry.into()))
        .zip(1..)
        .filter(|(entry, _)| !is_zero(&entry[..16]))
        .map(|(entry, number)| Partition {
            number,
            bytes: scale(
                entry.le(32, 8)..entry.le(40, 8).saturating_add(1),
                sector_size,
            ),
            is_efi: entry.has(0, &GPT_EFI.to_bytes_le()),
            is_extended: false,
        });
    let mut table = Table::new(Scheme::Gpt, sector_size, partitions.collect());
    // The backup does not say where the primary's entries lie, and a repair puts them at LBA 2.
    let array_lba = if lba == 1 { header.le(72, 8) } else { 2 };
    table.table_bytes = array_lba
        .saturating_mul(sector_size)
        .saturating_add(array_bytes);
    let other_copy_end = header
        .le(32, 8)
        .saturating_add(1)
        .saturating_mul(sector_size);
    table.needed_bytes = table.needed_bytes.max(other_copy_end);
    Ok(Some(table))
}

fn scale(sectors: Range<u64>, sector_size: u64) -> Range<u64> {
    sectors.start.saturating_mul(sector_size)..sectors.end.saturating_mul(sector_size)
}

pub fn crc32(bytes: &[u8]) -> u64 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().into()
}
