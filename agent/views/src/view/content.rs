//! Opening, reading and writing files.

use std::collections::hash_map::Entry;
use std::io::{self, Read};
use std::ops::Range;

use falsework_files::{Kind, Number, Time, Tree};

use super::attributes::drop_capabilities;
use super::permissions::drop_set_ids;
use super::{Changed, EXECUTE, Node, READ, Session, Stat, WRITE};
use crate::error::{Errno, Error, Result, ensure};
use crate::host::Host;

/// Far below the limit on a whole tree's size, so that one file does not use that up.
pub const MAX_FILE_BYTES: u64 = 1 << 50;

impl Session<'_> {
    /// Keeps a file until [`Host::close`] gets the number that this returns, even if it is removed.
    pub fn open(&self, node: Node, wanted: u16) -> Result<(Stat, Number)> {
        self.with(node, |found, _| {
            let site = found.require_file()?;
            if wanted & READ != 0 {
                self.require_readable(&found)?;
            }
            if wanted & WRITE != 0 {
                self.writable(&found)?;
            }
            *self.host.opens.lock().entry(site.number).or_default() += 1;
            Ok((found.stat(), site.number))
        })
    }

    pub fn read(&self, node: Node, offset: u64, length: u32) -> Result<(Stat, Vec<u8>)> {
        self.with(node, |found, trees| {
            let site = found.require_file()?;
            self.require_readable(&found)?;
            (self.caller).require_any_or_ownership(&found.inode, READ | EXECUTE)?;
            let size = found.inode.size;
            let range = offset.min(size)..offset.saturating_add(length.into()).min(size);
            let (tree, mut data) = (
                trees.tree_of(site)?,
                vec![0; (range.end - range.start) as usize],
            );
            let read = tree
                .reader(site.number, range.clone())
                .read_exact(&mut data);
            match read.map_err(Error::from) {
                Ok(()) => Ok((found.stat(), data)),
                Err(Error::Missing(mut names)) => {
                    names.extend(tree.chunks(site.number, range)?);
                    names.sort_unstable();
                    names.dedup();
                    Err(Error::Missing(names))
                }
                Err(error) => Err(error),
            }
        })
    }

    pub fn read_link(&self, node: Node) -> Result<(Stat, Vec<u8>)> {
        self.with(node, |found, _| {
            self.require_readable(&found)?;
            match &found.inode.kind {
                Kind::Symlink { target } => Ok((found.stat(), target.clone())),
                _ => Err(Errno::INVAL.into()),
            }
        })
    }

    /// The first offset from this one on that is in a hole, or that is not.
    pub fn seek(&self, node: Node, offset: u64, wants_hole: bool) -> Result<u64> {
        self.with(node, |found, trees| {
            let site = found.require_file()?;
            self.require_readable(&found)?;
            ensure(offset < found.inode.size, Errno::NXIO)?;
            let extents = trees.tree_of(site)?.extents(site.number)?;
            match (extents.iter().find(|it| it.end > offset), wants_hole) {
                (Some(extent), true) if extent.start <= offset => Ok(extent.end),
                (_, true) => Ok(offset),
                (Some(extent), false) => Ok(extent.start.max(offset)),
                (None, false) => Err(Errno::NXIO.into()),
            }
        })
    }

    pub fn write(&self, node: Node, offset: u64, data: &[u8]) -> Result<Changed> {
        let end = offset.saturating_add(data.len() as u64);
        self.edit(node, end, |tree, number| {
            Ok(tree.write(number, offset, &mut &*data).map(drop)?)
        })
    }

    /// Writes at the end, which is found within the same operation.
    pub fn append(&self, node: Node, data: &[u8]) -> Result<Changed> {
        self.edit(node, 0, |tree, number| {
            let size = tree.inode(number)?.size;
            let end = size.saturating_add(data.len() as u64);
            ensure(end <= MAX_FILE_BYTES, Errno::FBIG)?;
            Ok(tree.write(number, size, &mut &*data).map(drop)?)
        })
    }

    /// Makes a range zeros, and then the file at least `size` long.
    pub fn zero(&self, node: Node, range: Range<u64>, size: u64) -> Result<Changed> {
        self.edit(node, size, |tree, number| {
            for extent in tree.extents(number)? {
                let (start, end) = (extent.start.max(range.start), extent.end.min(range.end));
                tree.write(
                    number,
                    start,
                    &mut io::repeat(0).take(end.saturating_sub(start)),
                )?;
            }
            Ok(tree.resize(number, tree.inode(number)?.size.max(size))?)
        })
    }

    fn edit(
        &self,
        node: Node,
        end: u64,
        mut work: impl FnMut(&mut Tree, Number) -> Result<()>,
    ) -> Result<Changed> {
        ensure(end <= MAX_FILE_BYTES, Errno::FBIG)?;
        self.host.write(|trees| {
            let found = self.view.locate(trees, node)?;
            found.require_file()?;
            let site = self.writable(&found)?;
            // The new version would hold the old one's content, out of the reach of its ACL.
            ensure(!found.is_revoked, Errno::ACCESS)?;
            self.caller.require_any_or_ownership(&found.inode, WRITE)?;
            self.require_room(trees, site)?;
            self.revise(trees, &found, |tree, number| {
                work(tree, number)?;
                self.note_new_content(tree, number)
            })
        })
    }

    pub(super) fn note_new_content(&self, tree: &mut Tree, number: Number) -> Result<()> {
        drop_capabilities(tree, number)?;
        Ok(tree.update(number, |inode| {
            inode.mtime = Time::now();
            if self.caller.uid != 0 {
                drop_set_ids(inode);
            }
        })?)
    }
}

impl Host {
    pub fn close(&self, number: Number) {
        let mut trees = self.trees.write();
        if let Entry::Occupied(mut count) = self.opens.lock().entry(number) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
                (trees.held.values_mut()).for_each(|held| drop(held.orphans.remove(&number)));
            }
        }
    }
}
