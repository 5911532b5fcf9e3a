//! The journal's records, which say how far a conversion has come.

use alloc::vec::Vec;

use falsework_orders::Extent;

const MAGIC: [u8; 16] = *b"FALSEWORK CRYPT\n";
const VERSION: u32 = 1;
/// The fields that the checksum covers, and follows.
const FIELD_BYTES: usize = 88;

/// A record has a physical sector to itself. There are two, written in turn, so that one that a
/// power cut has torn leaves the one before.
pub const SLOT_BYTES: u64 = 4096;
pub const RECORDS_BYTES: u64 = 2 * SLOT_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub conversion: [u8; 16],
    pub journal: Extent,
    pub disk_bytes: u64,
    /// Counts the records. An odd one announces the unit after `position`.
    pub sequence: u64,
    /// All of the route before this is converted.
    pub position: u64,
    /// The size of the unit whose copy is in the journal and which may be half written, or 0.
    pub pending_bytes: u32,
    /// The CRC-32 of that copy.
    pub pending_sum: u32,
}

impl Record {
    /// Where on the disk it belongs.
    pub fn offset(&self) -> u64 {
        self.journal.offset + self.sequence % 2 * SLOT_BYTES
    }

    pub fn to_slot(self) -> Vec<u8> {
        let numbers = [
            self.journal.offset,
            self.journal.length,
            self.disk_bytes,
            self.sequence,
            self.position,
        ];
        let mut slot = [
            &MAGIC[..],
            &VERSION.to_le_bytes(),
            &[0; 4],
            &self.conversion,
            numbers.map(u64::to_le_bytes).as_flattened(),
            &self.pending_bytes.to_le_bytes(),
            &self.pending_sum.to_le_bytes(),
        ]
        .concat();
        slot.extend(crc32fast::hash(&slot).to_le_bytes());
        slot.resize(SLOT_BYTES as usize, 0);
        slot
    }

    /// The record in a slot, unless there is none, or it is damaged or of another version.
    pub fn in_slot(slot: &[u8]) -> Option<Self> {
        let (fields, rest) = slot.split_first_chunk::<FIELD_BYTES>()?;
        let (words, numbers) = (fields.as_chunks::<4>().0, fields.as_chunks::<8>().0);
        let word = |at: usize| u32::from_le_bytes(words[at / 4]);
        let number = |at: usize| u64::from_le_bytes(numbers[at / 8]);
        let is_sound = fields.starts_with(&MAGIC)
            && word(16) == VERSION
            && rest.starts_with(&crc32fast::hash(fields).to_le_bytes());
        let (offset, length) = (number(40), number(48));
        is_sound.then_some(Self {
            conversion: fields[24..40].try_into().ok()?,
            journal: Extent { offset, length },
            disk_bytes: number(56),
            sequence: number(64),
            position: number(72),
            pending_bytes: word(80),
            pending_sum: word(84),
        })
    }

    /// Whether it tells of a disk that is in two forms.
    pub fn is_midway(&self) -> bool {
        self.sequence > 0 && self.position < self.disk_bytes.saturating_sub(self.journal.length)
    }
}
