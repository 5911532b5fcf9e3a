//! The steps that convert one unit, so that a power cut after any of them loses nothing.

use alloc::{vec, vec::Vec};

use falsework_orders::{ConversionProgress, ConversionStage, Extent};

use super::{
    record::{RECORDS_BYTES, Record},
    route::Route,
};
use crate::{Io, Lens, veil::Form};

/// A conversion, and how far it has durably come.
pub struct Journal {
    pub old: Form,
    pub new: Form,
    pub route: Route,
    pub record: Record,
}

impl Journal {
    pub fn place(&self) -> Extent {
        self.record.journal
    }

    /// Where the copy of a unit is kept.
    pub fn copy_offset(&self) -> u64 {
        self.place().offset + RECORDS_BYTES
    }

    pub fn next_unit(&self) -> Option<Extent> {
        let most_bytes = self.place().length - RECORDS_BYTES;
        self.route.unit_at(self.record.position, most_bytes)
    }

    pub fn lens(&self) -> Lens {
        let legs = self.route.cut_at(self.record.position).into_iter();
        let forms =
            legs.flat_map(|(done, rest)| [(done, self.new.clone()), (rest, self.old.clone())]);
        Lens::new(forms, Some(self.place()))
    }

    /// Converts the next unit, which holds `old`. The copy is its new form, unless that is plaintext.
    pub fn convert(&self, unit: Extent, old: Vec<u8>) -> Vec<Io> {
        let copy = match self.new.is_plain() {
            true => old,
            false => {
                let mut data = old;
                self.old.open(unit.offset, &mut data);
                self.new.seal(unit.offset, &mut data);
                data
            }
        };
        let pending = Record {
            sequence: self.record.sequence + 1,
            pending_bytes: unit.length as u32,
            pending_sum: crc32fast::hash(&copy),
            ..self.record
        };
        let keep = write(self.copy_offset(), copy.clone());
        let mut steps = vec![
            keep,
            Io::Flush,
            write(pending.offset(), pending.to_slot()),
            Io::Flush,
        ];
        steps.extend(self.replay(unit, copy));
        steps
    }

    /// Writes a unit from its copy, and retires that. Only then may the guest write the unit, since
    /// a copy that is pending is replayed over it.
    pub fn replay(&self, unit: Extent, mut copy: Vec<u8>) -> Vec<Io> {
        if self.new.is_plain() {
            self.old.open(unit.offset, &mut copy);
        }
        let retired = self.after(unit);
        vec![
            write(unit.offset, copy),
            Io::Flush,
            write(retired.offset(), retired.to_slot()),
            Io::Flush,
        ]
    }

    /// Notes that a unit's steps have all succeeded.
    pub fn advance(&mut self, unit: Extent) {
        self.record = self.after(unit);
    }

    /// Makes ordinary disk of the journal's place. The guest has seen zeros there all along.
    pub fn wipe(&self) -> Vec<Io> {
        let Extent { offset, length } = self.place();
        let mut data = vec![0; length as usize];
        self.new.seal(offset, &mut data);
        vec![write(offset, data), Io::Flush]
    }

    pub fn progress(&self, stage: ConversionStage) -> ConversionProgress {
        ConversionProgress {
            id: self.record.conversion,
            stage,
            journal: self.place(),
            converted_bytes: self.record.position,
            total_bytes: self.route.total_bytes(),
            bytes_per_second: 0,
            pause: None,
        }
    }

    fn after(&self, unit: Extent) -> Record {
        Record {
            sequence: (self.record.sequence | 1) + 1,
            position: self.record.position + unit.length,
            pending_bytes: 0,
            pending_sum: 0,
            ..self.record
        }
    }
}

fn write(offset: u64, data: Vec<u8>) -> Io {
    Io::Write { offset, data }
}
