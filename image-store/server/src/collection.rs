//! Collection: keeping the disks and file trees that the control plane names, and dropping the rest.
//!
//! A list of roots is stale as soon as it is made, so a collection begins before the list is read.
//! The control plane records a root before it removes the root's upload. So each disk is either in
//! the list, or had an upload at the beginning, or had a writer then or later. All three are kept.
//! A file tree has no upload. The control plane makes none between the beginning and the list.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use falsework_disk_tree::Hash;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::objects::{Horizon, Objects, Swept};
use crate::trees::Reading;
use crate::uploads::Uploads;

/// Holds the collection that has begun, and is locked while one runs.
#[derive(Default)]
pub struct Collector(Mutex<Option<Collection>>);

struct Collection {
    id: Uuid,
    horizon: Horizon,
    roots: BTreeSet<Hash>,
}

impl Collector {
    /// Begins a collection, in the place of any that was begun and never run.
    pub fn begin(&self, objects: &Objects, uploads: &Uploads) -> Result<Uuid> {
        let mut begun = self.0.try_lock().ok_or(Error::CollectionRunning)?;
        // In this order, since an import records its root before it ceases to be a writer.
        let horizon = objects.horizon();
        let roots = uploads.roots().collect();
        let id = Uuid::new_v4();
        *begun = Some(Collection { id, horizon, roots });
        Ok(id)
    }

    /// Runs a collection to its end.
    pub fn run(&self, objects: &Arc<Objects>, id: Uuid, keep: BTreeSet<Hash>) -> Result<Swept> {
        let mut begun = self.0.try_lock().ok_or(Error::CollectionRunning)?;
        let Collection {
            horizon, mut roots, ..
        } = begun
            .take_if(|collection| collection.id == id)
            .ok_or(Error::NotFound("collection"))?;
        roots.extend(keep);
        let swept = objects.sweep(horizon, &|visit| {
            let mut seen = HashSet::new();
            roots.iter().try_for_each(|&root| {
                let walked = match Disk::open(objects.clone(), root) {
                    Err(Error::NotFound(_)) => Reading(objects).each_name(&root, &mut seen, visit),
                    disk => disk.and_then(|mut disk| disk.each_name(visit)),
                };
                walked.map_err(|error| match error {
                    Error::NotFound(_) | Error::DamagedObject(_) => Error::IncompleteDisk(root),
                    other => other,
                })
            })
        })?;
        Ok(swept + objects.combine()?)
    }

    /// The part of a collection that drops nothing. One that has begun can still be run.
    pub fn combine(&self, objects: &Objects) -> Result<Swept> {
        let _alone = self.0.try_lock().ok_or(Error::CollectionRunning)?;
        objects.combine()
    }

    /// Waits for a collection that runs, and lets none begin or run until `work` is done.
    pub fn hold_off<T>(&self, work: impl FnOnce() -> T) -> T {
        let _alone = self.0.lock();
        work()
    }
}
