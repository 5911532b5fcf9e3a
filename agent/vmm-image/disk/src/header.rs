//! The first sector of the state area, and the placeholder that stands in LBA 0 during the finish.

use alloc::vec::Vec;

use falsework_disk_tree::{Hash, hash};
use falsework_orders::StreamOrders;

use crate::layout::Layout;

const MAGIC: [u8; 16] = *b"FALSEWORK STATE\n";
const PLACEHOLDER_MAGIC: [u8; 16] = *b"FALSEWORK LBA 0\n";
const VERSION: u32 = 1;
/// The fields that the checksum covers, and follows.
const FIELD_BYTES: usize = 104;

/// How far a deployment has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Stage {
    /// The fill map says what is on the disk, and the saved table is the guest's.
    Filling = 1,
    /// Everything but LBA 0 is in place. Once the placeholder has gone, that is too.
    Closing = 2,
}

/// Why the disk holds no state that the orders may resume.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    #[error("the disk holds no state")]
    Absent,
    #[error("the state on the disk has version {0}, and this VMM reads version {VERSION}")]
    Version(u32),
    #[error("the header of the state on the disk is damaged")]
    Damaged,
    #[error("the state on the disk belongs to another deployment")]
    Foreign,
    #[error("the state on the disk was written for another image or layout")]
    Mismatch,
    #[error("sector {0} of the fill map is damaged")]
    MapDamaged(u64),
    #[error("the disk is not filled yet, but something else has written its first sector")]
    Overwritten,
    #[error("the disk's first sector is not in its place yet, and its saved copy is damaged")]
    SavedCopyLost,
}

/// What a header says about whose state it heads.
#[derive(Clone, Debug)]
pub struct Header {
    pub deployment: [u8; 16],
    root: Hash,
    /// A digest of all that decides where the saved table and the map lie.
    layout: Hash,
    sector_bytes: usize,
}

impl Header {
    pub fn new(orders: &StreamOrders, layout: &Layout) -> Self {
        let extents = core::iter::once(&layout.state).chain(&layout.withheld);
        let numbers: Vec<u8> = core::iter::once(layout.sector_bytes)
            .chain(extents.flat_map(|extent| [extent.offset, extent.length]))
            .flat_map(u64::to_le_bytes)
            .collect();
        Self {
            deployment: orders.deployment,
            root: orders.root,
            layout: hash(&numbers),
            sector_bytes: layout.sector_bytes as usize,
        }
    }

    pub fn to_sector(&self, stage: Stage) -> Vec<u8> {
        let fields = [
            &MAGIC[..],
            &VERSION.to_le_bytes(),
            &(stage as u32).to_le_bytes(),
            &self.deployment,
            &self.root,
            &self.layout,
        ]
        .concat();
        self.sector(&[&fields, &hash(&fields)])
    }

    /// The closing header, which also vouches for the saved LBA 0.
    pub fn closing(&self, lba_0: &[u8]) -> Vec<u8> {
        let header = self.to_sector(Stage::Closing);
        self.sector(&[&header[..FIELD_BYTES + size_of::<Hash>()], &hash(lba_0)])
    }

    /// The stage that a sector records, if it is this deployment's header.
    pub fn stage_in(&self, sector: &[u8]) -> Result<Stage, Unusable> {
        let (fields, rest) = sector
            .split_first_chunk::<FIELD_BYTES>()
            .filter(|(fields, _)| fields.starts_with(&MAGIC))
            .ok_or(Unusable::Absent)?;
        let version = u32::from_le_bytes([fields[16], fields[17], fields[18], fields[19]]);
        if version != VERSION {
            return Err(Unusable::Version(version));
        }
        if !rest.starts_with(&hash(fields)) {
            return Err(Unusable::Damaged);
        }
        if fields[24..40] != self.deployment {
            return Err(Unusable::Foreign);
        }
        [Stage::Filling, Stage::Closing]
            .into_iter()
            .find(|&stage| self.to_sector(stage).starts_with(fields))
            .ok_or(Unusable::Mismatch)
    }

    /// An LBA 0 that no firmware boots, since it has no partitions and no signature, and that no
    /// guest writes. Zeros would not do: a guest may write those.
    pub fn placeholder(&self) -> Vec<u8> {
        self.sector(&[&PLACEHOLDER_MAGIC, &self.deployment])
    }

    fn sector(&self, parts: &[&[u8]]) -> Vec<u8> {
        let mut sector = parts.concat();
        sector.resize(self.sector_bytes, 0);
        sector
    }
}
