//! Carries out a merge's decisions, as far as the actor may.

use std::mem;

use crate::copy::Copies;
use crate::path::MAX_NAME_BYTES;
use crate::{Entries, Error, Number, Place, Result, Rights, Visit};

pub struct Transfer<'m, 'a> {
    pub ours: &'m mut Visit<'a>,
    theirs: &'m Visit<'m>,
    copies: Copies,
    /// Their files come after all removals, so that one which has moved finds its number free.
    waiting: Vec<(Place, Vec<u8>, Place)>,
}

impl<'m, 'a> Transfer<'m, 'a> {
    pub fn new(ours: &'m mut Visit<'a>, theirs: &'m Visit) -> Self {
        Self {
            ours,
            theirs,
            copies: Copies::default(),
            waiting: Vec::new(),
        }
    }

    /// How many files have yet to come.
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn finish(mut self) -> Result<()> {
        for (above, name, theirs) in mem::take(&mut self.waiting) {
            let ours = self.link_copy(&above, &name, &theirs)?;
            self.take_below(&ours, &theirs)?;
        }
        Ok(())
    }

    /// Has one of their files come, with all below it.
    pub fn add(&mut self, above: &Place, name: &[u8], theirs: &Place) -> Result<()> {
        self.change_names(above)?;
        (self.waiting).push((above.clone(), name.into(), theirs.clone()));
        Ok(())
    }

    pub fn remove(&mut self, above: &Place, name: &[u8], ours: &Place) -> Result<()> {
        self.change_names(above)?;
        self.ours.require_throughout(ours, Rights::WRITE)?;
        self.ours.tree.unlink(above.number, name, ours.number)
    }

    pub fn replace(
        &mut self,
        above: &Place,
        name: &[u8],
        base: Option<&Place>,
        ours: &Place,
        theirs: &Place,
    ) -> Result<()> {
        if ours.inode.is_directory() || theirs.inode.is_directory() {
            self.remove(above, name, ours)?;
            return self.add(above, name, theirs);
        }
        // This is a change of one file, which needs no right over its directory.
        let theirs = self.successor(base, ours, theirs)?;
        self.ours.tree.unlink(above.number, name, ours.number)?;
        self.waiting.push((above.clone(), name.into(), theirs));
        Ok(())
    }

    /// Gives one of our directories the attributes of theirs.
    pub fn replace_attributes(
        &mut self,
        base: Option<&Place>,
        ours: &Place,
        theirs: &Place,
    ) -> Result<()> {
        let (inode, xattrs) = (
            self.successor(base, ours, theirs)?.inode,
            self.theirs.xattrs(theirs)?,
        );
        (self.ours.tree).replace_directory(ours.number, &inode, &xattrs)
    }

    /// Copies one of their files, but nothing below it, to a name like `name` that neither side uses.
    pub fn save(
        &mut self,
        above: &Place,
        name: &[u8],
        label: &str,
        theirs: &Place,
    ) -> Result<Place> {
        let their_directory = self.theirs.tree.resolve(&above.path)?;
        let mut suffix = format!(".conflict-{label}");
        for attempt in 2.. {
            let stem = &name[..name.len().min(MAX_NAME_BYTES - suffix.len())];
            let name = [stem, suffix.as_bytes()].concat();
            let in_theirs = their_directory.map(|it| self.theirs.tree.lookup(it, &name));
            let in_ours = self.ours.tree.lookup(above.number, &name)?;
            if in_ours.or(in_theirs.transpose()?.flatten()).is_none() {
                return self.take_one(above, &name, theirs);
            }
            suffix = format!(".conflict-{label}-{attempt}");
        }
        unreachable!("a directory has fewer names than there are numbers")
    }

    /// Copies one of their files now, but nothing below it.
    pub fn take_one(&mut self, above: &Place, name: &[u8], theirs: &Place) -> Result<Place> {
        self.change_names(above)?;
        self.link_copy(above, name, theirs)
    }

    /// Copies all that is below one of their files into our copy of it.
    pub fn take_below(&mut self, ours: &Place, theirs: &Place) -> Result<()> {
        let mut entries = Entries::of(theirs.number);
        while let Some((name, number)) = entries.next(&self.theirs.tree)? {
            let below = self.theirs.enter(theirs, &name, number)?;
            let copy = self.link_copy(ours, &name, &below)?;
            self.take_below(&copy, &below)?;
        }
        Ok(())
    }

    fn change_names(&mut self, directory: &Place) -> Result<()> {
        directory.require_open()?;
        directory.require(Rights::WRITE)?;
        self.ours.touch(directory.number)
    }

    /// Their file as it takes the place of ours. It does not undo our change of the ACL.
    fn successor(&self, base: Option<&Place>, ours: &Place, theirs: &Place) -> Result<Place> {
        ours.require(Rights::WRITE)?;
        let mut theirs = theirs.clone();
        if theirs.inode.acl == ours.inode.acl {
            return Ok(theirs);
        }
        if theirs.inode.acl.as_ref() == base.and_then(|base| base.inode.acl.as_ref()) {
            theirs.inode.acl.clone_from(&ours.inode.acl);
            theirs.inode.revise(&self.ours.actor.id);
        } else {
            ours.require(Rights::CHANGE)?;
        }
        Ok(theirs)
    }

    /// The copy keeps the file's version, and so its version ACL.
    fn link_copy(&mut self, above: &Place, name: &[u8], theirs: &Place) -> Result<Place> {
        theirs.require(Rights::READ)?;
        let copy = match self.copies.of(theirs.number, &self.ours.tree)? {
            Some(copy) => copy,
            None => match self.under_another_name(theirs)? {
                Some(same) => same,
                None => (self.ours.tree).copy(&theirs.inode, &self.theirs.tree, theirs.number)?,
            },
        };
        self.copies.note(theirs.number, &theirs.inode, copy);
        self.ours.tree.link(above.number, name, copy)?;
        self.ours.enter(above, name, copy)
    }

    /// Our file to which they have given a further name, if the actor could do so too.
    fn under_another_name(&self, theirs: &Place) -> Result<Option<Number>> {
        if theirs.inode.is_directory() || theirs.inode.links == 1 {
            return Ok(None);
        }
        for path in self.theirs.tree.paths(theirs.number)? {
            match self.ours.find(&path) {
                Ok(Some(ours)) if ours.inode.version == theirs.inode.version => {
                    return Ok(ours.rights().include(Rights::WRITE).then_some(ours.number));
                }
                Ok(_) | Err(Error::Forbidden(..)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
