//! The controller and the firmware between the guest, the VMM and the disk. Everything that the
//! guest is told goes past the oracle here.

use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

use falsework_disk_tree::is_zero;
use fastrand::Rng;

use super::{
    deployment::{Deployment, is_bootable},
    disk::Disk,
    oracle::Oracle,
};
use crate::{
    BlockDevice, Bounce, Controller, DiskError, Event, Extent, Geometry, Io, IoId, Lens, Request,
    Tag, Verdict,
    command::extents,
    conversion::record::{RECORDS_BYTES, SLOT_BYTES},
    errand::Owner,
};

/// Each flush of the VMM's, named for what it makes durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    ZeroedTable,
    FirstState,
    FirstHeader,
    FoundState,
    RecoveredMask,
    RecoveredLba0,
    ChunksBeforeMap,
    Map,
    CarriedWrite,
    Table,
    ClosingHeader,
    MaskedLba0,
    Lba0,
    UnitCopy,
    PendingRecord,
    Unit,
    RetiredRecord,
}

const FIRMWARE: usize = Owner::COUNT as usize;

struct Pending {
    request: Request,
    buffer: Vec<u8>,
    issued_at: u64,
    /// How many sectors the disk had written when this was passed to it.
    passed_at: Option<u64>,
    lens: Lens,
}

struct Errand {
    id: IoId,
    io: Io,
    started_at: u64,
}

pub struct Machine {
    pub deployment: Rc<Deployment>,
    pub disk: Disk,
    pub oracle: Oracle,
    /// How often the disk fails a command.
    pub error_rate: f64,
    /// The VMM's writes here always fail.
    pub bad_extent: Option<Extent>,
    /// The disk acknowledges this flush, and does nothing.
    pub ignored_flush: Option<Flush>,
    /// Firmware fails from the command after this many on: the power has gone.
    pub firmware_fuse: Option<u32>,
    /// The state area is a conversion's journal. A write of the conversion's that is cut short
    /// then ruins one sector altogether.
    pub converts: bool,
    /// What an encrypted fill writes through.
    pub lens: Lens,
    /// How each command ended, and whether well.
    pub outcomes: BTreeMap<Tag, (Verdict, bool)>,
    /// Each command of the VMM's that has completed: its owner, and which flush it was.
    pub completed: Vec<(Owner, Option<Flush>)>,
    /// How many reads of its own the VMM has made.
    pub own_reads: u64,
    events: VecDeque<Event>,
    pending: BTreeMap<Tag, Pending>,
    errands: Vec<Errand>,
    /// Where each owner, and firmware last of all, has written since its last flush.
    last_write: [Option<u64>; FIRMWARE + 1],
    tags: u64,
    rng: Rng,
}

impl Machine {
    pub fn new(deployment: Rc<Deployment>, rng: Rng) -> Self {
        Self {
            disk: Disk::new(deployment.before.clone()),
            oracle: Oracle::new(&deployment.promised),
            deployment,
            error_rate: 0.0,
            bad_extent: None,
            ignored_flush: None,
            firmware_fuse: None,
            converts: false,
            lens: Lens::default(),
            outcomes: BTreeMap::new(),
            completed: Vec::new(),
            own_reads: 0,
            events: VecDeque::new(),
            pending: BTreeMap::new(),
            errands: Vec::new(),
            last_write: [None; _],
            tags: 0,
            rng,
        }
    }

    pub fn queued(&self) -> impl ExactSizeIterator<Item = &Request> {
        self.pending.values().map(|pending| &pending.request)
    }

    pub fn held(&self) -> Vec<Tag> {
        let held = self.pending.iter().filter(|(_, p)| p.passed_at.is_none());
        held.map(|(&tag, _)| tag).collect()
    }

    pub fn has_errands(&self) -> bool {
        !self.errands.is_empty()
    }

