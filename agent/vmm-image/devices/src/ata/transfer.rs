//! The data of a command of the guest's, and what the disk logic is to be asked about it.

use alloc::{vec, vec::Vec};

use falsework_vmm_disk::{Geometry, Lens, Request, Verdict};

use super::{Meaning, trimmed_extents};
use crate::{
    Platform,
    regions::{self, Region},
};

pub struct Transfer {
    pub meaning: Meaning,
    /// The buffer. It lies in the guest's memory, except for a trim's, which is `payload`.
    pub regions: Vec<Region>,
    /// Memory of the VMM's that the drive reads or writes in place of the guest's.
    payload: Vec<u8>,
    /// What lies between `payload` and the guest's buffer, in a read or write that is bounced.
    lens: Option<Lens>,
}

impl Transfer {
    /// That of a command which has no buffer, or none yet.
    pub fn without_data(meaning: Meaning) -> Self {
        Self {
            meaning,
            regions: Vec::new(),
            payload: Vec::new(),
            lens: None,
        }
    }

    /// `outward` is the direction that the controller was given. What does not fit becomes [`Meaning::Refused`].
    pub fn new(
        platform: &impl Platform,
        meaning: Meaning,
        regions: Vec<Region>,
        outward: bool,
        disk: Geometry,
    ) -> Self {
        let mut transfer = Self {
            regions,
            ..Self::without_data(meaning)
        };
        if !transfer.buffer_fits(platform, outward) {
            transfer.meaning = Meaning::Refused;
        } else if let Meaning::Trim { payload_bytes } = meaning {
            transfer.keep_payload(platform, payload_bytes, disk);
        }
        transfer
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
            Meaning::Trim { .. } => trimmed_extents(&self.payload, disk)
                .filter(|extents| !extents.is_empty())
                .map(Request::Trim),
            Meaning::Flush | Meaning::Sleep | Meaning::SetWriteCache(false) => Some(Request::Flush),
            Meaning::SetWriteCache(true) | Meaning::Harmless | Meaning::Refused => None,
        }
    }

    /// What becomes of a command that has this verdict. Some flush as a side effect, and the disk
    /// logic can do that part, but not the rest.
    pub fn fate(&self, verdict: Verdict) -> Verdict {
        match (self.meaning, verdict) {
            (Meaning::Sleep | Meaning::SetWriteCache(_), Verdict::Done) => Verdict::Pass,
            _ => verdict,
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

    fn buffer_fits(&self, platform: &impl Platform, outward: bool) -> bool {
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
        if trimmed_extents(&payload, disk).is_none() {
            self.meaning = Meaning::Refused;
        }
        self.regions = vec![Region {
            address: platform.address_of(&payload),
            length,
        }];
        self.payload = payload;
    }
}
