//! Frees the space of objects that are no longer wanted, beside readers and writers.
//!
//! Wanted objects are copied out of wasteful packs, then the index forgets those packs, and only
//! then do they go. A crash between any two steps leaves waste for the next sweep, and nothing worse.

use std::collections::{HashMap, HashSet};
use std::ops::Add;

use falsework_disk_tree::Hash;
use serde::Serialize;
use uuid::Uuid;

use super::tally::Tally;
use super::{Horizon, Objects, Transaction};
use crate::error::{Error, Result};

/// A pack is worth rewriting once one part in this many is waste.
const WASTE_DIVISOR: u64 = 4;

/// Names every wanted object to its visitor. Objects that move are laid down in this order.
pub type Walk<'a> = &'a dyn Fn(&mut dyn FnMut(&Hash) -> Result<()>) -> Result<()>;

#[derive(Default, Serialize)]
pub struct Swept {
    pub freed_bytes: u64,
    pub moved_bytes: u64,
}

impl Add for Swept {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            freed_bytes: self.freed_bytes + other.freed_bytes,
            moved_bytes: self.moved_bytes + other.moved_bytes,
        }
    }
}

struct Pack {
    id: Uuid,
    bytes: u64,
    wanted_bytes: u64,
}

impl Objects {
    /// Sweeps run one at a time, in the order of their horizons. If a wanted object is missing, it removes nothing.
    pub fn sweep(&self, horizon: Horizon, wanted: Walk) -> Result<Swept> {
        self.leases.expire(horizon);
        self.land()?;
        let mut packs = self.weigh(wanted)?;
        // The emptiest go first, so that a nearly full disk gains the most from the room it has.
        packs.sort_by_key(|pack| pack.wanted_bytes);
        let mut room = self.folder.free_bytes()?;
        let (mut condemned, mut removed_bytes) = (HashSet::new(), 0);
        for pack in &packs {
            if pack.bytes.saturating_sub(pack.wanted_bytes) >= pack.bytes / WASTE_DIVISOR
                && pack.wanted_bytes <= room
                && self.leases.condemn(pack.id, horizon)
            {
                condemned.insert(pack.id);
                removed_bytes += pack.bytes;
                room -= pack.wanted_bytes;
            }
        }
        if condemned.is_empty() {
            return Ok(Swept::default());
        }

        let moved_bytes = self
            .rescue(wanted, &condemned)
            .inspect_err(|_| self.leases.pardon(&condemned))?;
        self.retire(&condemned, removed_bytes, moved_bytes)
    }

    /// Removes condemned packs, once the copies of their objects are committed.
    pub(super) fn retire(
        &self,
        packs: &HashSet<Uuid>,
        removed_bytes: u64,
        moved_bytes: u64,
    ) -> Result<Swept> {
        if !packs.is_empty() {
            let alone = self.landing.lock();
            self.index.forget(&self.folder, packs)?;
            drop(alone);
            self.leases.retire(packs);
            self.shelf.remove(packs.iter().copied())?;
        }
        Ok(Swept {
            freed_bytes: removed_bytes.saturating_sub(moved_bytes),
            moved_bytes,
        })
    }

    /// Gives an object a home outside the condemned packs.
    pub(super) fn copy(&self, hash: &Hash, transaction: &mut Transaction) -> Result<()> {
        let stored = self.get(hash)?.ok_or(Error::DamagedObject(*hash))?;
        transaction.put(hash, &stored.bytes)
    }

    /// Finds how much of each pack is wanted.
    fn weigh(&self, wanted: Walk) -> Result<Vec<Pack>> {
        let mut census = Census {
            counted: Tally::new(self.index.runs()),
            wanted_bytes: HashMap::new(),
        };
        wanted(&mut |hash| census.count(hash))?;
        let packs = self.shelf.list()?.into_iter();
        Ok(Vec::from_iter(packs.map(|(id, bytes)| Pack {
            id,
            bytes,
            wanted_bytes: census.wanted_bytes.get(&id).copied().unwrap_or(0),
        })))
    }

    /// Copies the wanted objects that lie in condemned packs. Returns the size of the copies.
    fn rescue(&self, wanted: Walk, condemned: &HashSet<Uuid>) -> Result<u64> {
        let writer = self.writer();
        let mut transaction = Transaction::begin(self, &writer)?;
        wanted(&mut |hash| {
            let locations = self.index.find(hash)?;
            if locations.iter().any(|at| condemned.contains(&at.pack)) {
                self.copy(hash, &mut transaction)?;
            }
            Ok(())
        })?;
        Ok(transaction.commit()?)
    }
}

/// Counts each object once, however many disks have it.
struct Census {
    counted: Tally,
    wanted_bytes: HashMap<Uuid, u64>,
}

impl Census {
    fn count(&mut self, hash: &Hash) -> Result<()> {
        let copies = self.counted.find(hash)?;
        if copies.is_empty() {
            return Err(Error::DamagedObject(*hash));
        }
        for (slot, location) in copies {
            if !self.counted.is_marked(slot) {
                self.counted.mark(slot);
                *self.wanted_bytes.entry(location.pack).or_default() += u64::from(location.length);
            }
        }
        Ok(())
    }
}