    /// Issues a command of the guest's. `data` is what a write carries.
    pub fn issue(&mut self, request: Request, mut data: Vec<u8>) -> Tag {
        let sector_bytes = self.disk.sector_bytes;
        match &request {
            Request::Read(extent) => data = vec![0xee; extent.length as usize],
            Request::Write { extent, .. } => {
                for (lba, sector) in self.deployment.lbas(*extent).zip(data.chunks(sector_bytes)) {
                    self.oracle.allow(lba, &sector.into());
                }
            }
            Request::Trim(extents) => {
                let zeros = vec![0; sector_bytes].into();
                for lba in extents.iter().flat_map(|&at| self.deployment.lbas(at)) {
                    self.oracle.allow(lba, &zeros);
                }
            }
            Request::Flush => {}
        }
        self.issue_unexpected(request, data)
    }

    /// Issues a command that must change nothing.
    pub fn issue_unexpected(&mut self, request: Request, buffer: Vec<u8>) -> Tag {
        self.tags += 1;
        let tag = Tag(self.tags);
        self.events.push_back(Event::Issued(tag, request.clone()));
        let pending = Pending {
            request,
            buffer,
            issued_at: self.oracle.tick(),
            passed_at: None,
            lens: Lens::default(),
        };
        self.pending.insert(tag, pending);
        tag
    }

    /// What happens to commands when there is no VMM.
    pub fn pass_all(&mut self) {
        self.events.clear();
        for tag in self.held() {
            self.answer(tag, Verdict::Pass);
        }
    }

    /// Carries out any one of the commands at the disk. False if there is none.
    pub fn turn_disk(&mut self) -> bool {
        let passed = self.pending.iter().filter(|(_, p)| p.passed_at.is_some());
        let passed: Vec<Tag> = passed.map(|(&tag, _)| tag).collect();
        let count = passed.len() + self.errands.len();
        if count > 0 {
            let (at, succeeds) = (self.rng.usize(..count), self.rng.f64() >= self.error_rate);
            match passed.get(at) {
                Some(&tag) => self.run_guest_command(tag, succeeds),
                None => self.run_errand(at - passed.len(), succeeds),
            }
        }
        count > 0
    }

    /// The VMM's commands overtake the guest's, and succeed.
    pub fn run_errands(&mut self) {
        while self.has_errands() {
            self.run_errand(0, true);
        }
    }

    /// The guest's commands vanish or are cut short. The VMM's own go on.
    pub fn reset_port(&mut self) {
        for tag in self.held() {
            self.pending.remove(&tag);
            self.events.push_back(Event::Withdrawn(tag));
        }
        while let Some(&tag) = self.pending.keys().next() {
            self.run_guest_command(tag, false);
        }
    }

    /// The whole machine stops, in mid-command. The disk keeps its power and its cache.
    pub fn reset(&mut self) {
        self.reset_port();
        while self.has_errands() {
            self.run_errand(0, false);
        }
        self.events.clear();
        self.last_write = [None; _];
        self.oracle.restarted();
    }

    fn run_guest_command(&mut self, tag: Tag, succeeds: bool) {
        let pending = self.pending.get_mut(&tag).unwrap();
        let (disk, rng) = (&mut self.disk, &mut self.rng);
        match (&pending.request, succeeds) {
            (Request::Read(extent), _) => {
                pending.buffer = disk.read(*extent);
                pending.lens.open(extent.offset, &mut pending.buffer);
            }
            (&Request::Write { extent, durable }, _) => match (succeeds, durable) {
                (true, true) => disk.write_through(extent.offset, &pending.buffer),
                (true, false) => disk.write(extent.offset, &pending.buffer),
                (false, _) => disk.tear(extent.offset, &pending.buffer, rng),
            },
            (Request::Trim(extents), _) => {
                for extent in extents {
                    let zeros = vec![0; extent.length as usize];
                    match succeeds {
                        true => disk.write(extent.offset, &zeros),
                        false => disk.tear(extent.offset, &zeros, rng),
                    }
                }
            }
            (Request::Flush, true) => disk.flush(pending.passed_at.unwrap()),
            (Request::Flush, false) => {}
        }
        let result = succeeds.then_some(()).ok_or(DiskError);
        self.events.push_back(Event::Finished(tag, result));
        self.tell_guest(tag, Verdict::Pass, succeeds);
    }

