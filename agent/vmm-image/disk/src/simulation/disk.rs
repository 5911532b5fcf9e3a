//! A disk with a volatile cache, which keeps no promise beyond the ones that ATA makes.

use std::{collections::VecDeque, rc::Rc};

use fastrand::Rng;

use super::pick;
use crate::Extent;

pub type Sector = Rc<[u8]>;

pub struct Disk {
    pub sector_bytes: usize,
    /// What a read returns.
    pub visible: Vec<Sector>,
    /// What outlasts a power cut for certain.
    medium: Vec<Sector>,
    /// The sectors written since they were last flushed, oldest first, each with its serial number.
    cache: VecDeque<(u64, usize, Sector)>,
    /// How many sectors have been written. A flush covers those written before it began.
    pub written: u64,
}

impl Disk {
    pub fn new(sectors: Vec<Sector>) -> Self {
        Self {
            sector_bytes: sectors[0].len(),
            visible: sectors.clone(),
            medium: sectors,
            cache: VecDeque::new(),
            written: 0,
        }
    }

    pub fn read(&self, extent: Extent) -> Vec<u8> {
        let first = self.lba(extent.offset);
        self.visible[first..first + self.lba(extent.length)].concat()
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) {
        self.write_some(offset, data, || true);
    }

    /// A write that failed, or was cut short: only single sectors are atomic.
    pub fn tear(&mut self, offset: u64, data: &[u8], rng: &mut Rng) {
        self.write_some(offset, data, || rng.bool());
    }

    /// A torn write on a disk that does not even keep single sectors whole.
    pub fn shred(&mut self, offset: u64, data: &[u8], rng: &mut Rng) {
        let mut data = data.to_vec();
        let at = rng.usize(..data.len() / self.sector_bytes) * self.sector_bytes;
        rng.fill(&mut data[at + 16..at + self.sector_bytes]);
        self.tear(offset, &data, rng);
    }

    /// Forced unit access: this write is durable, and no other becomes so.
    pub fn write_through(&mut self, offset: u64, data: &[u8]) {
        self.write(offset, data);
        let lbas = self.lba(offset)..self.lba(offset + data.len() as u64);
        self.cache.retain(|(_, lba, _)| !lbas.contains(lba));
        self.medium[lbas.clone()].clone_from_slice(&self.visible[lbas]);
    }

    pub fn flush(&mut self, began_at: u64) {
        let covered = self
            .cache
            .partition_point(|&(serial, ..)| serial < began_at);
        for (_, lba, sector) in self.cache.drain(..covered) {
            self.medium[lba] = sector;
        }
    }

    /// Keeps any subset of the sectors in the cache.
    pub fn lose_power(&mut self, rng: &mut Rng) {
        let kept = pick(rng, &[0.0, 0.2, 0.5, 0.5, 0.8]);
        for (_, lba, sector) in self.cache.drain(..) {
            if rng.f64() < kept {
                self.medium[lba] = sector;
            }
        }
        self.lose_cache();
    }

    /// Drops what is in the cache, as a drive does that cannot write it.
    pub fn lose_cache(&mut self) {
        self.cache.clear();
        self.visible.clone_from(&self.medium);
    }

    fn write_some(&mut self, offset: u64, data: &[u8], mut lands: impl FnMut() -> bool) {
        let lbas = self.lba(offset)..self.lba(offset + data.len() as u64);
        for (lba, sector) in lbas.zip(data.chunks(self.sector_bytes)) {
            if lands() {
                self.visible[lba] = sector.into();
                self.cache
                    .push_back((self.written, lba, self.visible[lba].clone()));
                self.written += 1;
            }
        }
    }

    fn lba(&self, offset: u64) -> usize {
        assert_eq!(offset as usize % self.sector_bytes, 0, "not whole sectors");
        offset as usize / self.sector_bytes
    }
}
