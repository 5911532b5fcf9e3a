//! The step before the guest starts: lays a conversion's journal down, or finds it and mends its unit.

use alloc::vec::Vec;

use falsework_orders::{ConversionOrders, ConversionStage, Extent, Report};

use super::{
    Refusal,
    journal::Journal,
    record::{RECORDS_BYTES, Record, SLOT_BYTES},
    route::Route,
};
use crate::{BlockDevice, DiskError, Io, script, veil::Form};

/// `place` is where the journal is, or for fresh orders where it is to be. `report` returns once
/// the control plane has stored what it is given.
pub fn begin(
    orders: &ConversionOrders,
    place: Extent,
    [old, new]: [Form; 2],
    disk: &mut impl BlockDevice,
    report: impl FnOnce(&Report),
) -> Result<Journal, Refusal> {
    let geometry = disk.geometry();
    let is_sound = (place.offset | place.length).is_multiple_of(SLOT_BYTES)
        && (RECORDS_BYTES + SLOT_BYTES..=Io::MAX_BYTES).contains(&place.length);
    let route = Route::new(geometry, place, new.is_plain()).filter(|_| is_sound);
    let mut journal = Journal {
        old,
        new,
        route: route.ok_or(Refusal::Misfit)?,
        record: Record {
            conversion: orders.id,
            journal: place,
            disk_bytes: geometry.size_bytes,
            sequence: 0,
            position: 0,
            pending_bytes: 0,
            pending_sum: 0,
        },
    };
    if orders.converted {
        journal.record.position = journal.route.total_bytes();
        return Ok(journal);
    }
    if orders.journal.is_some() {
        resume(&mut journal, disk)?;
    } else {
        if records(disk, place)?.iter().any(Record::is_midway) {
            return Err(Refusal::Midway);
        }
        let mut slots = journal.record.to_slot();
        slots.resize(RECORDS_BYTES as usize, 0);
        disk.write(place.offset, &slots)?;
        disk.flush()?;
        // No sector may change while orders could still say to start over.
        report(&Report::Conversion(
            journal.progress(ConversionStage::Converting),
        ));
    }
    while journal.record.position < journal.route.prelude_bytes
        && let Some(unit) = journal.next_unit()
    {
        let old = disk.read_extent(unit)?;
        script::run(journal.convert(unit, old), disk)?;
        journal.advance(unit);
    }
    Ok(journal)
}

fn resume(journal: &mut Journal, disk: &mut impl BlockDevice) -> Result<(), Refusal> {
    // After a reset that kept the power on, what is read here may be in the disk's cache alone.
    disk.flush()?;
    let name = |record: &Record| (record.conversion, record.journal, record.disk_bytes);
    let found = records(disk, journal.place())?.into_iter();
    let ours = found.filter(|record| name(record) == name(&journal.record));
    journal.record = ours
        .max_by_key(|record| record.sequence)
        .ok_or(Refusal::Absent)?;

    if journal.record.pending_bytes > 0 {
        let unit = journal.next_unit().ok_or(Refusal::Absent)?;
        let offset = journal.copy_offset();
        let copy = disk.read_extent(Extent { offset, ..unit })?;
        if crc32fast::hash(&copy) != journal.record.pending_sum {
            return Err(Refusal::Damaged(unit.offset));
        }
        script::run(journal.replay(unit, copy), disk)?;
        journal.advance(unit);
    }
    Ok(())
}

fn records(disk: &mut impl BlockDevice, place: Extent) -> Result<Vec<Record>, DiskError> {
    let length = RECORDS_BYTES;
    let slots = disk.read_extent(Extent { length, ..place })?;
    Ok(Vec::from_iter(
        slots
            .chunks(SLOT_BYTES as usize)
            .filter_map(Record::in_slot),
    ))
}
