//! The order in which a disk is converted.

use falsework_orders::Extent;

use crate::{Geometry, layout::extent};

/// LBA 0 and the primary GPT, and the backup GPT.
pub const HEAD_SECTORS: u64 = 34;
const TAIL_SECTORS: u64 = 33;

/// Every sector but the journal's. A position counts bytes along it.
#[derive(Clone, Debug)]
pub struct Route {
    legs: [Extent; 5],
    /// The bytes at its start that must be converted before the guest starts.
    pub prelude_bytes: u64,
}

impl Route {
    /// No firmware boots a disk whose LBA 0 is ciphertext, and none can rebuild a table whose two
    /// copies are. So those are encrypted first and decrypted last, LBA 0 in a write of its own.
    ///
    /// None if the journal does not lie between the two tables.
    pub fn new(disk: Geometry, journal: Extent, decrypts: bool) -> Option<Self> {
        let sector = u64::from(disk.sector_size);
        let (head, end) = (HEAD_SECTORS * sector, disk.size_bytes);
        let tail = end.checked_sub(TAIL_SECTORS * sector)?;
        if journal.offset < head || journal.end() > tail {
            return None;
        }
        let [lba_0, primary, backup, before, after] = [
            0..sector,
            sector..head,
            tail..end,
            head..journal.offset,
            journal.end()..tail,
        ]
        .map(extent);
        Some(match decrypts {
            true => Self {
                legs: [before, after, backup, primary, lba_0],
                prelude_bytes: 0,
            },
            false => Self {
                legs: [lba_0, primary, backup, before, after],
                prelude_bytes: head + backup.length,
            },
        })
    }

    pub fn total_bytes(&self) -> u64 {
        self.legs.iter().map(|leg| leg.length).sum()
    }

    /// Each leg, cut into the part before `position` and the part after.
    pub fn cut_at(&self, mut position: u64) -> [(Extent, Extent); 5] {
        self.legs.map(|leg| {
            let boundary = leg.offset + position.min(leg.length);
            position = position.saturating_sub(leg.length);
            (extent(leg.offset..boundary), extent(boundary..leg.end()))
        })
    }

    /// The unit that follows `position`, unless that is the end.
    pub fn unit_at(&self, position: u64, most_bytes: u64) -> Option<Extent> {
        let (_, rest) = (self.cut_at(position).into_iter()).find(|(_, rest)| rest.length > 0)?;
        let length = rest.length.min(most_bytes);
        Some(Extent { length, ..rest })
    }
}
