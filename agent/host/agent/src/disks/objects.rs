//! The store's objects, through a cache on the host's disk that all its VMs share.
//!
//! Each is a file named by its hash, and is checked whenever it is read. So nothing here is synced.

use std::fs::{self, File};
use std::io::{self, Read};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use falsework_disk_tree::{Hash, hash};
use lru::LruCache;
use parking_lot::Mutex;

use super::{Error, Result};
use crate::documents;

/// Each has at most 16 KiB, and covers 32 MiB or more of a disk.
const NODES_IN_MEMORY: NonZero<usize> = NonZero::new(2048).unwrap();

/// The image store.
pub trait Origin: Send + Sync {
    /// The first of these objects, and perhaps more.
    fn fetch(&self, names: &[Hash]) -> Result<Vec<Vec<u8>>>;
    /// Stores a batch durably.
    fn send(&self, batch: &[u8]) -> Result<()>;
}

pub struct Objects {
    pub origin: Arc<dyn Origin>,
    folder: PathBuf,
    most_bytes: u64,
    /// Since the last eviction. At first it is enough to bring one about.
    added_bytes: AtomicU64,
    nodes: Mutex<LruCache<Hash, Arc<[u8]>>>,
}

impl Objects {
    pub fn new(origin: Arc<dyn Origin>, folder: PathBuf, most_bytes: u64) -> Self {
        Self {
            origin,
            folder,
            most_bytes,
            added_bytes: most_bytes.into(),
            nodes: Mutex::new(LruCache::new(NODES_IN_MEMORY)),
        }
    }

    /// An object of a tree's upper levels.
    pub fn node(&self, name: &Hash) -> Result<Arc<[u8]>> {
        if let Some(node) = self.nodes.lock().get(name) {
            return Ok(node.clone());
        }
        let node = Arc::<[u8]>::from(self.get(name, Vec::new)?);
        self.nodes.lock().put(*name, node.clone());
        Ok(node)
    }

    /// If the store must be asked, it is also asked for what is likely to be wanted next.
    pub fn get(&self, name: &Hash, likely: impl FnOnce() -> Vec<Hash>) -> Result<Vec<u8>> {
        if let Ok(object) = self.cached(name) {
            return Ok(object);
        }
        let mut names = likely();
        names.retain(|other| other != name && !self.path(other).exists());
        names.insert(0, *name);
        let objects = match self.origin.fetch(&names) {
            // The damage may lie in one that nobody has asked for.
            Err(Error::Broken(_)) if names.len() > 1 => self.origin.fetch(&names[..1]),
            outcome => outcome,
        }?;
        (names.iter().zip(&objects)).for_each(|(name, object)| self.keep(name, object));
        Ok(objects.into_iter().next().expect("the first always comes"))
    }

    /// Brings those of these objects into the cache that it lacks.
    pub fn warm(&self, mut names: Vec<Hash>) -> Result<()> {
        loop {
            names.retain(|name| !self.path(name).exists());
            if names.is_empty() {
                return Ok(());
            }
            let objects = self.origin.fetch(&names)?;
            (names.drain(..objects.len()).zip(&objects))
                .for_each(|(name, it)| self.keep(&name, it));
        }
    }

    /// A failure only means another fetch.
    pub fn keep(&self, name: &Hash, object: &[u8]) {
        let path = self.path(name);
        let _ = fs::create_dir(path.parent().expect("it has a shelf"));
        let _ = documents::publish(&path, object);
        (self.added_bytes).fetch_add(object.len() as u64, Ordering::Relaxed);
    }

    /// Once a tenth of the cache is new, drops what was read longest ago until a tenth is free.
    pub fn evict(&self) -> io::Result<()> {
        if self.added_bytes.load(Ordering::Relaxed) < self.most_bytes / 10 {
            return Ok(());
        }
        self.added_bytes.store(0, Ordering::Relaxed);
        let mut files = Vec::new();
        for shelf in fs::read_dir(&self.folder)? {
            for file in fs::read_dir(shelf?.path())?.flatten() {
                if let Ok(facts) = file.metadata() {
                    files.push((facts.modified()?, facts.len(), file.path()));
                }
            }
        }
        files.sort_unstable();
        let mut bytes: u64 = files.iter().map(|file| file.1).sum();
        for (_, length, path) in files {
            if bytes > self.most_bytes / 10 * 9 && fs::remove_file(path).is_ok() {
                bytes -= length;
            }
        }
        Ok(())
    }

    fn cached(&self, name: &Hash) -> io::Result<Vec<u8>> {
        let (mut file, mut object) = (File::open(self.path(name))?, Vec::new());
        file.read_to_end(&mut object)?;
        let _ = file.set_modified(SystemTime::now());
        (hash(&object) == *name)
            .then_some(object)
            .ok_or(io::ErrorKind::InvalidData.into())
    }

    fn path(&self, name: &Hash) -> PathBuf {
        let (shelf, rest) = name.split_at(1);
        self.folder.join(hex::encode(shelf)).join(hex::encode(rest))
    }
}
