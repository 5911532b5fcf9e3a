//! What becomes of each path in a merge.

use super::transfer::Transfer;
use super::{Cause, Conflict, Merged, Theirs};
use crate::diff::{Pairs, Stirred, directory_of, version_of};
use crate::{Path, Place, Result, Rights, Visit};

const LISTED_CONFLICTS: usize = 1000;

pub struct Merge<'m, 'a> {
    transfer: Transfer<'m, 'a>,
    base: &'m Visit<'m>,
    theirs: &'m Visit<'m>,
    policy: Theirs<'m>,
    stirred: Stirred,
    report: Merged,
}

impl<'m, 'a> Merge<'m, 'a> {
    pub fn new(
        ours: &'m mut Visit<'a>,
        base: &'m Visit,
        theirs: &'m Visit,
        policy: Theirs<'m>,
    ) -> Result<Self> {
        Ok(Self {
            transfer: Transfer::new(ours, theirs),
            base,
            theirs,
            policy,
            stirred: Stirred::between(&base.tree, &theirs.tree)?,
            report: Merged::default(),
        })
    }

    pub fn finish(self) -> Result<Merged> {
        self.transfer.finish().map(|()| self.report)
    }

    /// Merges one name of one of our directories, given what it is in the base and in theirs.
    pub fn entry(&mut self, above: &Place, name: &[u8], sides: [Option<Place>; 2]) -> Result<()> {
        let [base, theirs] = sides;
        let ours = self.transfer.ours.below(above, name)?;
        let is_displaced = self.is_displaced([&base, &ours, &theirs])?;
        if let (Some(ours), Some(theirs)) = (directory_of(&ours), directory_of(&theirs))
            && !is_displaced
        {
            return self.directory(above, ours, name, directory_of(&base), theirs);
        }
        if are_same(self.base, &base, self.theirs, &theirs)? {
            return Ok(());
        }
        let is_ours_changed = !are_same(self.base, &base, self.transfer.ours, &ours)?;
        match (&ours, &theirs, directory_of(&base)) {
            (None, None, _) => Ok(()),
            (Some(ours), Some(theirs), _)
                if is_ours_changed && !is_displaced && self.agree(ours, theirs)? =>
            {
                Ok(())
            }
            (Some(ours), Some(theirs), _) => {
                if let (true, Theirs::Beside(label)) = (is_ours_changed, self.policy) {
                    let saved = self.transfer.save(above, name, label, theirs)?;
                    self.transfer.take_below(&saved, theirs)?;
                    return self.conflict(ours, Cause::BothChanged, Some(saved.path));
                }
                self.transfer
                    .replace(above, name, base.as_ref(), ours, theirs)?;
                match is_ours_changed {
                    true => self.conflict(ours, Cause::BothChanged, None),
                    false => Ok(()),
                }
            }
            (None, Some(theirs), _) if !is_ours_changed => self.transfer.add(above, name, theirs),
            (None, Some(theirs), Some(base)) if theirs.inode.is_directory() => {
                self.revive(above, name, base, theirs)
            }
            (None, Some(theirs), _) => {
                self.transfer.add(above, name, theirs)?;
                self.conflict(theirs, Cause::RemovedHere, None)
            }
            (Some(ours), None, _) if !is_ours_changed => self.transfer.remove(above, name, ours),
            (Some(ours), None, Some(base)) if ours.inode.is_directory() => {
                self.prune(above, name, base, ours)
            }
            (Some(ours), None, _) => self.conflict(ours, Cause::RemovedThere, None),
        }
    }

