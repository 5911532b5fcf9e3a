//! One file system, through `ext4-view`. A symbolic link is never followed.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};

use ext4_view::{Ext4, Ext4Error, FileType, Metadata};

use super::blocks::Blocks;
use super::mapping::Geometry;
use super::unreadable;
use crate::inspect::wire::Entry;
use crate::inspect::{MAX_PATH_BYTES, Obstacle};
use crate::spelling::spell;

/// As many as fit in the reader's memory, on both sides of a comparison.
const MAX_CHILDREN: usize = 250_000;

pub type Children = BTreeMap<Vec<u8>, io::Result<Metadata>>;

pub struct FileSystem {
    view: Ext4,
    geometry: Geometry,
    partition: u32,
}

impl FileSystem {
    pub fn open(blocks: Blocks, partition: u32) -> Result<Self, Obstacle> {
        Ok(Self {
            geometry: Geometry::read(blocks.clone()).map_err(unreadable)?,
            view: guarded(|| Ext4::load(Box::new(blocks))).map_err(unreadable)?,
            partition,
        })
    }

    /// Looks at each directory on the way, since the library would follow a link among them.
    pub fn find(&self, path: &[u8]) -> Result<Metadata, Obstacle> {
        let look = |at: &[u8]| {
            guarded(|| match self.view.symlink_metadata(at) {
                Err(Ext4Error::NotFound) => Ok(None),
                other => other.map(Some),
            })
            .map_err(unreadable)?
            .ok_or_else(|| Obstacle::NoSuchFile(spell(path)))
        };
        for slash in memchr::memchr_iter(b'/', path).skip(1) {
            let (above, metadata) = (&path[..slash], look(&path[..slash])?);
            if !metadata.is_dir() {
                let kind = self.describe(above, &metadata);
                return Err(Obstacle::NotADirectory(spell(above), kind));
            }
        }
        look(path)
    }

    /// What can be read of a directory, and why that is not all.
    pub fn children(&self, path: &[u8]) -> (Children, Option<io::Error>) {
        let mut children = Children::new();
        let is_whole = guarded(|| {
            for entry in self.view.read_dir(path)? {
                let entry = entry?;
                if children.len() == MAX_CHILDREN {
                    return Ok(false);
                }
                if entry.file_name() != "." && entry.file_name() != ".." {
                    let name = entry.file_name().as_ref().to_vec();
                    (children.entry(name)).or_insert_with(|| guarded(|| entry.metadata()));
                }
            }
            Ok(true)
        });
        let too_many = || io::Error::other(format!("it has more than {MAX_CHILDREN} entries"));
        let fault = is_whole.map_or_else(Some, |is_whole| (!is_whole).then(too_many));
        (children, fault)
    }

    pub fn entry(&self, path: &[u8], metadata: &Metadata) -> io::Result<Entry> {
        let mtime = metadata.modified();
        let mtime = jiff::Timestamp::new(mtime.seconds(), mtime.nanoseconds() as i32);
        Ok(Entry {
            partition: self.partition,
            path: spell(path),
            kind: kind(metadata).into(),
            size: size(metadata),
            mode: metadata.mode(),
            uid: metadata.uid(),
            gid: metadata.gid(),
            mtime: format!("{:.9}", mtime.map_err(io::Error::other)?),
            target: self.target(path, metadata)?,
        })
    }

    pub fn target(&self, path: &[u8], metadata: &Metadata) -> io::Result<Option<String>> {
        if !metadata.is_symlink() {
            return Ok(None);
        }
        if metadata.len() > MAX_PATH_BYTES as u64 {
            return Err(io::Error::other("the link's target is too long"));
        }
        guarded(|| self.view.read_link(path)).map(|target| Some(spell(target.as_ref())))
    }

    /// What a file is, for a sentence.
    pub fn describe(&self, path: &[u8], metadata: &Metadata) -> String {
        match self.target(path, metadata) {
            Ok(Some(target)) => format!("a symbolic link to {target:?}"),
            _ => format!("a {}", kind(metadata)),
        }
    }

    /// A regular file's bytes, from an offset that lies within it.
    pub fn content(&self, path: &[u8], offset: u64) -> io::Result<Box<dyn Read>> {
        let mut file = guarded(|| self.view.open(path))?;
        if let Some(content) = self.geometry.content_if_misread(&file, offset)? {
            return Ok(Box::new(content));
        }
        guarded(|| file.seek_to(offset))?;
        Ok(Box::new(Guarded(file)))
    }
}

struct Guarded(ext4_view::File);

impl Read for Guarded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        guarded(|| self.0.read_bytes(buffer))
    }
}

/// Some damage makes the library panic. That must cost one file, and not the partition.
fn guarded<T>(work: impl FnOnce() -> Result<T, Ext4Error>) -> io::Result<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(outcome) => outcome.map_err(|error| io::Error::other(error.to_string())),
        Err(_) => Err(io::Error::other("it is damaged")),
    }
}

pub fn join(directory: &[u8], name: &[u8]) -> Vec<u8> {
    [directory.strip_suffix(b"/").unwrap_or(directory), name].join(&b'/')
}

/// A directory's size tells only how it was once used.
pub fn size(metadata: &Metadata) -> u64 {
    if metadata.is_dir() { 0 } else { metadata.len() }
}

fn kind(metadata: &Metadata) -> &'static str {
    match metadata.file_type() {
        FileType::Regular => "file",
        FileType::Directory => "directory",
        FileType::Symlink => "symlink",
        FileType::CharacterDevice => "character-device",
        FileType::BlockDevice => "block-device",
        FileType::Fifo => "fifo",
        FileType::Socket => "socket",
    }
}
