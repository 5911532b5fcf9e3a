//! Finds room for a journal on a disk that is fully partitioned.

mod fat;
mod partitions;
#[cfg(test)]
mod tests;

use falsework_disk_tree::is_zero;
use falsework_orders::Extent;

use super::{
    Refusal,
    record::{Record, SLOT_BYTES},
    route::HEAD_SECTORS,
};
use crate::{BlockDevice, Io, Lens, layout::extent, veil::Seen};

/// A smaller journal would spend its time on flushes.
const LEAST_BYTES: u64 = 256 << 10;

/// The gap before the first partition, or else clusters that are set aside in the EFI partition.
/// The disk is seen through `lens`, so a wrong key finds no table and writes nothing.
pub fn find(disk: &mut impl BlockDevice, lens: &Lens) -> Result<Extent, Refusal> {
    let table = partitions::read(&mut Seen(disk, lens))?;
    let head = HEAD_SECTORS * u64::from(disk.geometry().sector_size);
    let gap = aligned(table.end.max(head), table.first_partition);
    if let Some(run) = unused_run(disk, lens, gap)? {
        return Ok(run);
    }
    let partition = table
        .efi_partition
        .ok_or(Refusal::NoRoom("no EFI partition"))?;
    let sizes = [Io::MAX_BYTES, LEAST_BYTES].map(|bytes| bytes + SLOT_BYTES);
    let clusters = fat::set_aside(&mut Seen(disk, lens), partition, sizes)?;
    Ok(aligned(clusters.offset, clusters.end()))
}

/// The whole slots between two offsets, up to the most that a journal takes.
fn aligned(start: u64, end: u64) -> Extent {
    let start = start.next_multiple_of(SLOT_BYTES);
    extent(start..(end - end % SLOT_BYTES).clamp(start, start + Io::MAX_BYTES))
}

/// The gap's longest run of zeros, if that is enough. Anything else there may be a boot loader.
fn unused_run(
    disk: &mut impl BlockDevice,
    lens: &Lens,
    gap: Extent,
) -> Result<Option<Extent>, Refusal> {
    if gap.length == 0 {
        return Ok(None);
    }
    let (mut start, mut longest) = (gap.offset, extent(0..0));
    let mut slots = disk.read_extent(gap)?;
    for (slot, number) in slots.chunks_mut(SLOT_BYTES as usize).zip(0..) {
        let offset = gap.offset + number * SLOT_BYTES;
        let record = Record::in_slot(slot);
        if record.is_some_and(|record| record.is_midway()) {
            return Err(Refusal::Midway);
        }
        // A conversion that never began leaves a record, and zeros that no key has touched.
        let is_leftover = record.is_some() || is_zero(slot);
        lens.open(offset, slot);
        if !is_leftover && !is_zero(slot) {
            start = offset + SLOT_BYTES;
        } else if offset + SLOT_BYTES - start > longest.length {
            longest = extent(start..offset + SLOT_BYTES);
        }
    }
    Ok((longest.length >= LEAST_BYTES).then_some(longest))
}

/// The little-endian number of `bytes` bytes at `at`.
fn number(data: &[u8], at: usize, bytes: usize) -> u64 {
    (data[at..at + bytes].iter().rev()).fold(0, |number, &byte| number << 8 | u64::from(byte))
}
