//! Finds what a disk or a file tree has lost.

use std::collections::HashSet;
use std::sync::Arc;

use falsework_files::{Entries, Hash, Number, Path, ROOT, Tree};
use serde::Serialize;

use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::objects::{Objects, Survey};
use crate::trees::{Reading, Spelled};

const MAX_LOSSES: usize = 100;

#[derive(Clone, Serialize)]
pub struct Damage {
    #[serde(with = "hex")]
    root: Hash,
    losses: Vec<Loss>,
    /// There may be more.
    truncated: bool,
}

#[derive(Clone, Serialize)]
struct Loss {
    #[serde(with = "hex")]
    object: Hash,
    /// A file that needs it. A directory stands for what may be lost below it.
    path: Option<Spelled>,
}

pub struct Tracer<'a> {
    objects: &'a Arc<Objects>,
    survey: &'a Survey,
    /// The nodes of file trees below which all is sound. Versions share most of theirs.
    sound_nodes: HashSet<Hash>,
}

impl<'a> Tracer<'a> {
    pub fn new(objects: &'a Arc<Objects>, survey: &'a Survey) -> Self {
        Self {
            objects,
            survey,
            sound_nodes: HashSet::new(),
        }
    }

    pub fn trace(&mut self, root: &Hash) -> Result<Option<Damage>> {
        let mut damage = Damage {
            root: *root,
            losses: Vec::new(),
            truncated: false,
        };
        let traced = match Disk::open(self.objects.clone(), *root) {
            Err(Error::NotFound(_)) => self.trace_tree(root, &mut damage),
            disk => disk.and_then(|disk| self.trace_disk(disk, &mut damage)),
        };
        if let Some(object) = culprit(traced, root)? {
            damage.add(object, None);
            damage.truncated = true;
        }
        Ok(Some(damage).filter(|damage| !damage.losses.is_empty()))
    }

    fn trace_disk(&self, mut disk: Disk, damage: &mut Damage) -> Result<()> {
        disk.each_name(&mut |name| {
            if !self.survey.has(name)? {
                damage.add(*name, None);
            }
            Ok(())
        })
    }

    fn trace_tree(&mut self, name: &Hash, damage: &mut Damage) -> Result<()> {
        let (reading, survey) = (Reading(self.objects), self.survey);
        let root = reading.root(name)?;
        let walked = reading.each_name(name, &mut self.sound_nodes, &mut |it| need(survey, it));
        let Some(first) = culprit(walked, name)? else {
            return Ok(());
        };

        // This walk ends no sooner than that one did, so it meets each node that was taken for sound.
        let mut nodes = HashSet::new();
        culprit(reading.each_name(name, &mut nodes, &mut |_| Ok(())), name)?;
        self.sound_nodes.retain(|node| !nodes.contains(node));
        self.find_paths(&Tree::open(Arc::new(reading), root), damage)?;
        if damage.losses.is_empty() {
            damage.add(first, None);
        }
        Ok(())
    }

    /// Tries each file of a tree, and notes the first object that it lacks.
    fn find_paths(&self, tree: &Tree, damage: &mut Damage) -> Result<()> {
        let mut waiting = vec![(Path::default(), ROOT)];
        while let Some((path, number)) = waiting.pop().filter(|_| !damage.truncated) {
            let mut below = Vec::new();
            let tried = self.try_file(tree, &path, number, &mut below);
            if let Some(object) = culprit(tried, &damage.root)? {
                damage.add(object, Some(path));
            }
            waiting.extend(below.into_iter().rev());
        }
        Ok(())
    }

    fn try_file(
        &self,
        tree: &Tree,
        path: &Path,
        number: Number,
        below: &mut Vec<(Path, Number)>,
    ) -> Result<()> {
        let inode = tree.inode(number)?;
        if inode.is_directory() {
            let mut entries = Entries::of(number);
            while let Some((name, number)) = entries.next(tree)? {
                below.push((path.clone().join(&name)?, number));
            }
        } else {
            for chunk in tree.chunks(number, 0..inode.size)? {
                need(self.survey, &chunk)?;
            }
        }
        Ok(tree.xattrs(number).map(drop)?)
    }
}

impl Damage {
    fn add(&mut self, object: Hash, path: Option<Path>) {
        if path.is_none() && self.losses.iter().any(|loss| loss.object == object) {
            return;
        }
        self.truncated |= self.losses.len() == MAX_LOSSES;
        let path = path.map(Spelled);
        (self.losses).extend((!self.truncated).then_some(Loss { object, path }));
    }
}

fn need(survey: &Survey, name: &Hash) -> Result<()> {
    let found = survey.has(name)?.then_some(());
    found.ok_or(Error::DamagedObject(*name))
}

/// The object to blame for a walk that failed. A root that is absent or malformed is its own.
fn culprit(walked: Result<()>, root: &Hash) -> Result<Option<Hash>> {
    match walked {
        Ok(()) => Ok(None),
        Err(Error::DamagedObject(object)) => Ok(Some(object)),
        Err(Error::NotFound(_) | Error::Tree(_)) => Ok(Some(*root)),
        Err(other) => Err(other),
    }
}
