//! Combines the tiny packs that small writes leave. It drops no object, and so needs no roots.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use falsework_disk_tree::Hash;
use uuid::Uuid;

use super::pack::{self, Location};
use super::{Objects, Swept, Transaction};
use crate::error::{Error, Result};

const SMALL_PACK_BYTES: u64 = 1 << 20;
/// Fewer are not worth rewriting the index for.
const MIN_PACKS: usize = 8;
/// Bounds the memory for their entries. The rest wait for the next time.
const MAX_BYTES: u64 = 1 << 30;

struct SmallPack {
    bytes: u64,
    objects: BTreeSet<(Location, Hash)>,
}

impl Objects {
    /// No sweep may run meanwhile.
    pub fn combine(&self) -> Result<Swept> {
        self.land()?;
        let mut condemned = HashSet::new();
        let (removed_bytes, moved_bytes) = self
            .copy_small_packs(&mut condemned)
            .inspect_err(|_| self.leases.pardon(&condemned))?;
        self.retire(&condemned, removed_bytes, moved_bytes)
    }

    /// Returns the size of the packs that it condemned, and that of the copies.
    fn copy_small_packs(&self, condemned: &mut HashSet<Uuid>) -> Result<(u64, u64)> {
        let (horizon, packs) = (self.horizon(), self.small_packs()?);
        if packs.len() < MIN_PACKS {
            return Ok((0, 0));
        }
        let (writer, mut removed_bytes) = (self.writer(), 0);
        let mut transaction = Transaction::begin(self, &writer)?;
        for (id, pack) in packs {
            if !self.leases.condemn(id, horizon) {
                continue;
            }
            condemned.insert(id);
            let mut objects = pack.objects.iter();
            match objects.try_for_each(|(_, hash)| self.copy(hash, &mut transaction)) {
                Ok(()) => removed_bytes += pack.bytes,
                // It stays as it is, for a scrub to name.
                Err(Error::DamagedObject(_)) => {
                    condemned.remove(&id);
                    self.leases.pardon(&[id].into());
                }
                Err(error) => return Err(error),
            }
        }
        Ok((removed_bytes, transaction.commit()?))
    }

    /// Only those that the index accounts for to the byte, so that nothing unindexed is lost.
    fn small_packs(&self) -> Result<BTreeMap<Uuid, SmallPack>> {
        let (mut packs, mut room) = (BTreeMap::new(), self.folder.free_bytes()?.min(MAX_BYTES));
        for (id, bytes) in self.shelf.list()? {
            if bytes <= SMALL_PACK_BYTES.min(room) {
                let objects = BTreeSet::new();
                packs.insert(id, SmallPack { bytes, objects });
                room -= bytes;
            }
        }
        if packs.len() < MIN_PACKS {
            return Ok(BTreeMap::new());
        }
        for entry in self.index.runs().iter().flat_map(|run| run.entries(0)) {
            let entry = entry?;
            if let Some(pack) = packs.get_mut(&entry.location.pack) {
                pack.objects.insert((entry.location, entry.hash));
            }
        }
        packs.retain(|_, pack| {
            let lengths = pack.objects.iter().map(|(at, _)| u64::from(at.length));
            pack::HEADER.len() as u64 + lengths.sum::<u64>() == pack.bytes
        });
        Ok(packs)
    }
}
