//! File trees in the store: the objects beneath them, and what a request does with one.

mod edits;
mod entry;
mod search;

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use falsework_files::{self as files, Actor, Hash, Root, Source, Tree, Visit};
use parking_lot::Mutex;
use serde::Serialize;

pub use self::edits::{Edit, Editor};
pub use self::entry::{Entry, Spelled};
pub use self::search::search;
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::objects::{Objects, Transaction, Writer};

/// A tree that is now durably in the store.
#[derive(Serialize)]
pub struct Outcome {
    #[serde(with = "hex")]
    root: Hash,
    files: u64,
    bytes: u64,
    new_stored_bytes: u64,
}

/// The store as trees that are only read see it.
pub struct Reading<'a>(pub &'a Objects);

impl files::Objects for Reading<'_> {
    fn get(&self, name: &Hash) -> io::Result<Vec<u8>> {
        let stored = self
            .0
            .get(name)
            .and_then(|it| it.ok_or(Error::DamagedObject(*name)));
        stored.map(|stored| stored.bytes).map_err(io::Error::other)
    }

    fn put(&self, _: &Hash, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }
}

impl<'a> Reading<'a> {
    pub fn root(&self, name: &Hash) -> Result<Root> {
        let root = self.0.get(name)?.and_then(|it| Root::parse(&it.bytes));
        root.ok_or(Error::NotFound("tree"))
    }

    pub fn visit(&self, name: &Hash, actor: &'a Actor) -> Result<Visit<'a>> {
        let tree = Tree::open(Arc::new(Reading(self.0)), self.root(name)?);
        Ok(Visit::new(tree, actor))
    }

    /// Names each object of a tree, but for what lies below the nodes in `seen`.
    pub fn each_name(
        &self,
        name: &Hash,
        seen: &mut HashSet<Hash>,
        visit: &mut dyn FnMut(&Hash) -> Result<()>,
    ) -> Result<()> {
        let root = self.root(name)?;
        visit(name)?;
        let mut visit = |name: &Hash| Ok(visit(name).map_err(io::Error::other)?);
        Ok(files::each_object(
            Arc::new(Reading(self.0)),
            &root,
            seen,
            &mut visit,
        )?)
    }
}

/// The store as a tree that is being changed sees it. Nothing stays without a commit.
pub struct Writing<'a> {
    objects: &'a Objects,
    transaction: Mutex<Transaction<'a>>,
}

impl files::Objects for Writing<'_> {
    fn get(&self, name: &Hash) -> io::Result<Vec<u8>> {
        let own = self.transaction.lock().get(name)?;
        own.map_or_else(|| Reading(self.objects).get(name), Ok)
    }

    fn put(&self, name: &Hash, object: &[u8]) -> io::Result<()> {
        (self.transaction.lock().put(name, object)).map_err(io::Error::other)
    }
}

impl<'a> Writing<'a> {
    pub fn begin(objects: &'a Objects, writer: &'a Writer) -> Result<Arc<Self>> {
        let transaction = Mutex::new(Transaction::begin(objects, writer)?);
        Ok(Arc::new(Self {
            objects,
            transaction,
        }))
    }
}

/// Makes a tree, all or nothing. `work` returns its name, with whatever else it has to say.
pub fn write<T>(
    folder: &Folder,
    objects: &Objects,
    work: impl FnOnce(Source) -> Result<(Hash, T)>,
) -> Result<(Outcome, T)> {
    folder.require_space()?;
    let writer = objects.writer();
    let writing = Writing::begin(objects, &writer)?;
    let (root, rest) = work(writing.clone())?;
    let Root { files, bytes, .. } = Root::load(&*writing, &root)?;
    let writing = Arc::into_inner(writing).expect("no tree is left that holds it");
    let new_stored_bytes = writing.transaction.into_inner().commit()?;
    Ok((
        Outcome {
            root,
            files,
            bytes,
            new_stored_bytes,
        },
        rest,
    ))
}

/// Checks that a host manager has sent all that its tree has beyond `base`, and holds that against
/// a collection that has begun. Also returns how many bytes that is.
pub fn adopt(
    folder: &Folder,
    objects: &Objects,
    base: &Hash,
    name: &Hash,
) -> Result<(Outcome, u64)> {
    let base = Reading(objects).root(base)?;
    let adopted = write(folder, objects, |source| {
        let root = Root::load(&*source, name)?;
        let mut sent_bytes = 0;
        // Putting an object that is there stores it again only if its pack is about to go.
        let mut keep = |name: &Hash| {
            let object = source.get(name)?;
            sent_bytes += object.len() as u64;
            Ok(source.put(name, &object)?)
        };
        files::each_new_object(source.clone(), &base, &root, &mut keep)?;
        keep(name)?;
        Ok((*name, sent_bytes))
    });
    match adopted {
        Err(Error::DamagedObject(_)) => Err(Error::IncompleteTree),
        other => other,
    }
}
