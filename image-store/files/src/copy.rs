//! Comparing and copying files between two trees of the same objects. No chunk is read.

use std::collections::HashMap;

use crate::cursor::Cursor;
use crate::key::Part;
use crate::{Entries, Inode, Number, Result, Tree};

impl Tree<'_> {
    /// Whether two files have the same kind, mode, owner, content and extended attributes.
    pub(crate) fn is_like(&self, number: Number, other: &Tree, theirs: Number) -> Result<bool> {
        if !self.inode(number)?.is_like(&other.inode(theirs)?) {
            return Ok(false);
        }
        for part in [Part::Attribute, Part::Chunk] {
            let [mut left, mut right] = [number, theirs].map(|it| Cursor::at(part, it, &[]));
            loop {
                match (left.next(self)?, right.next(other)?) {
                    (None, None) => break,
                    (one, another) if one != another => return Ok(false),
                    _ => {}
                }
            }
        }
        Ok(true)
    }

    /// Whether two files are one version, with the same versions under the same names below them.
    pub(crate) fn is_same(&self, number: Number, other: &Tree, theirs: Number) -> Result<bool> {
        if self.inode(number)?.version != other.inode(theirs)?.version {
            return Ok(false);
        }
        let [mut left, mut right] = [number, theirs].map(Entries::of);
        loop {
            match (left.next(self)?, right.next(other)?) {
                (None, None) => return Ok(true),
                (Some((name, below)), Some((their_name, their_below)))
                    if name == their_name && self.is_same(below, other, their_below)? => {}
                _ => return Ok(false),
            }
        }
    }

    /// Adds a file with this record, and the content and extended attributes of another tree's.
    ///
    /// It has the same number if that is free, so that a guest's handle of it outlives a merge.
    pub(crate) fn copy(&mut self, inode: &Inode, from: &Tree, theirs: Number) -> Result<Number> {
        let number = match self.find(theirs)? {
            None => theirs,
            Some(_) => self.free_number()?,
        };
        self.create_as(number, inode)?;
        for part in [Part::Attribute, Part::Chunk] {
            let mut pairs = Cursor::at(part, theirs, &[]);
            while let Some((rest, value)) = pairs.next(from)? {
                self.map.set(part.key(number, &rest), Some(value))?;
            }
        }
        Ok(number)
    }
}

/// For each file with several names that has been copied, its copy. So hard links stay links.
#[derive(Default)]
pub struct Copies(HashMap<Number, Number>);

impl Copies {
    pub fn of(&self, theirs: Number, tree: &Tree) -> Result<Option<Number>> {
        match self.0.get(&theirs) {
            Some(&copy) => Ok(tree.find(copy)?.map(|_| copy)),
            None => Ok(None),
        }
    }

    pub fn note(&mut self, theirs: Number, inode: &Inode, copy: Number) {
        if inode.links > 1 && !inode.is_directory() {
            self.0.insert(theirs, copy);
        }
    }
}
