//! What differs between two versions of a tree, by path.

use std::collections::HashSet;
use std::ops::ControlFlow;

use crate::key::split_number;
use crate::map::Difference;
use crate::{Entries, Number, Path, Place, Result, Tree, Visit};

/// A path whose file was added, removed or replaced by another version.
pub struct Change {
    /// What was there.
    pub before: Option<Place>,
    /// What is there.
    pub after: Option<Place>,
}

impl Change {
    /// Where.
    pub fn path(&self) -> &Path {
        let place = self.before.as_ref().or(self.after.as_ref());
        &place.expect("a change has a side").path
    }
}

impl Visit<'_> {
    /// Up to `limit` changes since `old`, at or below `path`, with paths after `after`.
    ///
    /// A directory that the actor may not read on either side is not looked into.
    pub fn diff(
        &self,
        old: &Visit,
        path: &Path,
        after: Option<&Path>,
        limit: usize,
    ) -> Result<Vec<Change>> {
        let mut diff = Diff {
            stirred: Stirred::between(&old.tree, &self.tree)?,
            sides: [old, self],
            after,
            limit,
            changes: Vec::new(),
        };
        let _ = diff.compare([old.find(path)?, self.find(path)?])?;
        Ok(diff.changes)
    }
}

struct Diff<'a> {
    sides: [&'a Visit<'a>; 2],
    stirred: Stirred,
    after: Option<&'a Path>,
    limit: usize,
    changes: Vec<Change>,
}

impl Diff<'_> {
    fn compare(&mut self, places: [Option<Place>; 2]) -> Result<ControlFlow<()>> {
        let Some(path) = places.iter().flatten().map(|place| &place.path).next() else {
            return Ok(ControlFlow::Continue(()));
        };
        let is_due = self.after.is_none_or(|after| path > after);
        if is_due && version_of(&places[0]) != version_of(&places[1]) {
            let [before, after] = places.clone();
            self.changes.push(Change { before, after });
            if self.changes.len() >= self.limit {
                return Ok(ControlFlow::Break(()));
            }
        }
        let directories = places.each_ref().map(directory_of);
        if directories.iter().flatten().any(|place| !place.is_open())
            || !(is_due || self.after.is_some_and(|after| after.is_within(path)))
        {
            return Ok(ControlFlow::Continue(()));
        }
        let mut pairs = Pairs::of(self.sides, directories)?;
        while let Some((_, below)) = pairs.next(&self.stirred)? {
            if self.compare(below)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

pub fn version_of(place: &Option<Place>) -> Option<crate::Version> {
    place.as_ref().map(|place| place.inode.version)
}

pub fn directory_of(place: &Option<Place>) -> Option<&Place> {
    place.as_ref().filter(|place| place.inode.is_directory())
}

/// The numbers under which two trees differ, and those of the directories above them.
///
/// Any other number is the same file in both, with the same files below it.
pub struct Stirred(HashSet<Number>);

impl Stirred {
    pub fn between(one: &Tree, other: &Tree) -> Result<Self> {
        let mut numbers = HashSet::new();
        one.map.compare(&other.map, &mut |difference| {
            let Difference::Key(key) = difference else {
                return Ok(());
            };
            let mut waiting = vec![split_number(key)?.0];
            while let Some(number) = waiting.pop() {
                if numbers.insert(number) {
                    let names: Vec<_> = one
                        .names(number)
                        .chain(other.names(number))
                        .collect::<Result<_>>()?;
                    waiting.extend(names.iter().map(|(directory, _)| directory));
                }
            }
            Ok(())
        })?;
        Ok(Self(numbers))
    }
}

/// A name, and what it leads to in each of two trees.
pub type Pair = (Vec<u8>, [Option<Place>; 2]);

/// The names of two directories, side by side.
pub struct Pairs<'a>([Option<Side<'a>>; 2]);

struct Side<'a> {
    visit: &'a Visit<'a>,
    directory: &'a Place,
    entries: Entries,
    next: Option<(Vec<u8>, Number)>,
}

impl<'a> Pairs<'a> {
    pub fn of(visits: [&'a Visit<'a>; 2], directories: [Option<&'a Place>; 2]) -> Result<Self> {
        let side = |which: usize| {
            let side = directories[which].map(|directory| {
                let (visit, mut entries) = (visits[which], Entries::of(directory.number));
                entries.next(&visit.tree).map(|next| Side {
                    visit,
                    directory,
                    entries,
                    next,
                })
            });
            side.transpose()
        };
        Ok(Self([side(0)?, side(1)?]))
    }

    /// The next name under which the trees may differ.
    pub fn next(&mut self, stirred: &Stirred) -> Result<Option<Pair>> {
        loop {
            let names = (self.0.iter().flatten()).filter_map(|side| Some(&side.next.as_ref()?.0));
            let Some(name) = names.min().cloned() else {
                return Ok(None);
            };
            let mut numbers = [None, None];
            for (side, number) in self.0.iter_mut().zip(&mut numbers) {
                if let Some(side) = side
                    && let Some((_, found)) = side.next.take_if(|next| next.0 == name)
                {
                    side.next = side.entries.next(&side.visit.tree)?;
                    *number = Some(found);
                }
            }
            if numbers[0] != numbers[1] || numbers[0].is_some_and(|it| stirred.0.contains(&it)) {
                let place = |which: usize| {
                    let found = self.0[which].as_ref().zip(numbers[which]);
                    (found.map(|(side, it)| side.visit.enter(side.directory, &name, it)))
                        .transpose()
                };
                let places = [place(0)?, place(1)?];
                return Ok(Some((name, places)));
            }
        }
    }
}
