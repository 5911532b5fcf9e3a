//! Where the packs lie: in the store's folder, or in a bucket. The index is always in the folder.
//!
//! A store removes the packs that its index does not name, so two must never share a bucket. The
//! folder and the bucket therefore hold the same random mark, and a store that finds another stops.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use uuid::Uuid;

use super::bucket::{Bucket, outage};
use super::pack;
use super::read_ahead::ReadAhead;
use crate::folder::{self, Folder};

const PACKS: &str = "packs/";
const MARK: &str = "mark";
/// A mark is this, its version and a random id.
const MARK_OPENING: &str = "falsework-bucket ";
const MARK_VERSION: &str = "1";
const MAX_MARK_BYTES: usize = 256;

pub enum Shelf {
    Folder(PathBuf),
    Bucket(Box<Remote>),
}

pub struct Remote {
    bucket: Bucket,
    mark: Vec<u8>,
    ahead: ReadAhead,
}

impl Shelf {
    /// The shelf that this folder's index describes. A new folder takes a new bucket.
    pub fn open(folder: &Folder, bucket: Option<Bucket>) -> io::Result<Self> {
        let mut shelf = Self::unchecked(folder, bucket);
        let ours = folder.mark.try_exists()?.then(|| fs::read(&folder.mark));
        let Self::Bucket(remote) = &mut shelf else {
            return ours.map_or(Ok(shelf), |_| Err(no_bucket()));
        };
        let is_empty = |dir| io::Result::Ok(folder::list(dir)?.is_empty());
        match (ours.transpose()?, remote.read_mark()?) {
            (Some(ours), Some(theirs)) if ours == theirs => remote.mark = ours,
            (_, None)
                if is_empty(&folder.indexes)?
                    && is_empty(&folder.landing)?
                    && is_empty(&folder.packs)?
                    && remote.bucket.list(PACKS)?.is_empty() =>
            {
                shelf.mark_folder(folder)?;
                shelf.mark_bucket(folder)?;
            }
            _ => {
                return Err(io::Error::other(
                    "its index is not that of this bucket; check FALSEWORK_STORE_S3_URL, or have `falsework-store reindex` take the bucket over",
                ));
            }
        }
        Ok(shelf)
    }

    /// A shelf that may be another's. A bucket takes and loses no pack until it is marked.
    pub fn unchecked(folder: &Folder, bucket: Option<Bucket>) -> Self {
        bucket.map_or(Self::Folder(folder.packs.clone()), |bucket| {
            Self::Bucket(Box::new(Remote {
                bucket,
                mark: format!("{MARK_OPENING}{MARK_VERSION} {}\n", Uuid::new_v4()).into(),
                ahead: ReadAhead::default(),
            }))
        })
    }

    /// Records that the folder's index describes this shelf.
    pub fn mark_folder(&self, folder: &Folder) -> io::Result<()> {
        match self {
            Self::Folder(_) if folder.mark.try_exists()? => fs::remove_file(&folder.mark),
            Self::Folder(_) => Ok(()),
            Self::Bucket(remote) => folder::publish(remote.draft_mark(folder)?, &folder.mark),
        }
    }

    /// Stops any other store from changing the bucket, unless its mark has an unknown version.
    pub fn mark_bucket(&self, folder: &Folder) -> io::Result<()> {
        match self {
            Self::Folder(_) => Ok(()),
            Self::Bucket(remote) => {
                remote.read_mark()?;
                remote.bucket.put(MARK, remote.draft_mark(folder)?.path())
            }
        }
    }

    /// Moves the packs in `dir` to the bucket, if there is one. Else they stay, to land by renaming.
    pub fn send(&self, dir: &Path) -> io::Result<()> {
        let Self::Bucket(remote) = self else {
            return Ok(());
        };
        let packs = pack::list(dir)?;
        for &(id, _) in &packs {
            remote.bucket.put(&key(id), &pack::path(dir, id))?;
        }
        // Afterwards, since a store that takes the bucket over marks it before it lists the packs.
        remote.check_mark()?;
        (packs.iter()).try_for_each(|&(id, _)| fs::remove_file(pack::path(dir, id)))
    }

