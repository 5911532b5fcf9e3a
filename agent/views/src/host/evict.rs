//! Keeps the log within its size: the oldest segments go, once what is needed of them is written again.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use falsework_files::{self as files, Hash, Objects, Root};
use parking_lot::Mutex;

use super::Host;
use super::notes::Note;
use crate::error::{Error, Result};

const RESERVE_BYTES: u64 = 1 << 30;

/// Keeps each object that is read through it, or shown to it.
struct Keeper<'a> {
    host: &'a Host,
    kept: Mutex<(HashSet<Hash>, u64)>,
}

impl Keeper<'_> {
    fn keep(&self, name: &Hash) -> io::Result<()> {
        let (names, bytes) = &mut *self.kept.lock();
        if names.insert(*name) {
            *bytes += self.host.log.keep(name)?;
        }
        Ok(())
    }
}

impl Objects for Keeper<'_> {
    fn get(&self, name: &Hash) -> io::Result<Vec<u8>> {
        self.keep(name)?;
        self.host.far.get(name)
    }

    fn put(&self, name: &Hash, object: &[u8]) -> io::Result<()> {
        self.host.far.put(name, object)
    }
}

impl Host {
    /// Must not run beside a sync, which would move the bases.
    pub fn make_room(&self) -> Result<()> {
        let is_cramped = self.log.disk_bytes().1 < RESERVE_BYTES;
        self.is_cramped.store(is_cramped, Relaxed);
        let pinned = *self.pinned_bytes.lock();
        // What is pinned is copied each time round, so the more there is, the longer a round must take.
        let (least, spare) = (self.cache_bytes / 4, self.cache_bytes.max(pinned / 2));
        let spare = if is_cramped { least } else { spare };
        let (bytes, recent) = (self.log.bytes(), spare / 4 * 3);
        if bytes <= pinned + spare {
            return Ok(());
        }
        // Should it fail, it is tried again once the log has grown.
        *self.pinned_bytes.lock() = bytes - recent;
        self.evict(pinned + recent)
    }

    pub fn evict(&self, left_bytes: u64) -> Result<()> {
        self.log.condemn(left_bytes)?;
        Note::Mounts(&self.mounts.read().text).write(&self.log)?;
        let keeper = Arc::new(Keeper {
            host: self,
            kept: Mutex::default(),
        });
        let keep_new = |(base, root): &(Hash, Hash)| {
            let (base, root) = (Root::load(&*keeper, base)?, Root::load(&*keeper, root)?);
            files::each_new_object(keeper.clone(), &base, &root, &mut |it| Ok(keeper.keep(it)?))
        };
        let [work, orphans] = self.checkpoint()?;
        work.iter().try_for_each(keep_new)?;
        for orphan in &orphans {
            match keep_new(orphan).map_err(Error::from) {
                // The server has let go of the version that had it.
                Ok(()) | Err(Error::Broken(_)) => {}
                Err(error) => return Err(error),
            }
        }
        for view in self.views().iter().filter(|view| view.mount.hoard) {
            self.each_hoarded(&view.mount, keeper.clone(), &mut |it| Ok(keeper.keep(it)?))?;
        }
        *self.pinned_bytes.lock() = keeper.kept.lock().1;
        Ok(self.log.remove_condemned()?)
    }

    /// Notes every tree anew. Returns each root that the server may lack, after one that it has:
    /// first those of work, then those of orphans.
    fn checkpoint(&self) -> Result<[HashSet<(Hash, Hash)>; 2]> {
        self.write(|trees| {
            let [mut pairs, mut orphans] = [HashSet::new(), HashSet::new()];
            for held in trees.held.values_mut() {
                for orphan in held.orphans.values_mut() {
                    orphans.insert((held.standing.base, orphan.commit()?.0));
                }
            }
            let ids = Vec::from_iter(trees.held.keys().copied());
            trees.restate(&self.log, &ids, |standing, root| {
                pairs.insert((standing.base, root));
                pairs.extend(standing.sealed.as_ref().map(|it| (standing.base, it.root)));
            })?;
            Ok([pairs, orphans])
        })
    }
}
