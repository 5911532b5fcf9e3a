//! A tree by its inodes: their records, their names and their extended attributes.

use std::collections::BTreeMap;

use crate::cursor::Cursor;
use crate::error::invalid;
use crate::key::{Part, split_number};
use crate::map::{Map, Pair};
use crate::{Entries, Error, Hash, Inode, Number, Path, Result, Root, Source};

/// The root directory.
pub const ROOT: Number = 1;

/// Linux's limits.
const MAX_ATTRIBUTE_NAME_BYTES: usize = 255;
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;
/// For all of a file's together, so that they can be held in memory.
const MAX_ATTRIBUTES_BYTES: usize = 1 << 20;

/// A file's extended attributes.
pub type Xattrs = BTreeMap<Vec<u8>, Vec<u8>>;

/// One version of a tree, and the changes that will make the next.
pub struct Tree<'a> {
    pub(crate) map: Map<'a>,
    pub(crate) root: Root,
    /// The number that was last given, if any was.
    last_number: Option<Number>,
}

impl<'a> Tree<'a> {
    /// A tree of this directory alone.
    pub fn new(objects: Source<'a>, directory: &Inode) -> Result<Self> {
        let (map, root) = (Map::empty(objects)?, Root::default());
        let mut tree = Self {
            map,
            root,
            last_number: None,
        };
        tree.create_as(ROOT, directory)?;
        tree.count_links(ROOT, 1)?;
        tree.root.files = 0;
        Ok(tree)
    }

    /// Reads nothing until it is asked.
    pub fn open(objects: Source<'a>, root: Root) -> Self {
        let map = Map::open(objects, root.top);
        Self {
            map,
            root,
            last_number: None,
        }
    }

    /// Puts all that has changed, and returns the name of this version. No change, no new name.
    pub fn commit(&mut self) -> Result<(Hash, Root)> {
        self.root.top = self.map.flush()?;
        let name = crate::store(&*self.map.objects, &self.root.to_bytes())?;
        Ok((name, self.root))
    }

    /// The tree's totals, changes included.
    pub fn totals(&self) -> &Root {
        &self.root
    }

    /// A file's record, if the tree has that file.
    pub fn find(&self, number: Number) -> Result<Option<Inode>> {
        let record = self.map.get(&Part::Inode.key(number, &[]))?;
        let inode = record.map(|record| postcard::from_bytes(&record));
        (inode.transpose()).map_err(|_| Error::Damaged("an inode cannot be read"))
    }

    /// The record of a file that a name leads to.
    pub fn inode(&self, number: Number) -> Result<Inode> {
        self.find(number)?
            .ok_or(Error::Damaged("a name leads to no inode"))
    }

    /// Changes a file's record. Its kind, size and links are the tree's to change.
    pub fn update(&mut self, number: Number, change: impl FnOnce(&mut Inode)) -> Result<()> {
        let mut inode = self.inode(number)?;
        let old_size = inode.size;
        change(&mut inode);
        self.count_bytes(old_size, inode.size)?;
        self.set_inode(number, &inode)
    }

    /// Adds a file that is all holes, and that must then be given a name.
    pub fn create(&mut self, inode: &Inode) -> Result<Number> {
        let number = self.free_number()?;
        self.create_as(number, inode).map(|()| number)
    }

    pub(crate) fn create_as(&mut self, number: Number, inode: &Inode) -> Result<()> {
        self.root.files += 1;
        self.count_bytes(0, inode.size)?;
        let mut inode = inode.clone();
        // A directory's "." is a link.
        inode.links = inode.is_directory().into();
        self.set_inode(number, &inode)
    }

    /// What a name in a directory leads to.
    pub fn lookup(&self, directory: Number, name: &[u8]) -> Result<Option<Number>> {
        let value = self.map.get(&Part::Entry.key(directory, name))?;
        value.map(|value| Ok(split_number(&value)?.0)).transpose()
    }

    /// What a path leads to.
    pub fn resolve(&self, path: &Path) -> Result<Option<Number>> {
        path.names().try_fold(Some(ROOT), |above, name| {
            above.map_or(Ok(None), |above| self.lookup(above, name))
        })
    }

    /// Whether a directory holds no name.
    pub fn is_empty(&self, directory: Number) -> Result<bool> {
        let prefix = Part::Entry.key(directory, &[]);
        Ok(self.map.scan(&prefix, &prefix, 1)?.is_empty())
    }

    /// Each of a file's names, with its directory.
    pub fn names(&self, number: Number) -> impl Iterator<Item = Result<(Number, Vec<u8>)>> {
        self.all(Part::Name, number).map(|pair| {
            let (key, _) = pair?;
            split_number(&key).map(|(directory, name)| (directory, name.into()))
        })
    }

    /// The directories that name a file, however many names it has in each.
    pub fn directories(&self, number: Number) -> Result<Vec<Number>> {
        let (prefix, mut found) = (Part::Name.key(number, &[]), Vec::new());
        let mut next = Some(0);
        while let Some(from) = next
            && let Some((key, _)) = self
                .map
                .scan(&prefix, &name_key(number, from, &[]), 1)?
                .pop()
        {
            let (directory, _) = split_number(&key[prefix.len()..])?;
            found.push(directory);
            next = directory.checked_add(1);
        }
        Ok(found)
    }

