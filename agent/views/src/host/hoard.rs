//! Fetches all that a mount could read, so that it works with the servers away.

use std::collections::{HashMap, HashSet};
use std::thread;
use std::time::{Duration, Instant};

use falsework_files::{self as files, Entries, Hash, Path, Root, Source, Tree};
use falsework_store_client::batch;
use uuid::Uuid;

use super::Host;
use crate::error::{Errno, Result, ensure};
use crate::orders::Mount;

const PAUSE: Duration = Duration::from_millis(500);
/// A tree fetches what is new before it follows its branch. This catches what was only moved.
const SECOND_LOOK: Duration = Duration::from_secs(600);

impl Host {
    pub fn keep_hoarding(&self) -> ! {
        let mut done = HashMap::<Uuid, (Vec<(Uuid, Path)>, Instant)>::new();
        loop {
            let views = Vec::from_iter(self.views().into_iter().filter(|it| it.mount.hoard));
            let wanted = |mount: &Mount| Vec::from_iter(mount.trees().map(|(a, b)| (a, b.clone())));
            done.retain(|id, (trees, _)| {
                (views.iter()).any(|it| it.mount.id == *id && wanted(&it.mount) == *trees)
            });
            self.hoarded.lock().retain(|id| done.contains_key(id));
            for mount in views.iter().map(|view| &view.mount) {
                let is_due = (done.get(&mount.id)).is_none_or(|it| it.1.elapsed() > SECOND_LOOK);
                if is_due && self.hoard(mount).is_ok() {
                    done.insert(mount.id, (wanted(mount), Instant::now()));
                }
            }
            thread::sleep(PAUSE);
        }
    }

    pub fn is_hoarded(&self, mount: &Mount) -> bool {
        self.hoarded.lock().contains(&mount.id)
    }

    pub fn hoard(&self, mount: &Mount) -> Result<()> {
        let mut names = Vec::new();
        self.each_hoarded(mount, self.far.clone(), &mut |name| {
            names.push(*name);
            if names.len() == batch::MAX_OBJECTS {
                ensure(!self.log.is_cramped(), Errno::NOSPC)?;
                self.far.fetch(&std::mem::take(&mut names))?;
            }
            Ok(())
        })?;
        self.far.fetch(&names)?;
        self.log.sync();
        self.hoarded.lock().insert(mount.id);
        Ok(())
    }

    /// Reads every node of a mount's trees from `objects`, and names each chunk that is attached.
    ///
    /// It takes all the nodes, because a new file may get its place in any of them.
    pub(super) fn each_hoarded(
        &self,
        mount: &Mount,
        objects: Source,
        visit: &mut dyn FnMut(&Hash) -> Result<()>,
    ) -> Result<()> {
        let mut seen = HashSet::new();
        for (id, path) in mount.trees() {
            let standing = self.trees.read().get(&id)?.standing.clone();
            for name in HashSet::from([standing.base, standing.terms.origin.0]) {
                let root = Root::load(&*objects, &name)?;
                files::each_object(objects.clone(), &root, &mut seen, &mut |_| Ok(()))?;
                let tree = Tree::open(objects.clone(), root);
                let mut waiting = Vec::from_iter(tree.resolve(path)?);
                while let Some(number) = waiting.pop() {
                    let chunks = tree.chunks(number, 0..u64::MAX)?;
                    chunks.iter().try_for_each(&mut *visit)?;
                    let mut entries = Entries::of(number);
                    while let Some((_, below)) = entries.next(&tree)? {
                        waiting.push(below);
                    }
                }
            }
        }
        Ok(())
    }
}
