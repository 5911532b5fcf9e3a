//! A tree as one actor may read it, by path.

use std::io::Read;
use std::ops::ControlFlow;

use crate::error::invalid;
use crate::{Actor, Entries, Error, Inode, Kind, Number, Path, ROOT, Result, Rights, Tree, Xattrs};

/// A tree, and the actor whose rights are checked at each step.
pub struct Visit<'a> {
    /// Checks nothing.
    pub tree: Tree<'a>,
    pub(crate) actor: &'a Actor,
}

/// A file as it was reached.
#[derive(Clone, Debug)]
pub struct Place {
    /// Below a directory that the actor may not read, that directory's path: no error names more.
    pub path: Path,
    /// The file's number.
    pub number: Number,
    /// Its record at the time.
    pub inode: Inode,
    /// What file ACLs allow.
    rights: Rights,
    is_revoked: bool,
}

impl Place {
    /// What the actor may do, by both kinds of ACL.
    pub fn rights(&self) -> Rights {
        match self.is_revoked {
            true => self.rights.without(Rights::READ),
            false => self.rights,
        }
    }

    /// Whether it is a directory whose names the actor may see.
    pub fn is_open(&self) -> bool {
        self.inode.is_directory() && self.rights.include(Rights::READ)
    }

    /// Fails unless the actor has this one right.
    pub fn require(&self, right: Rights) -> Result<()> {
        let deed = match right {
            _ if self.rights().include(right) => return Ok(()),
            _ if self.rights.include(right) => return Err(Error::Revoked(self.path.clone())),
            Rights::READ => "read it",
            Rights::WRITE => "change it",
            _ => "change the ACL",
        };
        Err(Error::Forbidden(self.path.clone(), deed))
    }

    pub(crate) fn require_open(&self) -> Result<()> {
        if !self.inode.is_directory() {
            return Err(Error::NotADirectory(self.path.clone()));
        }
        self.require(Rights::READ)
    }

    pub(crate) fn require_file(&self) -> Result<()> {
        match self.inode.kind {
            Kind::File => Ok(()),
            Kind::Directory => Err(Error::IsADirectory(self.path.clone())),
            _ => invalid(format!("{} is not a regular file", self.path)),
        }
    }
}

impl<'a> Visit<'a> {
    /// Checks nothing yet.
    pub fn new(tree: Tree<'a>, actor: &'a Actor) -> Self {
        Self { tree, actor }
    }

    /// The file at a path, if there is one. No symbolic link is followed.
    pub fn find(&self, path: &Path) -> Result<Option<Place>> {
        let mut place = self.root()?;
        for name in path.names() {
            if place.inode.is_directory() {
                place.require(Rights::READ)?;
            }
            match self.below(&place, name)? {
                Some(below) => place = below,
                None => return Ok(None),
            }
        }
        Ok(Some(place))
    }

    /// The file at a path.
    pub fn place(&self, path: &Path) -> Result<Place> {
        self.find(path)?
            .ok_or_else(|| Error::NotFound(path.clone()))
    }

    /// A file's extended attributes.
    pub fn xattrs(&self, place: &Place) -> Result<Xattrs> {
        place.require(Rights::READ)?;
        self.tree.xattrs(place.number)
    }

    /// Up to `length` bytes of a regular file, and how many those are.
    pub fn read(&self, place: &Place, offset: u64, length: u64) -> Result<(impl Read, u64)> {
        place.require_file()?;
        place.require(Rights::READ)?;
        let length = length.min(place.inode.size.saturating_sub(offset));
        Ok((
            self.tree.reader(place.number, offset..offset + length),
            length,
        ))
    }

    /// Up to `limit` files of a directory, with names after `after`.
    pub fn list(&self, directory: &Place, after: &[u8], limit: usize) -> Result<Vec<Place>> {
        directory.require_open()?;
        let (mut entries, mut places) = (Entries::after(directory.number, after), Vec::new());
        while places.len() < limit
            && let Some((name, number)) = entries.next(&self.tree)?
        {
            places.push(self.enter(directory, &name, number)?);
        }
        Ok(places)
    }

    /// Shows a file and all below it, but not what is in directories that the actor may not read.
    pub fn walk(
        &self,
        place: &Place,
        visit: &mut dyn FnMut(&Place) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let mut flow = visit(place)?;
        let mut entries = Entries::of(place.number);
        while flow.is_continue()
            && place.is_open()
            && let Some((name, number)) = entries.next(&self.tree)?
        {
            flow = self.walk(&self.enter(place, &name, number)?, visit)?;
        }
        Ok(flow)
    }

    /// Fails unless the actor has a right over a file and over all below it.
    pub fn require_throughout(&self, place: &Place, right: Rights) -> Result<()> {
        if self.actor.is_unrestricted && self.actor.revoked.is_empty() {
            return Ok(());
        }
        let flow = self.walk(place, &mut |place| {
            if place.inode.is_directory() {
                place.require(Rights::READ)?;
            }
            place.require(right).map(ControlFlow::Continue)
        });
        flow.map(drop)
    }

    pub(crate) fn root(&self) -> Result<Place> {
        self.place_of(Path::default(), Rights::ALL, ROOT)
    }

    /// What a name leads to, whether or not the actor may know.
    pub(crate) fn below(&self, directory: &Place, name: &[u8]) -> Result<Option<Place>> {
        let number = self.tree.lookup(directory.number, name)?;
        (number.map(|number| self.enter(directory, name, number))).transpose()
    }

    pub(crate) fn enter(&self, directory: &Place, name: &[u8], number: Number) -> Result<Place> {
        let path = match directory.is_open() {
            true => directory.path.clone().join(name)?,
            false => directory.path.clone(),
        };
        self.place_of(path, directory.rights, number)
    }

    fn place_of(&self, path: Path, above: Rights, number: Number) -> Result<Place> {
        let inode = self.tree.inode(number)?;
        Ok(Place {
            path,
            number,
            rights: self.actor.rights(above, &inode),
            // A directory's version does not cover its names, so there is nothing to revoke.
            is_revoked: !inode.is_directory() && self.actor.revoked.contains(&inode.version),
            inode,
        })
    }
}
