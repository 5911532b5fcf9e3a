//! The trees that a host holds, each with the work that has not landed.

use std::collections::HashMap;
use std::io;
use std::time::Instant;

use falsework_files::{Hash, Number, Root, Source, Tree};
use uuid::Uuid;

use super::notes::{Note, Standing};
use crate::error::{Error, Result};
use crate::log::Log;
use crate::orders::Keep;

/// Bounds the memory for changes. The log has them all anyway.
const BUFFERED_BYTES: usize = 8 << 20;

pub struct Trees {
    objects: Source<'static>,
    pub held: HashMap<Uuid, Held>,
    /// Changes whenever a directory may have moved, or got another ACL or label, and with the mounts.
    pub epoch: u64,
}

pub struct Held {
    pub tree: Tree<'static>,
    pub standing: Standing,
    /// When the oldest work that is not sealed was done.
    pub since: Instant,
    /// For each file that is open and has lost its last name, a tree that still has it. No note tells of these.
    pub orphans: HashMap<Number, Tree<'static>>,
    /// Writes wait, so that the tree can catch up with its branch.
    pub is_paused: bool,
    recorded_bytes: usize,
}

impl Trees {
    pub fn new(objects: Source<'static>) -> Self {
        Self {
            objects,
            held: HashMap::new(),
            epoch: 0,
        }
    }

    pub fn get(&self, id: &Uuid) -> Result<&Held> {
        self.held.get(id).ok_or_else(not_here)
    }

    pub fn get_mut(&mut self, id: &Uuid) -> Result<&mut Held> {
        self.held.get_mut(id).ok_or_else(not_here)
    }

    pub fn open(&self, root: Root) -> Tree<'static> {
        Tree::open(self.objects.clone(), root)
    }

    /// Makes trees what these say, all or none.
    pub fn set(&mut self, log: &Log, trees: Vec<(Uuid, Root, Standing)>) -> io::Result<()> {
        if trees.is_empty() {
            return Ok(());
        }
        let note = Note::Trees(trees);
        note.write(log)?;
        self.apply(note)
    }

    /// Gives trees another standing, all or none. `change` gets the name of each as it now is.
    pub fn restate(
        &mut self,
        log: &Log,
        ids: &[Uuid],
        mut change: impl FnMut(&mut Standing, Hash),
    ) -> Result<()> {
        let mut trees = Vec::new();
        for id in ids {
            let held = self.get_mut(id)?;
            let ((name, root), mut standing) = (held.tree.commit()?, held.standing.clone());
            change(&mut standing, name);
            trees.push((*id, root, standing));
        }
        Ok(self.set(log, trees)?)
    }

    pub fn remove(&mut self, log: &Log, id: Uuid) -> io::Result<()> {
        Note::Dropped(id).write(log)?;
        self.apply(Note::Dropped(id))
    }

    /// Does one operation, and notes it. If either fails, nothing has changed.
    pub fn change<T>(
        &mut self,
        log: &Log,
        (id, writer): (Uuid, &str),
        work: impl FnOnce(&mut Tree) -> Result<T>,
    ) -> Result<T> {
        let held = self.get_mut(&id)?;
        if held.is_paused {
            return Err(Error::Away("a conflict is being settled".into()));
        } else if held.recorded_bytes > BUFFERED_BYTES {
            held.tree.commit()?;
            held.recorded_bytes = 0;
        }
        let writer = (!held.standing.writers.contains(writer)).then_some(writer);
        let outcome = held.tree.atomically(work, |record| {
            held.recorded_bytes += record.len();
            let tree = id;
            let note = Note::Change {
                tree,
                writer,
                record,
            };
            Ok(note.write(log)?)
        })?;
        held.add_writer(writer);
        Ok(outcome)
    }

    pub fn apply(&mut self, note: Note) -> io::Result<()> {
        match note {
            Note::Trees(trees) => trees.into_iter().for_each(|it| self.replace(it)),
            Note::Change {
                tree,
                writer,
                record,
            } => {
                // If the note that it follows has been evicted, a later one takes the place of both.
                if let Some(held) = self.held.get_mut(&tree) {
                    held.tree.replay(record).map_err(io::Error::other)?;
                    held.add_writer(writer);
                }
            }
            Note::Dropped(id) => drop(self.held.remove(&id)),
            Note::Mounts(_) => {}
        }
        Ok(())
    }

    fn replace(&mut self, (id, root, standing): (Uuid, Root, Standing)) {
        let fresh = self.open(root);
        let Some(held) = self.held.get_mut(&id) else {
            let held = Held {
                tree: fresh,
                standing,
                since: Instant::now(),
                orphans: HashMap::new(),
                is_paused: false,
                recorded_bytes: 0,
            };
            self.epoch += 1;
            return drop(self.held.insert(id, held));
        };
        held.standing = standing;
        if held.tree.buffered() > 0 || *held.tree.totals() != root {
            held.tree = fresh;
            self.epoch += 1;
        }
    }
}

impl Held {
    /// Whether it has changes that are to land, and are not sealed.
    pub fn has_work(&self) -> bool {
        !self.standing.writers.is_empty() && self.standing.terms.keep != Keep::Host
    }

    pub fn owes_work(&self) -> bool {
        self.has_work() || self.standing.sealed.is_some()
    }

    fn add_writer(&mut self, writer: Option<&str>) {
        if !self.has_work() {
            self.since = Instant::now();
        }
        self.standing.writers.extend(writer.map(String::from));
    }
}

fn not_here() -> Error {
    Error::Away("a tree has not arrived".into())
}
