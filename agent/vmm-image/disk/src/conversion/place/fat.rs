//! Sets clusters of a FAT volume aside, by marking them as bad (Microsoft's FAT specification, 3 and 4).
//!
//! A file could be deleted or moved while the journal lives in it. Bad clusters are left alone by
//! every driver and by `fsck`. The highest run is taken, so a later conversion takes the same one.

use core::ops::Range;

use falsework_orders::Extent;

use super::number;
use crate::{BlockDevice, DiskError, conversion::Refusal, layout::extent};

const FIRST_CLUSTER: u64 = 2;
/// With clusters of 4 KiB, a volume of 8 GiB.
const MAX_TABLE_BYTES: u64 = 8 << 20;
/// In FAT32's flags: only one of the tables is kept up.
const NOT_MIRRORED: u64 = 1 << 7;
const FREE_COUNT: usize = 488;
const NOT_FAT: Refusal = Refusal::NoRoom("its EFI partition holds no sound FAT volume");

/// Offsets are the disk's.
struct Volume {
    first_table: Extent,
    table_count: u64,
    /// 12, 16 or 32.
    entry_bits: u64,
    clusters: Range<u64>,
    cluster_bytes: u64,
    data_offset: u64,
    /// FAT32's sector with the count of free clusters.
    summary: Option<u64>,
}

impl Volume {
    fn parse(boot: &[u8], partition: Extent) -> Option<Self> {
        let field = |at, bytes| number(boot, at, bytes);
        let either = |short, long| {
            Some(field(short, 2))
                .filter(|&it| it != 0)
                .unwrap_or(field(long, 4))
        };
        let (sector, per_cluster, table_count) = (field(11, 2), field(13, 1), field(16, 1));
        let is_sound = boot[510..512] == [0x55, 0xaa]
            && [512, 1024, 2048, 4096].contains(&sector)
            && per_cluster.is_power_of_two()
            && field(14, 2) > 0
            && table_count > 0;
        let (offset, length) = (field(14, 2) * sector, either(22, 36) * sector);
        let root_bytes = is_sound.then(|| (field(17, 2) * 32).next_multiple_of(sector))?;
        let (data_offset, end) = (
            offset + table_count * length + root_bytes,
            either(19, 32) * sector,
        );
        let count = end.checked_sub(data_offset)? / (per_cluster * sector);
        // Drivers know FAT32 by its table's size being in the long field, however few clusters it has.
        let entry_bits = match (field(22, 2), count) {
            (0, _) => 32,
            (_, ..4085) => 12,
            _ => 16,
        };
        let fits = end <= partition.length
            && ((FIRST_CLUSTER + count) * entry_bits).div_ceil(8) <= length
            && length <= MAX_TABLE_BYTES
            && (entry_bits != 32 || field(40, 2) & NOT_MIRRORED == 0);
        let has_summary = entry_bits == 32 && (1..field(14, 2)).contains(&field(48, 2));
        fits.then_some(Self {
            first_table: Extent {
                offset: partition.offset + offset,
                length,
            },
            table_count,
            entry_bits,
            clusters: FIRST_CLUSTER..FIRST_CLUSTER + count,
            cluster_bytes: per_cluster * sector,
            data_offset: partition.offset + data_offset,
            summary: has_summary.then_some(partition.offset + field(48, 2) * sector),
        })
    }

    /// The bytes that hold a cluster's entry, and how far up in them it is.
    fn entry(&self, cluster: u64) -> (Range<usize>, u64) {
        let bit = cluster * self.entry_bits;
        (
            (bit / 8) as usize..(bit + self.entry_bits).div_ceil(8) as usize,
            bit % 8,
        )
    }

    /// FAT32 keeps the top four bits for itself.
    fn mask(&self) -> u64 {
        (1 << self.entry_bits.min(28)) - 1
    }

    fn bad(&self) -> u64 {
        self.mask() - 8
    }

    fn get(&self, table: &[u8], cluster: u64) -> u64 {
        let (bytes, shift) = self.entry(cluster);
        number(table, bytes.start, bytes.len()) >> shift & self.mask()
    }

    /// The entry is free, or bad already.
    fn mark_bad(&self, table: &mut [u8], cluster: u64) {
        let (bytes, shift) = self.entry(cluster);
        for (byte, mark) in table[bytes]
            .iter_mut()
            .zip((self.bad() << shift).to_le_bytes())
        {
            *byte |= mark;
        }
    }

    fn highest_unused_run(&self, table: &[u8], bytes: u64) -> Option<Range<u64>> {
        let mut end = self.clusters.end;
        self.clusters.clone().rev().find_map(|cluster| {
            if ![0, self.bad()].contains(&self.get(table, cluster)) {
                end = cluster;
            }
            ((end - cluster) * self.cluster_bytes >= bytes).then_some(cluster..end)
        })
    }
}

/// Durably sets aside the first of `sizes` for which there is room.
pub fn set_aside(
    disk: &mut impl BlockDevice,
    partition: Extent,
    sizes: [u64; 2],
) -> Result<Extent, Refusal> {
    let sector = u64::from(disk.geometry().sector_size);
    if partition.length < sector {
        return Err(NOT_FAT);
    }
    let boot = disk.read_extent(Extent {
        length: sector,
        ..partition
    })?;
    let volume = Volume::parse(&boot, partition).ok_or(NOT_FAT)?;
    if !(volume.first_table.offset | volume.first_table.length).is_multiple_of(sector) {
        return Err(NOT_FAT);
    }
    let mut table = disk.read_extent(volume.first_table)?;
    let run = sizes
        .into_iter()
        .find_map(|bytes| volume.highest_unused_run(&table, bytes));
    let run = run.ok_or(Refusal::NoRoom(
        "its EFI partition has no such room in one piece",
    ))?;

    run.clone()
        .for_each(|cluster| volume.mark_bad(&mut table, cluster));
    let changed = volume.entry(run.start).0.start..volume.entry(run.end - 1).0.end;
    for copy in 0..volume.table_count {
        let offset = volume.first_table.offset + copy * volume.first_table.length;
        patch(disk, offset + changed.start as u64, &table[changed.clone()])?;
    }
    if let Some(offset) = volume.summary {
        let free = volume
            .clusters
            .clone()
            .filter(|&cluster| volume.get(&table, cluster) == 0);
        patch(
            disk,
            offset + FREE_COUNT as u64,
            &(free.count() as u32).to_le_bytes(),
        )?;
    }
    disk.flush()?;
    let offset_of = |cluster| volume.data_offset + (cluster - FIRST_CLUSTER) * volume.cluster_bytes;
    Ok(extent(offset_of(run.start)..offset_of(run.end)))
}

/// Writes bytes that need not be whole sectors.
fn patch(disk: &mut impl BlockDevice, offset: u64, bytes: &[u8]) -> Result<(), DiskError> {
    let sector = u64::from(disk.geometry().sector_size);
    let (start, end) = (offset - offset % sector, offset + bytes.len() as u64);
    let mut sectors = disk.read_extent(extent(start..end.next_multiple_of(sector)))?;
    sectors[(offset - start) as usize..][..bytes.len()].copy_from_slice(bytes);
    disk.write(start, &sectors)
}
