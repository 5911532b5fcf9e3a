//! As much of an MBR or a GPT (UEFI 2.10, 5.2 and 5.3) as it takes to place a journal.

use alloc::vec::Vec;

use falsework_orders::Extent;

use super::number;
use crate::{BlockDevice, Io, conversion::Refusal, layout::extent};

const MBR_ENTRIES: core::ops::Range<usize> = 446..510;
const MBR_EFI: u8 = 0xef;
const MBR_PROTECTIVE: u8 = 0xee;
const GPT_HEADER_BYTES: usize = 92;
const GPT_ENTRY_BYTES: u64 = 128;
const GPT_EFI: [u8; 16] = *b"\x28\x73\x2a\xc1\x1f\xf8\xd2\x11\xba\x4b\x00\xa0\xc9\x3e\xc9\x3b";

/// In bytes.
pub struct Table {
    /// The end of the table itself, at the disk's start.
    pub end: u64,
    pub first_partition: u64,
    pub efi_partition: Option<Extent>,
}

/// A partition's first sector and the one past its last, and whether it is an EFI partition.
type Entry = (u64, u64, bool);

pub fn read(disk: &mut impl BlockDevice) -> Result<Table, Refusal> {
    let geometry = disk.geometry();
    let sector = u64::from(geometry.sector_size);
    let mbr = disk.read_extent(extent(0..sector))?;
    if mbr[510..512] != [0x55, 0xaa] {
        return Err(Refusal::NoTable);
    }
    let primaries = || mbr[MBR_ENTRIES].chunks(16).filter(|entry| entry[4] != 0);
    let (end, mut entries) = match primaries().any(|entry| entry[4] == MBR_PROTECTIVE) {
        true => read_gpt(disk)?,
        false => (sector, Vec::new()),
    };
    // A hybrid MBR's partitions count too.
    entries.extend(
        primaries()
            .filter(|entry| entry[4] != MBR_PROTECTIVE)
            .map(|entry| {
                let first = number(entry, 8, 4);
                (first, first + number(entry, 12, 4), entry[4] == MBR_EFI)
            }),
    );
    if entries
        .iter()
        .any(|&(first, end, _)| first > end || end > geometry.size_bytes / sector)
    {
        return Err(Refusal::NoTable);
    }
    let first = entries.iter().map(|&(first, ..)| first).min();
    let efi = entries.iter().find(|&&(.., is_efi)| is_efi);
    Ok(Table {
        end,
        first_partition: first.ok_or(Refusal::NoTable)? * sector,
        efi_partition: efi.map(|&(first, end, _)| extent(first * sector..end * sector)),
    })
}

/// The end of the primary table in bytes, and its entries.
fn read_gpt(disk: &mut impl BlockDevice) -> Result<(u64, Vec<Entry>), Refusal> {
    let geometry = disk.geometry();
    let sector = u64::from(geometry.sector_size);
    let mut header = disk.read_extent(extent(sector..2 * sector))?;
    let (size, sum) = (number(&header, 12, 4) as usize, number(&header, 16, 4));
    header[16..20].fill(0);
    let (entry_bytes, count) = (number(&header, 84, 4), number(&header, 80, 4));
    let array = Extent {
        offset: number(&header, 72, 8).saturating_mul(sector),
        length: (count * entry_bytes).next_multiple_of(sector),
    };
    let is_sound = header.starts_with(b"EFI PART")
        && (GPT_HEADER_BYTES..=header.len()).contains(&size)
        && u64::from(crc32fast::hash(&header[..size])) == sum
        && entry_bytes >= GPT_ENTRY_BYTES
        && (1..=Io::MAX_BYTES).contains(&array.length)
        && array.end() <= geometry.size_bytes;
    if !is_sound {
        return Err(Refusal::NoTable);
    }
    let entries = &disk.read_extent(array)?[..(count * entry_bytes) as usize];
    if u64::from(crc32fast::hash(entries)) != number(&header, 88, 4) {
        return Err(Refusal::NoTable);
    }
    let used = entries
        .chunks(entry_bytes as usize)
        .filter(|entry| entry[..16] != [0; 16]);
    let describe = |entry: &[u8]| {
        (
            number(entry, 32, 8),
            number(entry, 40, 8).saturating_add(1),
            entry[..16] == GPT_EFI,
        )
    };
    Ok((array.end(), used.map(describe).collect()))
}
