//! Keeps the log within its size: the oldest segments go, once what is needed of them is written again.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use falsework_files::{self as files, Hash, Objects, Root};
use parking_lot::Mutex;

use super::Host;
use super::notes::Note;
use crate::error::{Error, Result, unless_gone};

/// Notes each object that is read through it, or shown to it.
struct Needs<'a> {
    host: &'a Host,
    names: Mutex<HashSet<Hash>>,
}

impl Needs<'_> {
    fn add<E>(&self, name: &Hash) -> Result<(), E> {
        self.names.lock().insert(*name);
        Ok(())
    }
}

impl Objects for Needs<'_> {
    fn get(&self, name: &Hash) -> io::Result<Vec<u8>> {
        self.add(name).and_then(|()| self.host.far.get(name))
    }

    fn put(&self, name: &Hash, object: &[u8]) -> io::Result<()> {
        self.host.far.put(name, object)
    }
}

impl Host {
    /// Must not run beside a sync, which would move the bases.
    pub fn make_room(&self) -> Result<()> {
        let pinned = *self.pinned_bytes.lock();
        // What is pinned is copied each time round, so the more there is, the longer a round must take.
        let (least, spare) = (self.cache_bytes / 4, self.cache_bytes.max(pinned / 2));
        let spare = if self.log.is_cramped() { least } else { spare };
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
        let needs = Arc::new(Needs {
            host: self,
            names: Mutex::default(),
        });
        let need_new = |(base, root): &(Hash, Hash)| {
            let (base, root) = (Root::load(&*needs, base)?, Root::load(&*needs, root)?);
            Ok(files::each_new_object(
                needs.clone(),
                &base,
                &root,
                &mut |it| needs.add(it),
            )?)
        };
        let need_all = |root| {
            let (root, mut seen) = (Root::load(&*needs, root)?, HashSet::new());
            Ok(files::each_object(
                needs.clone(),
                &root,
                &mut seen,
                &mut |it| needs.add(it),
            )?)
        };
        let [work, orphans] = self.checkpoint()?;
        for pair in &work {
            unless_gone(need_new(pair))?.map_or_else(|| need_all(&pair.1), Ok::<_, Error>)?;
        }
        for orphan in &orphans {
            unless_gone(need_new(orphan))?;
        }
        for view in self.views().iter().filter(|view| view.mount.hoard) {
            unless_gone(self.each_hoarded(&view.mount, needs.clone(), &mut |it| needs.add(it)))?;
        }
        *self.pinned_bytes.lock() = self.log.remove_condemned(&needs.names.lock())?;
        Ok(())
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
