//! Reads the two kinds of file that `ext4-view` 1.0 misreads.
//!
//! It takes the flag of an unwritten extent, as `fallocate` leaves in logs and databases, for part of
//! its length, and returns wrong bytes from there on. And it fails at an indirect block that is a
//! hole, as in a sparse file of ext2 or ext3. So each file's mapping is looked over here first. The
//! layout is that of the kernel's Documentation/filesystems/ext4.

use std::io::{self, Read};

use super::blocks::Blocks;
use crate::import::source::Fields;

const MAX_LOG_BLOCK_SIZE: u64 = 6;
const INCOMPAT_RECOVER: u64 = 0x4;
const INCOMPAT_64BIT: u64 = 0x80;
const EXTENTS_FLAG: u64 = 0x8_0000;
const DIRECT_BLOCKS: usize = 12;
const EXTENT_MAGIC: u64 = 0xf30a;
const MAX_TREE_DEPTH: u64 = 5;
/// A longer extent is unwritten, and this much shorter than it says.
const MAX_WRITTEN_BLOCKS: u64 = 1 << 15;
/// Bounds the walk of a tree whose nodes name each other.
const MAX_TREE_ENTRIES: usize = 1 << 20;

pub struct Geometry {
    blocks: Blocks,
    superblock: Fields,
    block_bytes: u64,
}

/// A written part of a file, in bytes.
struct Extent {
    start: u64,
    end: u64,
    on_disk: u64,
}

#[derive(Default)]
struct Map {
    written: Vec<Extent>,
    is_misread: bool,
    entries: usize,
    size: u64,
}

pub struct Content {
    blocks: Blocks,
    written: Vec<Extent>,
    position: u64,
    size: u64,
}

impl Geometry {
    pub fn read(blocks: Blocks) -> io::Result<Self> {
        let superblock = blocks.fields(1024, 1024)?;
        let log_block_size = superblock.le(0x18, 4);
        if log_block_size > MAX_LOG_BLOCK_SIZE {
            return Err(io::Error::other("its block size is above 64 KiB"));
        }
        Ok(Self {
            blocks,
            superblock,
            block_bytes: 1024 << log_block_size,
        })
    }

    pub fn content_if_misread(
        &self,
        file: &ext4_view::File,
        position: u64,
    ) -> io::Result<Option<Content>> {
        let map = self.map(inode_number(file)?, file.metadata().len());
        // Until the journal is replayed, what lies on the disk may be older than what the library sees.
        if self.superblock.le(0x60, 4) & INCOMPAT_RECOVER != 0 {
            return match map {
                Ok(map) if map.is_misread => Err(io::Error::other(
                    "it is sparse or preallocated, and the file system was not cleanly unmounted",
                )),
                _ => Ok(None),
            };
        }
        let map = map?;
        Ok(map.is_misread.then(|| Content {
            blocks: self.blocks.clone(),
            written: map.written,
            position,
            size: map.size,
        }))
    }

    fn map(&self, inode: u64, size: u64) -> io::Result<Map> {
        let superblock = &self.superblock;
        let (per_group, inode_bytes) = (superblock.le(0x28, 4).max(1), superblock.le(0x58, 2));
        let is_wide = superblock.le(0x60, 4) & INCOMPAT_64BIT != 0;
        let descriptor_bytes = if is_wide { superblock.le(0xfe, 2) } else { 32 };
        let at = self.block_bytes.max(2048) + (inode - 1) / per_group * descriptor_bytes;
        let group = self.blocks.fields(at, descriptor_bytes)?;
        let table = (group.le(0x28, 4) << 32 | group.le(0x8, 4)).saturating_mul(self.block_bytes);
        let at = table.saturating_add((inode - 1) % per_group * inode_bytes);
        let inode = self.blocks.fields(at, 128)?;

        let top = Fields(inode[0x28..][..60].into());
        let mut map = Map {
            size,
            ..Map::default()
        };
        if inode.le(0x20, 4) & EXTENTS_FLAG != 0 {
            self.add_node(&top, MAX_TREE_DEPTH, &mut map)?;
            return Ok(map);
        }
        let mut start = 0;
        for slot in 0..DIRECT_BLOCKS + 3 {
            let depth = (slot + 1).saturating_sub(DIRECT_BLOCKS) as u32;
            start = self.add_block(top.le(4 * slot, 4), depth, start, &mut map)?;
        }
        Ok(map)
    }