    fn tell_guest(&mut self, tag: Tag, verdict: Verdict, succeeded: bool) {
        let pending = self.pending.remove(&tag).unwrap();
        self.outcomes.insert(tag, (verdict, succeeded));
        let lbas = extents(&pending.request).iter();
        let lbas = lbas.map(|&extent| self.deployment.lbas(extent));
        match pending.request {
            _ if !succeeded => {}
            Request::Read(_) => {
                for (lba, sector) in lbas
                    .flatten()
                    .zip(pending.buffer.chunks(self.disk.sector_bytes))
                {
                    self.oracle.observe(lba, sector);
                }
            }
            Request::Write { durable, .. } => {
                lbas.for_each(|run| self.oracle.confirm(run, durable))
            }
            // This disk reads zeros after a trim. One that the VMM keeps from it promises nothing.
            Request::Trim(_) if verdict == Verdict::Done => {}
            Request::Trim(_) => lbas.for_each(|run| self.oracle.confirm(run, false)),
            Request::Flush => self.oracle.flushed(pending.issued_at),
        }
    }

    fn run_errand(&mut self, at: usize, mut succeeds: bool) {
        let Errand { id, io, started_at } = self.errands.swap_remove(at);
        let (owner, mut read, mut flush) = (Owner::of(id), Vec::new(), None);
        let mut write = |offset, data: &[u8]| {
            let length = data.len() as u64;
            let bad = self.bad_extent;
            succeeds &= bad.is_none_or(|bad| bad.intersection(Extent { offset, length }).is_none());
            self.last_write[owner as usize] = succeeds.then_some(offset);
            match succeeds {
                true => self.disk.write(offset, data),
                false if owner == Owner::Converter => self.disk.shred(offset, data, &mut self.rng),
                false => self.disk.tear(offset, data, &mut self.rng),
            }
        };
        match io {
            Io::Read(extent) => {
                (read, self.own_reads) = (self.disk.read(extent), self.own_reads + 1)
            }
            Io::Write { offset, data } => write(offset, &data),
            Io::Zero(extent) => write(extent.offset, &vec![0; extent.length as usize]),
            Io::Flush => flush = Some(self.flush_for(Some(owner), started_at, succeeds)),
        }
        self.completed.push((owner, flush));
        let result = succeeds.then_some(read).ok_or(DiskError);
        self.events.push_back(Event::Completed(id, result));
    }

    /// Tells which flush this is by who asks for it, and by what they wrote last.
    fn flush_for(&mut self, owner: Option<Owner>, started_at: u64, succeeds: bool) -> Flush {
        let written = self.last_write[owner.map_or(FIRMWARE, |owner| owner as usize)].take();
        let orders = &self.deployment.orders;
        let (header, backup_table) = (orders.state.offset, orders.withheld[1].offset);
        let is_masked = !is_bootable(&self.disk.visible[0]) && !is_zero(&self.disk.visible[0]);
        let flush = match (owner, written) {
            (None, None) => Flush::FoundState,
            (None | Some(Owner::Converter), Some(at)) if self.converts => {
                match at.wrapping_sub(header) {
                    0 => Flush::RetiredRecord,
                    SLOT_BYTES => Flush::PendingRecord,
                    RECORDS_BYTES => Flush::UnitCopy,
                    _ => Flush::Unit,
                }
            }
            (Some(Owner::Converter), _) => panic!("the converter has written nothing to flush"),
            (None, Some(0)) if is_masked => Flush::RecoveredMask,
            (None, Some(0)) => Flush::RecoveredLba0,
            (None, Some(at)) if at == backup_table => Flush::ZeroedTable,
            (None, Some(at)) if at == header => Flush::FirstHeader,
            (None, Some(_)) => Flush::FirstState,
            (Some(Owner::Committer), None) => Flush::ChunksBeforeMap,
            (Some(Owner::Committer), Some(_)) => Flush::Map,
            (Some(Owner::Carrier | Owner::Porter), _) => Flush::CarriedWrite,
            (Some(Owner::Finish), Some(0)) if is_masked => Flush::MaskedLba0,
            (Some(Owner::Finish), Some(0)) => Flush::Lba0,
            (Some(Owner::Finish), Some(at)) if at == header => Flush::ClosingHeader,
            (Some(Owner::Finish), _) => Flush::Table,
            (Some(Owner::Filler), _) => panic!("the filler has no need to flush"),
        };
        if succeeds && self.ignored_flush != Some(flush) {
            self.disk.flush(started_at);
        }
        flush
    }

