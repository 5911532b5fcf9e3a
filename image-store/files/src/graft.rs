//! Lays an unpacked archive over a directory. A file that is as it was keeps its version.

use std::collections::HashSet;

use crate::copy::Copies;
use crate::{Entries, Inode, Number, Place, ROOT, Result, Rights, Time, Tree, Visit};

/// In an image's layer, these names remove a file of the layers below, or all in a directory.
const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";

/// Marks a directory that an archive does not list, and only has files in.
pub const IMPLIED: Time = Time {
    seconds: i64::MIN,
    nanoseconds: 0,
};

/// What becomes of the files that an archive lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Others {
    Kept,
    Removed,
    /// Removed if it has a whiteout for them.
    WhitedOut,
}

pub struct Graft<'g, 'a> {
    target: &'g mut Visit<'a>,
    archive: &'g Tree<'g>,
    others: Others,
    copies: Copies,
    /// Our files with several names that stand for one of the archive's.
    claimed: HashSet<Number>,
}

impl<'g, 'a> Graft<'g, 'a> {
    pub fn onto(
        target: &'g mut Visit<'a>,
        at: &Place,
        archive: &'g Tree,
        others: Others,
    ) -> Result<()> {
        let mut graft = Self {
            target,
            archive,
            others,
            copies: Copies::default(),
            claimed: HashSet::new(),
        };
        graft.directory(at, ROOT)
    }

    fn directory(&mut self, ours: &Place, theirs: Number) -> Result<()> {
        ours.require_open()?;
        self.remove_others(ours, theirs)?;
        let mut entries = Entries::of(theirs);
        while let Some((name, number)) = entries.next(self.archive)? {
            if self.others != Others::WhitedOut || !name.starts_with(WHITEOUT) {
                self.entry(ours, &name, number)?;
            }
        }
        let inode = self.archive.inode(theirs)?;
        let is_as_it_was = ours.inode.mtime == inode.mtime
            && (self.target.tree).is_like(ours.number, self.archive, theirs)?;
        if inode.ctime == IMPLIED || is_as_it_was {
            return Ok(());
        }
        ours.require(Rights::WRITE)?;
        let inode = self.revised(inode, Some(ours));
        (self.target.tree).replace_directory(ours.number, &inode, &self.archive.xattrs(theirs)?)
    }

    fn remove_others(&mut self, ours: &Place, theirs: Number) -> Result<()> {
        let archive = self.archive;
        let has = |name: &[u8]| archive.lookup(theirs, name).map(|found| found.is_some());
        let mut entries = Entries::of(ours.number);
        while let Some((name, number)) = entries.next(&self.target.tree)? {
            let goes = match self.others {
                Others::Kept => break,
                Others::Removed => !has(&name)?,
                Others::WhitedOut => has(OPAQUE)? || has(&[WHITEOUT, &name].concat())?,
            };
            if goes {
                self.remove(ours, &name, &self.target.enter(ours, &name, number)?)?;
            }
        }
        Ok(())
    }

    fn entry(&mut self, above: &Place, name: &[u8], theirs: Number) -> Result<()> {
        let inode = self.archive.inode(theirs)?;
        let old = self.target.below(above, name)?;
        let copy = self.copies.of(theirs, &self.target.tree)?;
        if let Some(old) = &old {
            if old.inode.is_directory() && inode.is_directory() {
                return self.directory(old, theirs);
            }
            if copy == Some(old.number)
                || (copy.is_none() && self.stands_for(old, &inode, theirs)?)
            {
                self.copies.note(theirs, &inode, old.number);
                return Ok(());
            }
            self.remove(above, name, old)?;
        }
        above.require(Rights::WRITE)?;
        let number = match copy {
            Some(copy) => copy,
            None => {
                let revised = self.revised(inode.clone(), old.as_ref());
                self.target.tree.copy(&revised, self.archive, theirs)?
            }
        };
        self.copies.note(theirs, &inode, number);
        self.target.tree.link(above.number, name, number)?;
        // This also checks the length of the path.
        let new = self.target.enter(above, name, number)?;
        match inode.is_directory() {
            true => self.directory(&new, theirs),
            false => Ok(()),
        }
    }

    /// Whether one of our files can stay in the place of one of the archive's.
    fn stands_for(&mut self, ours: &Place, inode: &Inode, theirs: Number) -> Result<bool> {
        // Keeping a file that the actor may not read would confirm a guess at its content.
        Ok(ours.rights().include(Rights::READ)
            && (inode.links == 1 || ours.rights().include(Rights::WRITE))
            && ours.inode.mtime == inode.mtime
            && (self.target.tree).is_like(ours.number, self.archive, theirs)?
            && (ours.inode.links == 1 || self.claimed.insert(ours.number)))
    }

    /// An archive knows no server ACLs, so a file keeps that of the one that it replaces.
    fn revised(&self, mut inode: Inode, replaced: Option<&Place>) -> Inode {
        inode.acl = replaced.and_then(|place| place.inode.acl.clone());
        inode.revise(&self.target.actor.id);
        inode
    }

    fn remove(&mut self, above: &Place, name: &[u8], ours: &Place) -> Result<()> {
        above.require(Rights::WRITE)?;
        self.target.require_throughout(ours, Rights::WRITE)?;
        self.target.tree.unlink(above.number, name, ours.number)
    }
}
