//! A server that keeps to the agents' protocol, over objects in memory.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use falsework_files::{self as files, Actor, Hash, Objects, Root, Theirs, Tree, Visit};
use falsework_store_client::loose;
use parking_lot::Mutex;
use serde_json::Value;
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::host::Remote;
use crate::orders::{Keep, Orders, Report, RootName, Terms, TreeOrder, Wait};
use crate::sync::Server;

#[derive(Default)]
pub struct Cloud {
    pub objects: Mutex<HashMap<Hash, Vec<u8>>>,
    /// How each tree is kept, and its versions.
    pub trees: Mutex<HashMap<Uuid, (Keep, Vec<Hash>)>>,
    pub conflicts: Mutex<Vec<String>>,
    pub is_away: AtomicBool,
    pub loses_answers: AtomicBool,
}

impl Objects for Cloud {
    fn get(&self, name: &Hash) -> io::Result<Vec<u8>> {
        (self.objects.lock().get(name).cloned()).ok_or(io::ErrorKind::NotFound.into())
    }

    fn put(&self, name: &Hash, object: &[u8]) -> io::Result<()> {
        self.objects.lock().insert(*name, object.into());
        Ok(())
    }
}

impl Remote for Cloud {
    fn fetch(&self, names: &[Hash]) -> Result<Vec<Vec<u8>>> {
        self.be_there()?;
        names.iter().take(3).map(|it| Ok(self.get(it)?)).collect()
    }

    fn send(&self, batch: &[u8]) -> Result<()> {
        self.be_there()?;
        let mut objects = loose::parse(batch).unwrap().into_iter();
        Ok(objects.try_for_each(|it| self.put(&falsework_disk_tree::hash(&it), &it))?)
    }
}

impl Cloud {
    fn be_there(&self) -> Result<()> {
        match self.is_away.load(Relaxed) {
            true => Err(Error::Away("away".into())),
            false => Ok(()),
        }
    }

    pub fn add(self: &Arc<Self>, keep: Keep) -> Uuid {
        let (id, anyone) = (Uuid::new_v4(), Actor::unrestricted());
        let (root, _) = Visit::empty(self.clone(), &anyone)
            .unwrap()
            .tree
            .commit()
            .unwrap();
        self.trees.lock().insert(id, (keep, vec![root]));
        id
    }

    pub fn versions(&self, id: Uuid) -> Vec<Hash> {
        self.trees.lock()[&id].1.clone()
    }

    pub fn tree(self: &Arc<Self>, root: &Hash) -> Tree<'static> {
        Tree::open(self.clone(), Root::load(&**self, root).unwrap())
    }

    pub fn head(self: &Arc<Self>, id: Uuid) -> Tree<'static> {
        self.tree(self.versions(id).last().unwrap())
    }

    pub fn edit<T>(
        self: &Arc<Self>,
        id: Uuid,
        work: impl FnOnce(&mut Visit) -> files::Result<T>,
    ) -> T {
        let anyone = Actor::unrestricted();
        let mut visit = Visit::new(self.head(id), &anyone);
        let outcome = work(&mut visit).unwrap();
        let (root, _) = visit.tree.commit().unwrap();
        self.trees.lock().get_mut(&id).unwrap().1.push(root);
        outcome
    }

    fn land(self: &Arc<Self>, id: Uuid, base: &Hash, root: &Hash) -> Result<(), Wait> {
        let whole = Root::load(&**self, root).and_then(|root| {
            files::each_object(self.clone(), &root, &mut Default::default(), &mut |it| {
                Ok(self.get(it).map(drop)?)
            })
        });
        whole.or(Err(Wait::Incomplete))?;
        if self.versions(id).last() == Some(base) {
            self.trees.lock().get_mut(&id).unwrap().1.push(*root);
            return Ok(());
        }
        let anyone = Actor::unrestricted();
        let [base, theirs] = [base, root].map(|it| Visit::new(self.tree(it), &anyone));
        let merged = self.edit(id, |ours| ours.merge(&base, &theirs, Theirs::Wins));
        (self.conflicts.lock()).extend(merged.conflicts.iter().map(|it| it.path.to_string()));
        Ok(())
    }
}

/// The server as one host sees it.
pub struct Desk {
    pub cloud: Arc<Cloud>,
    pub mounts: Mutex<Value>,
    pub landed: Mutex<HashMap<Uuid, RootName>>,
}

impl Server for Arc<Desk> {
    fn sync(&self, report: &Report) -> Result<Orders> {
        self.cloud.be_there()?;
        let mut waiting = HashMap::new();
        for (tree, root) in report.trees.iter().filter_map(|it| Some((it, it.root?))) {
            if self.landed.lock().get(&tree.id) != Some(&root) {
                match self.cloud.land(tree.id, &tree.base.0, &root.0) {
                    Ok(()) => drop(self.landed.lock().insert(tree.id, root)),
                    Err(cause) => drop(waiting.insert(tree.id, cause)),
                }
            }
        }
        if self.cloud.loses_answers.load(Relaxed) {
            return Err(Error::Away("lost".into()));
        }
        let (mounts, trees) = (self.mounts.lock().clone(), self.cloud.trees.lock());
        let used = (trees.iter()).filter(|(id, _)| mounts.to_string().contains(&id.to_string()));
        let trees = used.map(|(id, (keep, versions))| {
            let root = RootName(*versions.last().unwrap());
            let terms = Terms {
                keep: *keep,
                origin: if *keep == Keep::Branch {
                    root
                } else {
                    RootName(versions[0])
                },
                delay: 0,
                full: false,
            };
            TreeOrder {
                id: *id,
                root,
                terms,
            }
        });
        Ok(Orders {
            waiting,
            flush: 0,
            digest: String::new(),
            trees: trees.collect(),
            mounts: Some(mounts.clone()),
        })
    }
}