    fn burn_fuse(&mut self) -> Result<(), DiskError> {
        if let Some(left) = &mut self.firmware_fuse {
            *left = left.checked_sub(1).ok_or(DiskError)?;
        }
        Ok(())
    }
}

impl Controller for Machine {
    fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn answer(&mut self, tag: Tag, verdict: Verdict) {
        assert!(!self.outcomes.contains_key(&tag), "a command ended twice");
        let Some(pending) = self.pending.get_mut(&tag) else {
            return;
        };
        assert!(pending.passed_at.is_none(), "a command got two verdicts");
        match verdict {
            Verdict::Pass => pending.passed_at = Some(self.disk.written),
            _ => self.tell_guest(tag, verdict, verdict == Verdict::Done),
        }
    }

    fn copy_to_guest(&mut self, tag: Tag, at: u64, data: &[u8]) {
        if let Some(pending) = self.pending.get_mut(&tag) {
            pending.buffer[at as usize..][..data.len()].copy_from_slice(data);
        }
    }

    fn copy_from_guest(&mut self, tag: Tag, at: u64, into: &mut [u8]) -> bool {
        let buffer = self.pending.get(&tag).map(|pending| &pending.buffer);
        (buffer.map(|buffer| into.copy_from_slice(&buffer[at as usize..][..into.len()]))).is_some()
    }

    fn start(&mut self, id: IoId, io: Io) {
        if let (Owner::Filler, Io::Write { offset, data }) = (Owner::of(id), &io) {
            let (offset, length) = (*offset, data.len() as u64);
            let (lbas, mut data) = (
                self.deployment.lbas(Extent { offset, length }),
                data.clone(),
            );
            self.lens.open(offset, &mut data);
            for (lba, sector) in lbas.zip(data.chunks(self.disk.sector_bytes)) {
                let is_right = match self.deployment.is_withheld(lba) {
                    true => is_zero(sector),
                    // A trimmed chunk, whose zeros had to be encrypted.
                    false if !self.lens.is_clear() && is_zero(sector) => true,
                    false => *sector == *self.deployment.promised[lba],
                };
                assert!(is_right, "LBA {lba} was filled with what is not the image");
            }
        }
        let started_at = self.disk.written;
        self.errands.push(Errand { id, io, started_at });
    }
}

impl Bounce for Machine {
    fn pass_through(&mut self, tag: Tag, lens: Lens) {
        if let Some(pending) = self.pending.get_mut(&tag) {
            if let Request::Write { extent, .. } = pending.request {
                lens.seal(extent.offset, &mut pending.buffer);
            }
            pending.lens = lens;
        }
        self.answer(tag, Verdict::Pass);
    }
}

impl BlockDevice for Machine {
    fn geometry(&self) -> Geometry {
        Geometry {
            size_bytes: (self.disk.visible.len() * self.disk.sector_bytes) as u64,
            sector_size: self.disk.sector_bytes as u32,
        }
    }

    fn read(&mut self, offset: u64, into: &mut [u8]) -> Result<(), DiskError> {
        self.burn_fuse()?;
        let length = into.len() as u64;
        into.copy_from_slice(&self.disk.read(Extent { offset, length }));
        Ok(())
    }

    fn write(&mut self, offset: u64, data: &[u8]) -> Result<(), DiskError> {
        (self.burn_fuse()).inspect_err(|_| match self.converts {
            true => self.disk.shred(offset, data, &mut self.rng),
            false => self.disk.tear(offset, data, &mut self.rng),
        })?;
        self.last_write[FIRMWARE] = Some(offset);
        self.disk.write(offset, data);
        Ok(())
    }

    fn flush(&mut self) -> Result<(), DiskError> {
        self.burn_fuse()?;
        self.flush_for(None, self.disk.written, true);
        // The power may also go between the last flush and the report.
        self.burn_fuse()
    }
}