    /// Each of a file's paths.
    pub fn paths(&self, number: Number) -> Result<Vec<Path>> {
        let mut paths = Vec::from_iter((number == ROOT).then(Path::default));
        for named in self.names(number) {
            let (directory, name) = named?;
            for above in self.paths(directory)? {
                paths.push(above.join(&name)?);
            }
        }
        Ok(paths)
    }

    /// Gives a file a name that is free. A directory must lose its old name before a commit.
    pub fn link(&mut self, directory: Number, name: &[u8], number: Number) -> Result<()> {
        let entry = number.to_be_bytes().into();
        self.map
            .set(Part::Entry.key(directory, name), Some(entry))?;
        (self.map).set(name_key(number, directory, name), Some(Vec::new()))?;
        if self.count_links(number, 1)?.is_directory() {
            self.count_links(directory, 1)?;
        }
        Ok(())
    }

    /// Takes a name from a file. With its last name the file goes, and all that is below it.
    pub fn unlink(&mut self, directory: Number, name: &[u8], number: Number) -> Result<()> {
        self.map.set(Part::Entry.key(directory, name), None)?;
        self.map.set(name_key(number, directory, name), None)?;
        let inode = self.count_links(number, -1)?;
        if inode.is_directory() {
            self.count_links(directory, -1)?;
            if self.names(number).next().transpose()?.is_some() {
                return Ok(());
            }
            let mut entries = Entries::of(number);
            while let Some((name, below)) = entries.next(self)? {
                self.unlink(number, &name, below)?;
            }
        } else if inode.links > 0 {
            return Ok(());
        }
        self.root.files -= 1;
        self.count_bytes(inode.size, 0)?;
        self.clear(Cursor::at(Part::Chunk, number, &[]))?;
        self.clear(Cursor::at(Part::Attribute, number, &[]))?;
        self.map.set(Part::Inode.key(number, &[]), None)
    }

    /// A file's extended attributes.
    pub fn xattrs(&self, number: Number) -> Result<Xattrs> {
        self.all(Part::Attribute, number).collect()
    }

    /// One of them.
    pub fn xattr(&self, number: Number, name: &[u8]) -> Result<Option<Vec<u8>>> {
        self.map.get(&Part::Attribute.key(number, name))
    }

    /// Replaces all of a file's extended attributes.
    pub fn set_xattrs(&mut self, number: Number, xattrs: &Xattrs) -> Result<()> {
        let mut total = 0;
        for (name, value) in xattrs {
            total += name.len() + value.len();
            if !(1..=MAX_ATTRIBUTE_NAME_BYTES).contains(&name.len()) || name.contains(&0) {
                return invalid("an extended attribute's name must have 1 to 255 bytes, none zero");
            }
            if value.len() > MAX_ATTRIBUTE_BYTES || total > MAX_ATTRIBUTES_BYTES {
                return invalid("an extended attribute may have 64 KiB, and all of a file's 1 MiB");
            }
        }
        self.clear(Cursor::at(Part::Attribute, number, &[]))?;
        xattrs.iter().try_for_each(|(name, value)| {
            (self.map).set(Part::Attribute.key(number, name), Some(value.clone()))
        })
    }

    /// Gives a directory another's record and extended attributes.
    pub(crate) fn replace_directory(
        &mut self,
        number: Number,
        inode: &Inode,
        xattrs: &Xattrs,
    ) -> Result<()> {
        self.set_xattrs(number, xattrs)?;
        self.update(number, |old| {
            *old = Inode {
                links: old.links,
                ..inode.clone()
            }
        })
    }

    /// Removes all that a cursor has yet to give.
    pub(crate) fn clear(&mut self, mut cursor: Cursor) -> Result<()> {
        while let Some((rest, _)) = cursor.next(self)? {
            self.map.set([&cursor.prefix[..], &rest].concat(), None)?;
        }
        Ok(())
    }

    /// Numbers count up from a random start, so that files made together are stored together.
    pub(crate) fn free_number(&mut self) -> Result<Number> {
        loop {
            let start = || uuid::Uuid::new_v4().as_u64_pair().0 >> 2;
            let number = self.last_number.take().unwrap_or_else(start) + 1;
            if self.find(number)?.is_none() {
                return Ok(*self.last_number.insert(number));
            }
        }
    }

    fn all(&self, part: Part, number: Number) -> impl Iterator<Item = Result<Pair>> {
        let mut cursor = Cursor::at(part, number, &[]);
        std::iter::from_fn(move || cursor.next(self).transpose())
    }

    fn set_inode(&mut self, number: Number, inode: &Inode) -> Result<()> {
        let record = postcard::to_allocvec(inode).expect("an inode is only numbers and bytes");
        self.map.set(Part::Inode.key(number, &[]), Some(record))
    }

    fn count_links(&mut self, number: Number, by: i32) -> Result<Inode> {
        let mut inode = self.inode(number)?;
        inode.links = (inode.links.checked_add_signed(by))
            .ok_or(Error::Damaged("a file's links are miscounted"))?;
        self.set_inode(number, &inode)?;
        Ok(inode)
    }

    fn count_bytes(&mut self, gone: u64, come: u64) -> Result<()> {
        let bytes = self.root.bytes.saturating_sub(gone).saturating_add(come);
        if i64::try_from(bytes).is_err() {
            return invalid("the sizes of a tree's files must add up to less than 8 EiB");
        }
        self.root.bytes = bytes;
        Ok(())
    }
}

fn name_key(number: Number, directory: Number, name: &[u8]) -> Vec<u8> {
    Part::Name.key(number, &[&directory.to_be_bytes(), name].concat())
}
