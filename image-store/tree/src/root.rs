//! The root object, and the arithmetic of the tree that it describes.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use crate::{HASH_BYTES, Hash, ROOT_LEVEL, SECTOR_BYTES};

const MAGIC: [u8; 8] = *b"FWDISK\r\n";
const VERSION: u16 = 1;

// No object exceeds 1 MiB, so that a reader can bound its buffers.
const CHUNK_BYTES: RangeInclusive<u32> = SECTOR_BYTES..=1 << 20;
const FANOUT: RangeInclusive<u32> = 2..=1 << 15;
/// Far enough from `u64::MAX` that offsets within a disk cannot overflow.
const MAX_SIZE_BYTES: u64 = 1 << 60;

/// Why some bytes are not a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum RootError {
    #[error("the object is not the root of a disk")]
    NotARoot,
    #[error("the disk's root has version {0}, and this program reads only version {VERSION}")]
    Version(u16),
    #[error("a chunk of {0} bytes is not a multiple of 512 between 512 bytes and 1 MiB")]
    ChunkBytes(u32),
    #[error("a fanout of {0} is not between 2 and 32768")]
    Fanout(u32),
    #[error("a disk of {0} bytes is empty, too large, or not a whole number of sectors")]
    Size(u64),
    #[error("{0} bytes of padding are a whole sector or more")]
    Padding(u16),
}

/// A valid chunk size and fanout. The default is 64 KiB and 512.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub(crate) chunk_bytes: u32,
    pub(crate) fanout: u32,
}

impl Shape {
    /// Checks a chunk size and a fanout.
    pub fn new(chunk_bytes: u32, fanout: u32) -> Result<Self, RootError> {
        if !CHUNK_BYTES.contains(&chunk_bytes) || !chunk_bytes.is_multiple_of(SECTOR_BYTES) {
            return Err(RootError::ChunkBytes(chunk_bytes));
        }
        if !FANOUT.contains(&fanout) {
            return Err(RootError::Fanout(fanout));
        }
        Ok(Self {
            chunk_bytes,
            fanout,
        })
    }
}

impl Default for Shape {
    fn default() -> Self {
        Self {
            chunk_bytes: 64 << 10,
            fanout: 512,
        }
    }
}

/// The object whose hash names a whole disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Root {
    /// The disk's size, a multiple of 512.
    pub size_bytes: u64,
    /// How many zeros were added to the imported bytes to complete the last sector.
    pub padding_bytes: u16,
    /// The size of each chunk but the last, which may be shorter.
    pub chunk_bytes: u32,
    /// The most children that an object has.
    pub fanout: u32,
    /// The one object of the highest level, or [`HOLE`](crate::HOLE) if the disk is all zeros.
    pub top: Hash,
}

impl Root {
    /// The length of a root object.
    pub const BYTES: usize = 60;

    /// Reads a root object. The caller checks its hash.
    pub fn parse(mut bytes: &[u8]) -> Result<Self, RootError> {
        if take(&mut bytes)? != MAGIC {
            return Err(RootError::NotARoot);
        }
        let version = u16::from_le_bytes(take(&mut bytes)?);
        if version != VERSION {
            return Err(RootError::Version(version));
        }
        let root = Self {
            padding_bytes: u16::from_le_bytes(take(&mut bytes)?),
            chunk_bytes: u32::from_le_bytes(take(&mut bytes)?),
            fanout: u32::from_le_bytes(take(&mut bytes)?),
            size_bytes: u64::from_le_bytes(take(&mut bytes)?),
            top: take(&mut bytes)?,
        };
        if !bytes.is_empty() {
            return Err(RootError::NotARoot);
        }
        Shape::new(root.chunk_bytes, root.fanout)?;
        if !(1..=MAX_SIZE_BYTES).contains(&root.size_bytes)
            || !root.size_bytes.is_multiple_of(SECTOR_BYTES.into())
        {
            return Err(RootError::Size(root.size_bytes));
        }
        if u32::from(root.padding_bytes) >= SECTOR_BYTES {
            return Err(RootError::Padding(root.padding_bytes));
        }
        Ok(root)
    }

    /// Writes the root object.
    pub fn to_bytes(&self) -> Vec<u8> {
        [
            &MAGIC[..],
            &VERSION.to_le_bytes(),
            &self.padding_bytes.to_le_bytes(),
            &self.chunk_bytes.to_le_bytes(),
            &self.fanout.to_le_bytes(),
            &self.size_bytes.to_le_bytes(),
            &self.top,
        ]
        .concat()
    }

    /// The length of what was imported, and so of an export.
    pub fn unpadded_bytes(&self) -> u64 {
        self.size_bytes - u64::from(self.padding_bytes)
    }

    /// The number of chunks, holes included.
    pub fn chunk_count(&self) -> u64 {
        self.size_bytes.div_ceil(self.chunk_bytes.into())
    }

    /// The level of [`top`](Self::top), at least 1.
    pub fn height(&self) -> u8 {
        let mut level = 1;
        while self.span(level) < self.chunk_count() {
            level += 1;
        }
        level
    }

    /// The number of chunks beneath a full object of this level.
    pub fn span(&self, level: u8) -> u64 {
        u64::from(self.fanout).saturating_pow(level.into())
    }

    /// The number of objects of this level, holes included.
    pub fn object_count(&self, level: u8) -> u64 {
        match level {
            ROOT_LEVEL => 1,
            _ if level > self.height() => 0,
            _ => self.chunk_count().div_ceil(self.span(level)),
        }
    }

    /// The uncompressed length of an object, if the tree has one at this address.
    pub fn object_len(&self, level: u8, index: u64) -> Option<usize> {
        if index >= self.object_count(level) {
            return None;
        }
        // All objects of a level are full, but for the last.
        let share = |total: u64, each: u32| (total - index * u64::from(each)).min(each.into());
        Some(match level {
            ROOT_LEVEL => Self::BYTES,
            0 => share(self.size_bytes, self.chunk_bytes) as usize,
            _ => share(self.object_count(level - 1), self.fanout) as usize * HASH_BYTES,
        })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], RootError> {
    let (field, rest) = bytes.split_first_chunk().ok_or(RootError::NotARoot)?;
    *bytes = rest;
    Ok(*field)
}