    /// Adds a block of data, or above depth 0 one of pointers. Returns where its part of the file ends.
    fn add_block(&self, block: u64, depth: u32, start: u64, map: &mut Map) -> io::Result<u64> {
        let end = start + self.block_bytes * (self.block_bytes / 4).pow(depth);
        let on_disk = block * self.block_bytes;
        if start >= map.size || block == 0 {
            map.is_misread |= start < map.size && depth > 0;
            return Ok(end);
        }
        if depth > 0 {
            map.count(1)?;
            let pointers = self.blocks.fields(on_disk, self.block_bytes)?;
            return (0..pointers.len()).step_by(4).try_fold(start, |start, at| {
                self.add_block(pointers.le(at, 4), depth - 1, start, map)
            });
        }
        match map.written.last_mut() {
            Some(last) if last.end == start && last.on_disk + (start - last.start) == on_disk => {
                last.end = end;
            }
            _ => {
                map.count(1)?;
                map.written.push(Extent {
                    start,
                    end,
                    on_disk,
                });
            }
        }
        Ok(end)
    }

    fn add_node(&self, node: &Fields, max_depth: u64, map: &mut Map) -> io::Result<()> {
        let (count, depth) = (node.le(2, 2) as usize, node.le(6, 2));
        map.count(count)?;
        if node.le(0, 2) != EXTENT_MAGIC || depth > max_depth || 12 * (count + 1) > node.len() {
            return Err(io::Error::other("its extent tree is damaged"));
        }
        for at in (1..=count).map(|slot| 12 * slot) {
            if depth > 0 {
                let child = (node.le(at + 8, 2) << 32 | node.le(at + 4, 4)) * self.block_bytes;
                let child = self.blocks.fields(child, self.block_bytes)?;
                self.add_node(&child, depth - 1, map)?;
            } else if node.le(at + 4, 2) > MAX_WRITTEN_BLOCKS {
                map.is_misread = true;
            } else {
                let start = node.le(at, 4) * self.block_bytes;
                map.written.push(Extent {
                    start,
                    end: start + node.le(at + 4, 2) * self.block_bytes,
                    on_disk: (node.le(at + 6, 2) << 32 | node.le(at + 8, 4)) * self.block_bytes,
                });
            }
        }
        Ok(())
    }
}

impl Map {
    fn count(&mut self, entries: usize) -> io::Result<()> {
        self.entries += entries;
        if self.entries > MAX_TREE_ENTRIES {
            return Err(io::Error::other("it has too many fragments"));
        }
        Ok(())
    }
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (position, size) = (self.position, self.size);
        let index = (self.written).partition_point(|extent| extent.end <= position);
        let (end, on_disk) = match self.written.get(index) {
            Some(extent) if (extent.start..extent.end).contains(&position) => {
                let on_disk = extent.on_disk.saturating_add(position - extent.start);
                (extent.end, Some(on_disk))
            }
            Some(extent) if extent.start > position => (extent.start, None),
            _ => (size, None),
        };
        let count = (end.min(size) - position).min(buffer.len() as u64) as usize;
        match on_disk {
            Some(on_disk) => self.blocks.fill(on_disk, &mut buffer[..count])?,
            None => buffer[..count].fill(0),
        }
        self.position += count as u64;
        Ok(count)
    }
}

/// The library tells this only in its debugging output: `File { inode: 12, position: 0, .. }`.
fn inode_number(file: &ext4_view::File) -> io::Result<u64> {
    let text = format!("{file:?}");
    let number = (text.split_once("inode: ")).and_then(|(_, rest)| rest.split(',').next());
    (number.and_then(|number| number.parse().ok()))
        .ok_or_else(|| io::Error::other("its inode's number is unknown"))
}
