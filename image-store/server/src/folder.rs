//! The store's folder: its layout, its lock, its free space, and durable changes to it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock, statvfs};
use rustix::io::Errno;
use tempfile::NamedTempFile;

use crate::error::{Error, Result};

const FORMAT: &str = "falsework-store 1\n";
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

pub struct Folder {
    pub packs: PathBuf,
    pub indexes: PathBuf,
    /// Committed transactions whose files have yet to move to `packs` and `indexes`.
    pub landing: PathBuf,
    pub uploads: PathBuf,
    /// Work in progress, dropped at each start.
    pub scratch: PathBuf,
    /// Exists if the packs are in a bucket.
    pub mark: PathBuf,
    reserve_bytes: u64,
    _lock: File,
}

impl Folder {
    /// Takes the folder for this process alone, making it if need be.
    pub fn open(dir: &Path, reserve_bytes: u64) -> io::Result<Self> {
        let mut private = DirBuilder::new();
        private.recursive(true).mode(0o700).create(dir)?;
        let dir = &dir.canonicalize()?;
        let lock = lock(dir)?;
        claim(dir)?;

        let subfolder = |name| private.create(dir.join(name)).map(|()| dir.join(name));
        let folder = Self {
            packs: subfolder("packs")?,
            indexes: subfolder("indexes")?,
            landing: subfolder("landing")?,
            uploads: subfolder("uploads")?,
            scratch: subfolder("scratch")?,
            mark: dir.join("mark"),
            reserve_bytes,
            _lock: lock,
        };
        fs::remove_dir_all(&folder.scratch)?;
        private.create(&folder.scratch)?;
        sync(dir)?;
        dir.parent().map_or(Ok(()), sync)?;
        Ok(folder)
    }

    /// The space that is left for images.
    pub fn free_bytes(&self) -> io::Result<u64> {
        let volume = statvfs(&self.scratch)?;
        Ok(volume
            .f_bavail
            .saturating_mul(volume.f_frsize)
            .saturating_sub(self.reserve_bytes))
    }

    /// Stops a writer while there is still room to record why.
    pub fn require_space(&self) -> Result<()> {
        if self.free_bytes()? == 0 {
            Err(Error::NoSpace)
        } else {
            Ok(())
        }
    }

    /// Starts a file for [`publish`].
    pub fn draft(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(&self.scratch)
    }
}

/// A store that was just killed may hold its lock for a moment yet, so this waits a little.
fn lock(dir: &Path) -> io::Result<File> {
    let (file, started) = (File::open(dir)?, Instant::now());
    loop {
        match flock(&file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => return Ok(file),
            Err(Errno::WOULDBLOCK) if started.elapsed() < LOCK_PATIENCE => {
                thread::sleep(Duration::from_millis(20));
            }
            Err(Errno::WOULDBLOCK) => return Err(io::Error::other("another store is using it")),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Checks the folder's version, or marks an empty folder as ours. Any other is someone else's.
fn claim(dir: &Path) -> io::Result<()> {
    let marker = dir.join("format");
    let format = match fs::read_to_string(&marker) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        other => other?,
    };
    if format == FORMAT {
        return Ok(());
    }
    if !format.is_empty() {
        return Err(io::Error::other(format!(
            "its format is {format:?}, and this program reads {FORMAT:?}"
        )));
    }
    if list(dir)?
        .iter()
        .any(|path| *path != marker && !path.ends_with("lost+found"))
    {
        return Err(io::Error::other("it is neither empty nor an image store"));
    }
    let mut file = File::create(marker)?;
    file.write_all(FORMAT.as_bytes())?;
    file.sync_all()?;
    sync(dir)
}

/// Gives a finished file its name. After a power cut it is there whole, or not at all.
pub fn publish(draft: NamedTempFile, path: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    path.parent().map_or(Ok(()), sync)
}

/// Makes a folder's entries durable.
pub fn sync(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

pub fn list(dir: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect()
}

/// The space that a file or a folder takes. What vanishes while it is counted takes none.
pub fn allocated_bytes(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(file) if file.is_file() => file.blocks() * 512,
        _ => list(path)
            .iter()
            .flatten()
            .map(|entry| allocated_bytes(entry))
            .sum(),
    }
}
