//! Adds objects to the store, all or none.
//!
//! A transaction builds its packs and runs in a scratch folder of its own. Renaming that folder is
//! the commit: before it a crash leaves only scratch, and after it the next start finishes the job.
//! Packs for a bucket are sent before that, so a crash may leave some there for the next sweep.

use std::collections::BTreeMap;
use std::{fs, io, mem};

use falsework_disk_tree::Hash;
use tempfile::TempDir;
use uuid::Uuid;

use super::index::Index;
use super::run::{Entry, Run};
use super::shelf::Shelf;
use super::{Objects, Writer, pack};
use crate::error::{Error, Result};
use crate::folder;

const PACK_BYTES: u64 = 256 << 20;
/// Bounds the memory for the open pack's entries, however well its objects compress.
const PACK_OBJECTS: usize = if cfg!(test) { 50 } else { 1 << 16 };

pub struct Transaction<'a> {
    objects: &'a Objects,
    writer: &'a Writer<'a>,
    dir: TempDir,
    /// What is in the sealed packs.
    index: Index,
    pack: Option<pack::Writer>,
    /// What is in the open pack.
    entries: BTreeMap<Hash, pack::Location>,
    stored_bytes: u64,
}

impl<'a> Transaction<'a> {
    pub fn begin(objects: &'a Objects, writer: &'a Writer) -> io::Result<Self> {
        let dir = TempDir::new_in(&objects.folder.scratch)?;
        let index = Index::new(dir.path().into());
        Ok(Self {
            objects,
            writer,
            dir,
            index,
            pack: None,
            entries: BTreeMap::new(),
            stored_bytes: 0,
        })
    }

    /// Adds an object, unless it is there already.
    pub fn put(&mut self, hash: &Hash, object: &[u8]) -> Result<()> {
        if self.has(hash)? {
            return Ok(());
        }
        let pack = match &mut self.pack {
            Some(pack) => pack,
            none => none.insert(pack::Writer::create(self.dir.path())?),
        };
        self.entries.insert(*hash, pack.append(hash, object)?);
        if pack.len() >= PACK_BYTES || self.entries.len() >= PACK_OBJECTS {
            self.seal_pack()?;
        }
        Ok(())
    }

    /// An object that this transaction has stored.
    pub fn get(&mut self, hash: &Hash) -> io::Result<Option<Vec<u8>>> {
        let location = match (self.entries.get(hash), &mut self.pack) {
            (Some(&location), Some(pack)) => pack.flush().map(|()| Some(location))?,
            _ => self.index.find(hash)?.pop(),
        };
        let own = Shelf::Folder(self.dir.path().into());
        (location.map(|at| Ok(pack::read(&own, hash, at)?.bytes))).transpose()
    }

    /// Makes every object durable and readable. Returns the size of the new packs.
    pub fn commit(mut self) -> io::Result<u64> {
        self.seal_pack()?;
        if self.stored_bytes == 0 {
            return Ok(0);
        }
        self.objects.shelf.send(self.dir.path())?;
        let landing = &self.objects.folder.landing;
        folder::sync(self.dir.path())?;
        {
            // Nobody may start to land this transaction before the commit is durable.
            let _alone = self.objects.landing.lock();
            fs::rename(
                self.dir.path(),
                landing.join(Uuid::new_v4().simple().to_string()),
            )?;
            self.dir.disable_cleanup(true);
            folder::sync(landing)?;
        }
        self.objects.land()?;
        Ok(self.stored_bytes)
    }

    fn has(&self, hash: &Hash) -> Result<bool> {
        if self.entries.contains_key(hash) || !self.index.find(hash)?.is_empty() {
            return Ok(true);
        }
        // An old copy is read, not taken on trust: a new image must not inherit damage.
        match self
            .objects
            .get_where(hash, |at| self.writer.lease(at.pack))
        {
            Err(Error::DamagedObject(_)) => Ok(false),
            found => Ok(found?.is_some()),
        }
    }

    fn seal_pack(&mut self) -> io::Result<()> {
        let Some(pack) = self.pack.take() else {
            return Ok(());
        };
        self.writer.lease(pack.id);
        self.stored_bytes += pack.len();
        pack.seal()?;
        let entries = mem::take(&mut self.entries).into_iter();
        let entries = entries.map(|(hash, location)| Ok(Entry { hash, location }));
        Run::write(&self.objects.folder, self.dir.path(), entries)?;
        self.index.reload()?;
        self.index.merge(&self.objects.folder)
    }
}
