//! One bit for each entry that the index had at some moment.

use std::io;
use std::sync::Arc;

use falsework_disk_tree::Hash;

use super::pack::Location;
use super::run::Run;

pub struct Tally {
    runs: Arc<[Run]>,
    bits: Vec<Vec<u8>>,
}

/// A run's position among the runs, and an entry's in that run.
pub type Slot = (usize, u64);

impl Tally {
    pub fn new(runs: Arc<[Run]>) -> Self {
        let bits = |run: &Run| vec![0; run.len.div_ceil(8) as usize];
        Self {
            bits: runs.iter().map(bits).collect(),
            runs,
        }
    }

    pub fn find(&self, hash: &Hash) -> io::Result<Vec<(Slot, Location)>> {
        let mut found = Vec::new();
        for (number, run) in self.runs.iter().enumerate() {
            let entries = run.find(hash)?.into_iter();
            found.extend(entries.map(|(position, location)| ((number, position), location)));
        }
        Ok(found)
    }

    pub fn is_marked(&self, (run, position): Slot) -> bool {
        self.bits[run][position as usize / 8] & (1 << (position % 8)) != 0
    }

    pub fn mark(&mut self, (run, position): Slot) {
        self.bits[run][position as usize / 8] |= 1 << (position % 8);
    }
}
