//! Changing a tree by path, as far as an actor may.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::ControlFlow;

use crate::error::invalid;
use crate::{
    Actor, Error, Grant, Inode, Kind, Number, Path, Place, Result, Rights, Source, Time, Tree,
    Visit, access,
};

/// What to change of a file's attributes.
#[derive(Default)]
#[expect(missing_docs, reason = "they are an inode's")]
pub struct Attributes {
    pub mode: Option<u16>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub mtime: Option<Time>,
    /// `None` removes an attribute.
    pub xattrs: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
}

impl<'a> Visit<'a> {
    /// A tree with nothing in it.
    pub fn empty(objects: Source<'a>, actor: &'a Actor) -> Result<Self> {
        let mut root = Inode::new(Kind::Directory);
        root.revise(&actor.id);
        Ok(Self::new(Tree::new(objects, &root)?, actor))
    }

    /// Gives a regular file new content, under all its names. It is made if it is absent.
    pub fn put(&mut self, path: &Path, content: &mut dyn Read, with: &Attributes) -> Result<()> {
        let place = match self.find(path)? {
            Some(place) => place,
            None => self.add(path, Kind::File)?,
        };
        place.require_file()?;
        place.require(Rights::WRITE)?;
        self.tree.resize(place.number, 0)?;
        self.tree.write(place.number, 0, content)?;
        self.touch(place.number)?;
        self.revise(place.number, with)
    }

    /// Makes a directory, and those above it, unless they exist.
    pub fn make_directory(&mut self, path: &Path) -> Result<Place> {
        let place = match self.find(path)? {
            Some(place) => place,
            None => self.add(path, Kind::Directory)?,
        };
        place.require_open()?;
        Ok(place)
    }

    /// Makes a symbolic link.
    pub fn symlink(&mut self, path: &Path, target: &[u8]) -> Result<()> {
        self.add(path, Kind::symlink(target)?).map(drop)
    }

    /// Gives the file at `existing` a further name.
    pub fn link(&mut self, path: &Path, existing: &Path) -> Result<()> {
        let file = self.place(existing)?;
        if file.inode.is_directory() {
            return Err(Error::IsADirectory(file.path));
        }
        self.name(path, &file)
    }

    /// Moves a file or a directory to a path that is free.
    pub fn rename(&mut self, path: &Path, to: &Path) -> Result<()> {
        let (directory, name, place) = self.named(path)?;
        if to.is_within(path) {
            return invalid(format!("{path} cannot be moved into itself"));
        }
        self.name(to, &place)?;
        self.tree.unlink(directory.number, name, place.number)?;
        if to.len() > path.len() || to.names().len() > path.names().len() {
            self.check_paths(to)?;
        }
        self.touch(directory.number)
    }

    /// Removes a name. A directory must be empty, unless this is `recursive`.
    pub fn remove(&mut self, path: &Path, recursive: bool) -> Result<()> {
        let (directory, name, place) = self.named(path)?;
        self.require_throughout(&place, Rights::WRITE)?;
        if !recursive && !self.tree.is_empty(place.number)? {
            return Err(Error::NotEmpty(place.path));
        }
        self.tree.unlink(directory.number, name, place.number)?;
        self.touch(directory.number)
    }

    /// Changes a file's attributes.
    pub fn set(&mut self, path: &Path, attributes: &Attributes) -> Result<()> {
        let place = self.place(path)?;
        place.require(Rights::WRITE)?;
        self.require_unrevoked(&place)?;
        self.revise(place.number, attributes)
    }

    /// Gives a file an ACL of its own, or takes that away.
    pub fn set_acl(&mut self, path: &Path, acl: Option<Vec<Grant>>) -> Result<()> {
        access::check_limits(acl.as_deref().unwrap_or_default())?;
        let place = self.place(path)?;
        place.require(Rights::CHANGE)?;
        self.require_unrevoked(&place)?;
        if place.inode.acl == acl {
            return Ok(());
        }
        self.tree.update(place.number, |inode| inode.acl = acl)?;
        self.revise(place.number, &Attributes::default())
    }

    pub(crate) fn touch(&mut self, number: Number) -> Result<()> {
        self.tree.update(number, |inode| inode.mtime = Time::now())
    }

    /// A new version of the same content would be out of the reach of the old one's ACL.
    fn require_unrevoked(&self, place: &Place) -> Result<()> {
        if !place.inode.is_directory() && self.actor.revoked.contains(&place.inode.version) {
            return Err(Error::Revoked(place.path.clone()));
        }
        Ok(())
    }

    fn revise(&mut self, number: Number, attributes: &Attributes) -> Result<()> {
        if attributes.mode > Some(0o7777) {
            return invalid("a mode must be at most 7777, in octal");
        }
        let mut xattrs = self.tree.xattrs(number)?;
        for (name, value) in &attributes.xattrs {
            match value {
                Some(value) => xattrs.insert(name.clone(), value.clone()),
                None => xattrs.remove(name),
            };
        }
        self.tree.set_xattrs(number, &xattrs)?;
        self.tree.update(number, |inode| {
            inode.mode = attributes.mode.unwrap_or(inode.mode);
            inode.uid = attributes.uid.unwrap_or(inode.uid);
            inode.gid = attributes.gid.unwrap_or(inode.gid);
            inode.mtime = attributes.mtime.unwrap_or(inode.mtime);
            inode.revise(&self.actor.id);
        })
    }

    fn add(&mut self, path: &Path, kind: Kind) -> Result<Place> {
        let (directory, name) = self.vacancy(path)?;
        let mut inode = Inode::new(kind);
        inode.revise(&self.actor.id);
        let number = self.tree.create(&inode)?;
        self.tree.link(directory.number, name, number)?;
        self.enter(&directory, name, number)
    }

    /// Under a new name a file may come under another ACL, as a copy of it would.
    fn name(&mut self, path: &Path, file: &Place) -> Result<()> {
        file.require(Rights::READ)?;
        file.require(Rights::WRITE)?;
        let (directory, name) = self.vacancy(path)?;
        self.tree.link(directory.number, name, file.number)
    }

    /// The directory in which a free name is about to be given.
    fn vacancy<'p>(&mut self, path: &'p Path) -> Result<(Place, &'p [u8])> {
        let exists = || Error::Exists(path.clone());
        let (above, name) = path.split().ok_or_else(exists)?;
        let directory = self.make_directory(&above)?;
        if self.tree.lookup(directory.number, name)?.is_some() {
            return Err(exists());
        }
        directory.require(Rights::WRITE)?;
        self.touch(directory.number)?;
        Ok((directory, name))
    }

    /// A name that is about to be taken away: its directory, itself, and its file.
    fn named<'p>(&self, path: &'p Path) -> Result<(Place, &'p [u8], Place)> {
        let place = self.place(path)?;
        let Some((above, name)) = path.split() else {
            return invalid("the root directory cannot be moved or removed");
        };
        let directory = self.place(&above)?;
        directory.require(Rights::WRITE)?;
        Ok((directory, name, place))
    }

    /// Fails if a path below this one is beyond the limits, even one that the actor may not see.
    fn check_paths(&mut self, path: &Path) -> Result<()> {
        let (_, root) = self.tree.commit()?;
        let anyone = Actor::unrestricted();
        let all = Visit::new(Tree::open(self.tree.map.objects.clone(), root), &anyone);
        (all.walk(&all.place(path)?, &mut |_| Ok(ControlFlow::Continue(())))).map(drop)
    }
}
