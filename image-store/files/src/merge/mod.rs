//! The three-way merge, by path. Whatever either side has changed is in the result.

mod decide;
mod transfer;

use self::decide::Merge;
use crate::error::invalid;
use crate::{Error, Path, Result, Tree, Visit};

const MAX_LABEL_BYTES: usize = 128;

/// How two changes of one path met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Each side made another file of it, or gave a directory other attributes.
    BothChanged,
    /// We removed what they changed. It is back.
    RemovedHere,
    /// They removed what we changed. It stays.
    RemovedThere,
}

/// What becomes of their side, where both have changed a path.
#[derive(Clone, Copy)]
pub enum Theirs<'l> {
    /// It is saved beside ours, with this label. A directory's attributes become an empty one's.
    Beside(&'l str),
    /// It takes the place of ours. The caller keeps the version that we had.
    Wins,
}

/// A path that somebody must look at.
#[derive(Debug, PartialEq, Eq)]
pub struct Conflict {
    /// Where.
    pub path: Path,
    /// Why.
    pub cause: Cause,
    /// Where their side is, if that is not at `path`.
    pub saved_as: Option<Path>,
}

/// What a merge has to report.
#[derive(Debug, Default)]
pub struct Merged {
    /// The first thousand.
    pub conflicts: Vec<Conflict>,
    /// Of all.
    pub conflict_count: u64,
}

impl<'a> Visit<'a> {
    /// Takes in what has changed from `base` to `theirs`.
    ///
    /// The actor must be able to read all that comes, and to write all that goes.
    pub fn merge(&mut self, base: &Visit, theirs: &Visit, policy: Theirs) -> Result<Merged> {
        if let Theirs::Beside(label) = policy
            && (label.len() > MAX_LABEL_BYTES || label.contains(['/', '\0']))
        {
            return invalid(format!(
                "a label may have {MAX_LABEL_BYTES} bytes, and no /"
            ));
        }
        let root = self.root()?;
        let mut merge = Merge::new(self, base, theirs, policy)?;
        merge.directory(&root, &root, b"", Some(&base.root()?), &theirs.root()?)?;
        merge.finish()
    }

    /// Makes a path what it is in `old`, under the rules of a merge.
    pub fn restore(&mut self, old: &Visit, path: &Path) -> Result<()> {
        let (_, root) = self.tree.commit()?;
        let now = Visit::new(Tree::open(self.tree.map.objects.clone(), root), self.actor);
        let Some((above, name)) = path.split() else {
            return self.merge(&now, old, Theirs::Wins).map(drop);
        };
        let places = [now.find(path)?, old.find(path)?];
        if places.iter().all(Option::is_none) {
            return Err(Error::NotFound(path.clone()));
        }
        let directory = self.make_directory(&above)?;
        let mut merge = Merge::new(self, &now, old, Theirs::Wins)?;
        merge.entry(&directory, name, places)?;
        merge.finish().map(drop)
    }
}
