//! Copies a command out of the guest's memory, and works out what it asks for.

use alloc::{vec, vec::Vec};

use falsework_vmm_disk::{Geometry, Lens, Request};

use super::shadow::{
    FIS_BYTES, FIS_HOST_TO_DEVICE, FIS_IS_COMMAND, FLAGS_WRITE, Fis, MAX_REGIONS, REGION_BYTES,
    TABLE_REGIONS,
};
use crate::{
    Platform,
    ata::{self, Meaning, Protocol},
    regions::{self, Region},
};

const FLAGS_ATAPI: u16 = 1 << 5;
const REGION_LENGTH: u32 = 0x3f_ffff;

/// A command of the guest's, as it stood when it was issued.
pub struct Captured {
    pub flags: u16,
    pub fis: Fis,
    pub protocol: Protocol,
    pub meaning: Meaning,
    /// The buffer. It lies in the guest's memory, except for a trim's, which is `payload`.
    pub regions: Vec<Region>,
    /// Memory of the VMM's that the drive reads or writes in place of the guest's.
    payload: Vec<u8>,
    /// What lies between `payload` and the guest's buffer, in a read or write that is bounced.
    lens: Option<Lens>,
}

impl Captured {
    /// Copies the command whose header is at `header`. Anything malformed becomes [`Meaning::Refused`].
    pub fn new(platform: &impl Platform, header: u64, slot: usize, disk: Geometry) -> Self {
        let [words, table] = read_pairs(platform, header, 1)[0];
        let (flags, region_count, table) = (
            words as u16,
            usize::from((words >> 16) as u16),
            table & !0x7f,
        );
        let mut fis = Fis([0; FIS_BYTES]);
        platform.read_guest(table, &mut fis.0);
        let command = ata::Command::from(fis);

        let entries = read_pairs(
            platform,
            table.wrapping_add(TABLE_REGIONS as u64),
            region_count.min(MAX_REGIONS),
        );
        let regions = entries
            .into_iter()
            .map(|[address, words]| Region {
                address: address & !1,
                length: ((words >> 32) as u32 & REGION_LENGTH | 1) as usize + 1,
            })
            .collect();

        let (protocol, meaning) = match fis.0[1] & FIS_IS_COMMAND {
            0 => (Protocol::Plain, Meaning::Harmless),
            _ => (command.protocol(), command.meaning(disk)),
        };
        let mut captured = Self {
            flags,
            fis,
            protocol,
            meaning,
            regions,
            payload: Vec::new(),
            lens: None,
        };
        let well_formed = fis.0[0] == FIS_HOST_TO_DEVICE
            && flags & FLAGS_ATAPI == 0
            && region_count <= MAX_REGIONS
            && (protocol != Protocol::Queued || command.tag() == slot)
            && captured.buffer_fits(platform);
        if !well_formed {
            captured.meaning = Meaning::Refused;
        } else if let Meaning::Trim { payload_bytes } = meaning {
            captured.keep_payload(platform, payload_bytes, disk);
        }
        captured
    }

    /// Whether this is half of a software reset, and no command.
    pub fn is_reset(&self) -> bool {
        self.fis.0[1] & FIS_IS_COMMAND == 0
    }

    /// The bytes that the command moves, if it is one that the disk logic hears of.
    pub fn transfer_bytes(&self) -> usize {
        match self.meaning {
            Meaning::Read(extent) | Meaning::Write { extent, .. } => extent.length as usize,
            Meaning::Trim { payload_bytes } => payload_bytes,
            _ => 0,
        }
    }

    /// What to ask the disk logic, if anything.
    pub fn request(&self, disk: Geometry, write_cache: bool) -> Option<Request> {
        match self.meaning {
            Meaning::Read(extent) => Some(Request::Read(extent)),
            Meaning::Write { extent, forced } => Some(Request::Write {
                extent,
                durable: forced || !write_cache,
            }),
            Meaning::Trim { .. } => ata::trimmed_extents(&self.payload, disk)
                .filter(|extents| !extents.is_empty())
                .map(Request::Trim),
            Meaning::Flush | Meaning::Sleep | Meaning::SetWriteCache(false) => Some(Request::Flush),
            Meaning::SetWriteCache(true) | Meaning::Harmless | Meaning::Refused => None,
        }
    }

    /// Puts memory of the VMM's in the place of a read's or a write's buffer.
    pub fn bounce(&mut self, platform: &impl Platform, lens: Lens) {
        self.payload = match self.meaning {
            Meaning::Write { extent, .. } => {
                let mut data = self.read_buffer(platform, extent.length as usize);
                lens.seal(extent.offset, &mut data);
                data
            }
            _ => vec![0; self.transfer_bytes()],
        };
        self.lens = Some(lens);
    }

    /// What the drive is to be pointed at, if not at `regions`.
    pub fn bounce_region(&self, platform: &impl Platform) -> Option<Region> {
        self.lens.as_ref().map(|_| Region {
            address: platform.address_of(&self.payload),
            length: self.payload.len(),
        })
    }

    /// Whether the guest's buffer stays empty until [`Self::deliver`].
    pub fn owes_data(&self) -> bool {
        self.lens.is_some() && matches!(self.meaning, Meaning::Read(_))
    }

    /// The command has succeeded. If it is a bounced read, this gives the guest its data.
    pub fn deliver(&mut self, platform: &impl Platform) {
        if let (Some(lens), Meaning::Read(extent)) = (&self.lens, self.meaning) {
            lens.open(extent.offset, &mut self.payload);
            regions::write(platform, &self.regions, 0, &self.payload);
        }
    }

    /// Leaves the payload to a controller that may use it at any later time.
    pub fn abandon_payload(&mut self) {
        core::mem::take(&mut self.payload).leak();
    }

    fn buffer_fits(&self, platform: &impl Platform) -> bool {
        let outward = self.flags & FLAGS_WRITE != 0;
        let direction_agrees = match self.meaning {
            Meaning::Read(_) => !outward,
            Meaning::Write { .. } | Meaning::Trim { .. } => outward,
            _ => true,
        };
        direction_agrees
            && self
                .regions
                .iter()
                .map(|region| region.length)
                .sum::<usize>()
                >= self.transfer_bytes()
            && self
                .regions
                .iter()
                .all(|region| platform.is_guest_memory(region.address, region.length))
    }

    fn read_buffer(&self, platform: &impl Platform, length: usize) -> Vec<u8> {
        let mut data = vec![0; length];
        regions::read(platform, &self.regions, 0, &mut data);
        data
    }

    /// A trim's ranges are part of the command, so the drive must get the copy that was judged.
    fn keep_payload(&mut self, platform: &impl Platform, length: usize, disk: Geometry) {
        let payload = self.read_buffer(platform, length);
        if ata::trimmed_extents(&payload, disk).is_none() {
            self.meaning = Meaning::Refused;
        }
        self.regions = vec![Region {
            address: platform.address_of(&payload),
            length,
        }];
        self.payload = payload;
    }
}

/// Reads 16-byte records, each as two little-endian halves.
fn read_pairs(platform: &impl Platform, address: u64, count: usize) -> Vec<[u64; 2]> {
    let mut bytes = vec![0; count * REGION_BYTES];
    platform.read_guest(address, &mut bytes);
    let records = bytes
        .as_chunks()
        .0
        .iter()
        .map(|record| u128::from_le_bytes(*record));
    records
        .map(|record| [record as u64, (record >> 64) as u64])
        .collect()
}