    /// Some bytes of a pack, for a reader who may well want the next ones too.
    pub fn read(&self, id: Uuid, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        match self {
            Self::Folder(_) => self.read_afresh(id, offset, length),
            Self::Bucket(remote) => {
                let fetch = |length| remote.fetch(id, offset, length);
                whole(remote.ahead.read(id, offset, length, fetch)?, length)
            }
        }
    }

    /// Some bytes of a pack, as they are now.
    pub fn read_afresh(&self, id: Uuid, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        match self {
            Self::Folder(dir) => {
                let mut bytes = vec![0; length];
                File::open(pack::path(dir, id))?.read_exact_at(&mut bytes, offset)?;
                Ok(bytes)
            }
            Self::Bucket(remote) => whole(remote.fetch(id, offset, length)?, length),
        }
    }

    /// The id and the length of each pack.
    pub fn list(&self) -> io::Result<Vec<(Uuid, u64)>> {
        match self {
            Self::Folder(dir) => pack::list(dir),
            Self::Bucket(remote) => {
                let keys = remote.bucket.list(PACKS)?.into_iter();
                let packs = keys.filter_map(|(name, bytes)| Some((pack::id_in(&name)?, bytes)));
                Ok(packs.collect())
            }
        }
    }

    pub fn length(&self, id: Uuid) -> io::Result<Option<u64>> {
        match self {
            Self::Folder(dir) => match pack::path(dir, id).metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                metadata => Ok(Some(metadata?.len())),
            },
            Self::Bucket(remote) => Ok(remote.bucket.list(&key(id))?.pop().map(|pack| pack.1)),
        }
    }

    pub fn remove(&self, mut ids: impl Iterator<Item = Uuid>) -> io::Result<()> {
        match self {
            Self::Folder(dir) => ids.try_for_each(|id| fs::remove_file(pack::path(dir, id))),
            Self::Bucket(remote) => {
                remote.check_mark()?;
                ids.try_for_each(|id| remote.bucket.delete(&key(id)))
            }
        }
    }
}

impl Remote {
    fn fetch(&self, id: Uuid, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let bytes = self.bucket.get(&key(id), offset, length)?;
        bytes.ok_or(ErrorKind::NotFound.into())
    }

    fn draft_mark(&self, folder: &Folder) -> io::Result<NamedTempFile> {
        let mut draft = folder.draft()?;
        draft.write_all(&self.mark).map(|()| draft)
    }

    fn read_mark(&self) -> io::Result<Option<Vec<u8>>> {
        let mark = self.bucket.get(MARK, 0, MAX_MARK_BYTES)?;
        let text = String::from_utf8_lossy(mark.as_deref().unwrap_or_default());
        match (text.strip_prefix(MARK_OPENING)).and_then(|rest| rest.split_once(' ')) {
            Some((version, _)) if version != MARK_VERSION => Err(outage(format!(
                "its mark has version {version:?}, and this program reads only {MARK_VERSION}"
            ))),
            _ => Ok(mark),
        }
    }

    fn check_mark(&self) -> io::Result<()> {
        match self.read_mark()? {
            Some(mark) if mark == self.mark => Ok(()),
            _ => Err(outage("another store has taken it over")),
        }
    }
}

pub fn no_bucket() -> io::Error {
    io::Error::other("its packs are in a bucket, and FALSEWORK_STORE_S3_URL is not set")
}

fn key(id: Uuid) -> String {
    format!("{PACKS}{}", pack::name(id))
}

fn whole(bytes: Vec<u8>, length: usize) -> io::Result<Vec<u8>> {
    let bytes = Some(bytes).filter(|bytes| bytes.len() == length);
    bytes.ok_or(ErrorKind::UnexpectedEof.into())
}
