//! Checks that each entry of the index leads to the object that it names. It changes nothing.

use std::collections::HashSet;
use std::io;

use falsework_disk_tree::Hash;
use falsework_log::warning;

use super::bucket::is_outage;
use super::run::Entry;
use super::scan::scan;
use super::tally::Tally;
use super::{Objects, pack};
use crate::error::Result;

const MAX_LISTED: usize = 1000;

pub struct Survey {
    sound: Tally,
    pub bad_count: u64,
    /// The first of them.
    pub bad: Vec<Entry>,
}

impl Survey {
    /// Whether the store had a sound copy of an object when the survey began.
    pub fn has(&self, hash: &Hash) -> io::Result<bool> {
        let copies = self.sound.find(hash)?;
        Ok(copies.iter().any(|&(slot, _)| self.sound.is_marked(slot)))
    }
}

impl Objects {
    /// No sweep may run meanwhile. `progress` is told the bytes that were read, and their total.
    pub fn survey(&self, progress: &dyn Fn(u64, u64)) -> Result<Survey> {
        self.land()?;
        let runs = self.index.runs();
        let (mut sound, packs) = (Tally::new(runs.clone()), self.shelf.list()?);
        let (mut done_bytes, total_bytes) = (0, packs.iter().map(|pack| pack.1).sum());
        for &(id, bytes) in &packs {
            let scanned = scan(&self.shelf, (id, bytes), &mut |entry| {
                let copies = sound.find(&entry.hash)?.into_iter();
                (copies.filter(|copy| copy.1 == entry.location)).for_each(|it| sound.mark(it.0));
                Ok(())
            });
            match scanned {
                Err(error) if is_outage(&error) => return Err(error.into()),
                Err(error) => warning!("pack {}: {error}", id.simple()),
                Ok(_) => {}
            }
            done_bytes += bytes;
            progress(done_bytes, total_bytes);
        }

        // What the scans missed may lie beyond a bad sector, so it is read as a request would.
        let present: HashSet<_> = packs.iter().map(|pack| pack.0).collect();
        let (mut bad, mut bad_count) = (Vec::new(), 0);
        for (number, run) in runs.iter().enumerate() {
            for (position, entry) in (0..).zip(run.entries(0)) {
                let (slot, entry) = ((number, position), entry?);
                if sound.is_marked(slot)
                    || present.contains(&entry.location.pack)
                        && pack::is_sound(&self.shelf, &entry.hash, entry.location)?
                {
                    sound.mark(slot);
                } else {
                    bad_count += 1;
                    bad.extend((bad.len() < MAX_LISTED).then_some(entry));
                }
            }
        }
        Ok(Survey {
            sound,
            bad_count,
            bad,
        })
    }
}