    /// Merges a directory that both sides have. The root is its own `above`, and has no name.
    pub fn directory(
        &mut self,
        above: &Place,
        ours: &Place,
        name: &[u8],
        base: Option<&Place>,
        theirs: &Place,
    ) -> Result<()> {
        self.entries(ours, base, Some(theirs))?;
        let [base_version, our_version, their_version] =
            [base, Some(ours), Some(theirs)].map(|place| place.map(|it| it.inode.version));
        if their_version == base_version || their_version == our_version {
            return Ok(());
        }
        if our_version != base_version {
            if self.agree(ours, theirs)? {
                return Ok(());
            }
            if let Theirs::Beside(label) = self.policy {
                let saved = self.transfer.save(above, name, label, theirs)?;
                return self.conflict(ours, Cause::BothChanged, Some(saved.path));
            }
            self.conflict(ours, Cause::BothChanged, None)?;
        }
        self.transfer.replace_attributes(base, ours, theirs)
    }

    fn entries(
        &mut self,
        ours: &Place,
        base: Option<&Place>,
        theirs: Option<&Place>,
    ) -> Result<()> {
        let mut pairs = Pairs::of([self.base, self.theirs], [base, theirs])?;
        while let Some((name, sides)) = pairs.next(&self.stirred)? {
            self.entry(ours, &name, sides)?;
        }
        Ok(())
    }

    /// Whether they have moved a directory away from this name, and put another in its place.
    ///
    /// Merging the two would leave the first one's number here, and a guest that holds it open
    /// would find the other's files in it.
    fn is_displaced(&self, sides: [&Option<Place>; 3]) -> Result<bool> {
        let [Some(base), Some(ours), Some(theirs)] = sides.map(directory_of) else {
            return Ok(false);
        };
        let is_another = theirs.number != base.number && ours.number == base.number;
        Ok(is_another && self.theirs.tree.find(base.number)?.is_some())
    }

    /// We removed a directory that they changed. Only what they changed comes back.
    fn revive(&mut self, above: &Place, name: &[u8], base: &Place, theirs: &Place) -> Result<()> {
        let (ours, waiting) = (
            self.transfer.take_one(above, name, theirs)?,
            self.transfer.waiting(),
        );
        self.entries(&ours, Some(base), Some(theirs))?;
        if self.transfer.waiting() == waiting && self.is_bare(&ours, base)? {
            return self
                .transfer
                .ours
                .tree
                .unlink(above.number, name, ours.number);
        }
        self.conflict(&ours, Cause::RemovedHere, None)
    }

    /// They removed a directory that we changed. Only what we changed stays.
    fn prune(&mut self, above: &Place, name: &[u8], base: &Place, ours: &Place) -> Result<()> {
        self.entries(ours, Some(base), None)?;
        if self.is_bare(ours, base)? {
            return self.transfer.remove(above, name, ours);
        }
        self.conflict(ours, Cause::RemovedThere, None)
    }

    /// Whether one of our directories is left with no change to keep.
    fn is_bare(&self, ours: &Place, base: &Place) -> Result<bool> {
        let is_empty = self.transfer.ours.tree.is_empty(ours.number)?;
        Ok(is_empty && ours.inode.version == base.inode.version)
    }

    /// Whether both sides made the same change, if at different times.
    fn agree(&self, ours: &Place, theirs: &Place) -> Result<bool> {
        if ours.inode.version == theirs.inode.version {
            return Ok(true);
        }
        // The answer would confirm a guess at either's content.
        ours.require(Rights::READ)?;
        theirs.require(Rights::READ)?;
        Ok(ours.inode.acl == theirs.inode.acl
            && (self.transfer.ours.tree).is_like(ours.number, &self.theirs.tree, theirs.number)?)
    }

    fn conflict(&mut self, place: &Place, cause: Cause, saved_as: Option<Path>) -> Result<()> {
        self.report.conflict_count += 1;
        if self.report.conflicts.len() < LISTED_CONFLICTS {
            self.report.conflicts.push(Conflict {
                path: place.path.clone(),
                cause,
                saved_as,
            });
        }
        Ok(())
    }
}

fn are_same(one: &Visit, at: &Option<Place>, other: &Visit, too: &Option<Place>) -> Result<bool> {
    match (at, too) {
        (Some(at), Some(too)) => one.tree.is_same(at.number, &other.tree, too.number),
        _ => Ok(version_of(at) == version_of(too)),
    }
}
