//! The file or block device behind a target.

use std::{
    fs::{File, OpenOptions},
    io::{self, IoSlice, IoSliceMut, Seek, SeekFrom},
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use rustix::io::{preadv, pwritev, retry_on_intr};

pub const SECTOR_BYTES: usize = 512;

/// What becomes of writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// They are refused.
    ReadOnly,
    /// They are durable after the next flush.
    WriteBack,
    /// They are durable when they are acknowledged.
    WriteThrough,
}

/// Why a file cannot be exported.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum DiskError {
    #[error("{0} cannot be opened: {1}")]
    Open(PathBuf, io::Error),
    #[error("{0} is neither a file nor a block device")]
    NotADisk(PathBuf),
    #[error("{0} is shorter than one sector of 512 bytes")]
    Empty(PathBuf),
}

/// Bytes at offsets, as preadv(2), pwritev(2) and fdatasync(2) treat them.
pub trait Medium: Send + Sync {
    /// Fills the start of `parts`, and returns how many bytes that was.
    fn read(&self, offset: u64, parts: &mut [IoSliceMut]) -> io::Result<usize>;
    /// Writes the start of `parts`, and returns how many bytes that was.
    fn write(&self, offset: u64, parts: &[IoSlice]) -> io::Result<usize>;
    /// Makes all that was written durable.
    fn sync(&self) -> io::Result<()>;
    /// The file to map, for reads that need no copy.
    fn file(&self) -> Option<&File> {
        None
    }
}

impl Medium for File {
    fn read(&self, offset: u64, parts: &mut [IoSliceMut]) -> io::Result<usize> {
        Ok(retry_on_intr(|| preadv(self, parts, offset))?)
    }

    fn write(&self, offset: u64, parts: &[IoSlice]) -> io::Result<usize> {
        Ok(retry_on_intr(|| pwritev(self, parts, offset))?)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn file(&self) -> Option<&File> {
        Some(self)
    }
}

/// A medium as whole sectors.
pub struct Disk {
    medium: Box<dyn Medium>,
    sectors: u64,
    access: Access,
    /// Linux reports a failed write-back once and drops the data, so a later sync proves nothing.
    lost_writes: Mutex<bool>,
}

impl Disk {
    /// A disk on any medium.
    pub fn new(medium: impl Medium + 'static, sectors: u64, access: Access) -> Self {
        Self {
            medium: Box::new(medium),
            sectors,
            access,
            lost_writes: Mutex::new(false),
        }
    }

    /// Opens a file or a block device.
    pub fn open(path: &Path, access: Access) -> Result<Self, DiskError> {
        let failed = |error| DiskError::Open(path.into(), error);
        // Asked first, because opening a pipe would block.
        let kind = path.metadata().map_err(failed)?.file_type();
        if !kind.is_file() && !kind.is_block_device() {
            return Err(DiskError::NotADisk(path.into()));
        }
        let mut file = OpenOptions::new()
            .read(true)
            .write(access != Access::ReadOnly)
            .open(path)
            .map_err(failed)?;
        let bytes = file.seek(SeekFrom::End(0)).map_err(failed)?;
        let (sectors, rest) = (bytes / SECTOR_BYTES as u64, bytes % SECTOR_BYTES as u64);
        if sectors == 0 {
            return Err(DiskError::Empty(path.into()));
        }
        if rest > 0 {
            falsework_log::warning!(
                "the last {rest} bytes of {} are not a whole sector, and are not served",
                path.display()
            );
        }
        Ok(Self::new(file, sectors, access))
    }

    pub(super) fn sectors(&self) -> u64 {
        self.sectors
    }

    pub(super) fn file(&self) -> Option<&File> {
        self.medium.file()
    }

    pub(super) fn access(&self) -> Access {
        self.access
    }

    pub(super) fn read(&self, lba: u64, mut parts: &mut [IoSliceMut]) -> io::Result<()> {
        let mut offset = lba * SECTOR_BYTES as u64;
        while !parts.is_empty() {
            let count = self.medium.read(offset, parts)?;
            if count == 0 {
                return Err(io::Error::other("the file has shrunk"));
            }
            IoSliceMut::advance_slices(&mut parts, count);
            offset += count as u64;
        }
        Ok(())
    }

    pub(super) fn write(&self, lba: u64, mut parts: &mut [IoSlice]) -> io::Result<()> {
        let mut offset = lba * SECTOR_BYTES as u64;
        while !parts.is_empty() {
            let count = self.medium.write(offset, parts)?;
            if count == 0 {
                return Err(io::ErrorKind::WriteZero.into());
            }
            IoSlice::advance_slices(&mut parts, count);
            offset += count as u64;
        }
        if self.access == Access::WriteThrough {
            self.sync()
        } else {
            Ok(())
        }
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        if self.access == Access::ReadOnly {
            return Ok(());
        }
        let mut lost_writes = self.lost_writes.lock();
        if *lost_writes {
            return Err(io::Error::other(
                "an earlier sync failed, so writes may have been lost",
            ));
        }
        self.medium.sync().inspect_err(|_| *lost_writes = true)
    }
}
