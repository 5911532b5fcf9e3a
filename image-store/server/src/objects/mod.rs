//! Immutable objects, named by their hashes. This layer knows nothing of what they mean.
//!
//! Objects lie in [`pack`]s on a [`shelf`], and an [`index`] of sorted [`run`]s finds them. They
//! arrive by [`Transaction`], all at once or not at all, and leave by a [`sweep`].

mod bucket;
mod combine;
mod index;
mod leases;
mod pack;
mod read_ahead;
mod reindex;
mod run;
mod scan;
mod shelf;
mod survey;
mod sweep;
mod tally;
#[cfg(test)]
mod tests;
mod transaction;
mod transfer;

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use falsework_disk_tree::Hash;
use falsework_log::warning;
use parking_lot::Mutex;

pub use self::bucket::{Bucket, BucketSettings};
use self::index::Index;
use self::leases::Leases;
pub use self::leases::{Horizon, Writer};
use self::pack::Location;
pub use self::pack::Stored;
pub use self::reindex::reindex;
use self::shelf::Shelf;
pub use self::survey::Survey;
pub use self::sweep::Swept;
pub use self::transaction::Transaction;
use crate::error::{Error, Result};
use crate::folder::{self, Folder};

pub struct Objects {
    folder: Arc<Folder>,
    shelf: Shelf,
    index: Index,
    leases: Leases,
    /// Held while files move into the store, or runs are merged.
    landing: Mutex<()>,
}

impl Objects {
    pub fn open(folder: Arc<Folder>, bucket: Option<Bucket>) -> io::Result<Self> {
        let index = Index::new(folder.indexes.clone());
        let objects = Self {
            shelf: Shelf::open(&folder, bucket)?,
            folder,
            index,
            leases: Leases::default(),
            landing: Mutex::default(),
        };
        objects.land()?;
        if objects.index.runs().is_empty() && !pack::list(&objects.folder.packs)?.is_empty() {
            return Err(io::Error::other(
                "it has packs but no index; `falsework-store reindex` rebuilds it",
            ));
        }
        Ok(objects)
    }

    /// Reads an object and checks it against its name. Of several copies, any sound one will do.
    pub fn get(&self, hash: &Hash) -> Result<Option<Stored>> {
        self.get_where(hash, |_| true)
    }

    pub fn writer(&self) -> Writer<'_> {
        self.leases.writer()
    }

    pub fn horizon(&self) -> Horizon {
        self.leases.horizon()
    }

    /// The number of objects, with each copy counted.
    pub fn count(&self) -> u64 {
        self.index.len()
    }

    pub fn pack_bytes(&self) -> io::Result<u64> {
        Ok(self.shelf.list()?.iter().map(|pack| pack.1).sum())
    }

    fn get_where(&self, hash: &Hash, accept: impl Fn(&Location) -> bool) -> Result<Option<Stored>> {
        let mut failed = Vec::new();
        // The index is asked anew after a failure, since a sweep may just have moved the object.
        while let Some(location) = (self.index.find(hash)?.into_iter())
            .find(|location| !failed.contains(location) && accept(location))
        {
            match pack::read(&self.shelf, hash, location) {
                Ok(stored) => return Ok(Some(stored)),
                Err(error) if bucket::is_outage(&error) => return Err(error.into()),
                Err(error) => {
                    let (object, pack) = (hex::encode(hash), location.pack.simple());
                    warning!("object {object} in pack {pack}: {error}");
                    failed.push(location);
                }
            }
        }
        if failed.is_empty() {
            Ok(None)
        } else {
            Err(Error::DamagedObject(*hash))
        }
    }

    /// Moves committed transactions into place. A commit ends with this, and a start begins with it.
    fn land(&self) -> io::Result<()> {
        let _alone = self.landing.lock();
        finish_commits(&self.folder)?;
        self.index.reload()?;
        // Unmerged runs are only slower, and a full disk must not keep the store from starting.
        if let Err(error) = self.index.merge(&self.folder) {
            warning!("the index could not be merged: {error}");
        }
        Ok(())
    }
}

fn finish_commits(folder: &Folder) -> io::Result<()> {
    for transaction in folder::list(&folder.landing)? {
        // Packs go first, so that no run ever names a pack that is absent.
        move_files(&transaction, pack::EXTENSION, &folder.packs)?;
        move_files(&transaction, run::EXTENSION, &folder.indexes)?;
        fs::remove_dir(transaction)?;
    }
    Ok(())
}

fn move_files(from: &Path, extension: &str, to: &Path) -> io::Result<()> {
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        if entry.path().extension() == Some(extension.as_ref()) {
            fs::rename(entry.path(), to.join(entry.file_name()))?;
        }
    }
    folder::sync(to)
}
