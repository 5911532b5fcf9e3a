//! Immutable objects, named by their hashes. This layer knows nothing of what they mean.
//!
//! Objects lie in [`pack`]s, and an [`index`] of sorted [`run`]s finds them. They arrive by
//! [`Transaction`], all at once or not at all.

mod index;
mod pack;
mod run;
#[cfg(test)]
mod tests;
mod transaction;

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use falsework_disk_tree::Hash;
use parking_lot::Mutex;

use self::index::Index;
pub use self::pack::Stored;
pub use self::transaction::Transaction;
use crate::error::{Error, Result};
use crate::folder::{self, Folder};

pub struct Objects {
    folder: Arc<Folder>,
    index: Index,
    /// Held while files move into the store, or runs are merged.
    landing: Mutex<()>,
}

impl Objects {
    pub fn open(folder: Arc<Folder>) -> io::Result<Self> {
        let index = Index::new(folder.indexes.clone());
        let objects = Self {
            folder,
            index,
            landing: Mutex::default(),
        };
        objects.land()?;
        Ok(objects)
    }

    /// Reads an object and checks it against its name. Of several copies, any sound one will do.
    pub fn get(&self, hash: &Hash) -> Result<Option<Stored>> {
        let mut outcome = Ok(None);
        for location in self.index.find(hash)? {
            match pack::read(&self.folder.packs, hash, location) {
                Ok(stored) => return Ok(Some(stored)),
                Err(error) => {
                    eprintln!(
                        "object {} in pack {}: {error}",
                        hex::encode(hash),
                        location.pack.simple()
                    );
                    outcome = Err(Error::DamagedObject(*hash));
                }
            }
        }
        outcome
    }

    /// The number of objects, with each copy counted.
    pub fn count(&self) -> u64 {
        self.index.len()
    }

    /// Moves committed transactions into place. A commit ends with this, and a start begins with it.
    fn land(&self) -> io::Result<()> {
        let _alone = self.landing.lock();
        for transaction in folder::list(&self.folder.landing)? {
            // Packs go first, so that no run ever names a pack that is absent.
            move_files(&transaction, pack::EXTENSION, &self.folder.packs)?;
            move_files(&transaction, run::EXTENSION, &self.folder.indexes)?;
            fs::remove_dir(transaction)?;
        }
        self.index.reload()?;
        // Unmerged runs are only slower, and a full disk must not keep the store from starting.
        if let Err(error) = self.index.merge(&self.folder) {
            eprintln!("the index could not be merged: {error}");
        }
        Ok(())
    }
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
