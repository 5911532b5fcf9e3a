//! Reads a disk by walking its tree down from the root, so that nothing outside it can be reached.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use falsework_disk_tree::{self as tree, HOLE, Hash, ROOT_LEVEL, Root};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::objects::{Objects, Stored, Transaction};

/// A run of bytes that are not all holes.
#[derive(Serialize)]
pub struct Extent {
    offset: u64,
    length: u64,
}

#[derive(Clone)]
pub struct Disk {
    pub root: Root,
    name: Hash,
    objects: Arc<Objects>,
    /// For each level, the index and the bytes of the object that was last walked through.
    path: HashMap<u8, (u64, Vec<u8>)>,
}

impl Disk {
    pub fn open(objects: Arc<Objects>, name: Hash) -> Result<Self> {
        let root = objects
            .get(&name)?
            .and_then(|stored| Root::parse(&stored.bytes).ok());
        Ok(Self {
            root: root.ok_or(Error::NotFound("disk"))?,
            name,
            objects,
            path: HashMap::new(),
        })
    }

    /// The object at an address. A hole is given as the zeros that it stands for.
    pub fn object(&mut self, level: u8, index: u64) -> Result<Stored> {
        let length = self
            .root
            .object_len(level, index)
            .ok_or(Error::NotFound("object"))?;
        let name = self.name_at(level, index)?;
        if name == HOLE {
            let bytes = vec![0; length];
            let (codec, body) = tree::encode(&bytes);
            return Ok(Stored { bytes, codec, body });
        }
        let stored = self
            .objects
            .get(&name)?
            .filter(|stored| stored.bytes.len() == length);
        stored.ok_or(Error::DamagedObject(name))
    }

    /// Some bytes, which must lie within the disk.
    pub fn read(&mut self, range: Range<u64>) -> Result<Vec<u8>> {
        let chunk_bytes = u64::from(self.root.chunk_bytes);
        let mut bytes = vec![0; (range.end - range.start) as usize];
        for index in range.start / chunk_bytes..range.end.div_ceil(chunk_bytes) {
            if self.name_at(0, index)? != HOLE {
                let base = index * chunk_bytes;
                let (start, end) = (range.start.max(base), range.end.min(base + chunk_bytes));
                let part = |origin| (start - origin) as usize..(end - origin) as usize;
                bytes[part(range.start)].copy_from_slice(&self.object(0, index)?.bytes[part(base)]);
            }
        }
        Ok(bytes)
    }

    /// The data at or after an offset, to the nearest chunk, up to the next hole.
    pub fn next_extent(&mut self, from: u64) -> Result<Option<Extent>> {
        let (chunk_bytes, count) = (u64::from(self.root.chunk_bytes), self.root.chunk_count());
        let mut first = from / chunk_bytes;
        while first < count && self.name_at(0, first)? == HOLE {
            let span = self.root.span(1);
            let is_all_holes = self.name_at(1, first / span)? == HOLE;
            first = (first + 1).next_multiple_of(if is_all_holes { span } else { 1 });
        }
        let mut past = first;
        while past < count && self.name_at(0, past)? != HOLE {
            past += 1;
        }
        let offset = from.max(first * chunk_bytes);
        let end = self.root.unpadded_bytes().min(past * chunk_bytes);
        Ok((offset < end).then(|| Extent {
            offset,
            length: end - offset,
        }))
    }

    /// Names each object of the tree, parents first and chunks in the disk's order. Reads no chunk.
    pub fn each_name(&mut self, visit: &mut dyn FnMut(&Hash) -> Result<()>) -> Result<()> {
        visit(&self.name)?;
        self.each_name_from(self.root.height(), 0, visit)
    }

    fn each_name_from(
        &mut self,
        level: u8,
        index: u64,
        visit: &mut dyn FnMut(&Hash) -> Result<()>,
    ) -> Result<()> {
        let name = self.name_at(level, index)?;
        if name == HOLE {
            return Ok(());
        }
        visit(&name)?;
        let Some(below) = level.checked_sub(1) else {
            return Ok(());
        };
        let fanout = u64::from(self.root.fanout);
        (index * fanout..self.root.object_count(below))
            .take(fanout as usize)
            .try_for_each(|child| self.each_name_from(below, child, visit))
    }

    /// Those of these chunks that `other` has too, in the same place. Reads no chunk.
    pub fn shared_chunks(&mut self, other: &mut Self, mut chunks: Vec<u64>) -> Result<Vec<u64>> {
        let count = self.root.chunk_count().min(other.root.chunk_count());
        let mut shared = BTreeSet::new();
        // In the disk's order, each node of the trees is read once.
        for &chunk in BTreeSet::from_iter(chunks.iter().copied()).range(..count) {
            if self.name_at(0, chunk)? == other.name_at(0, chunk)? {
                shared.insert(chunk);
            }
        }
        chunks.retain(|chunk| shared.contains(chunk));
        Ok(chunks)
    }

    /// Checks that a host has sent all that this disk has beyond `base`, and holds that against a
    /// collection that has begun.
    pub fn adopt(&mut self, base: &mut Self) -> Result<()> {
        let objects = self.objects.clone();
        let writer = objects.writer();
        let mut transaction = Transaction::begin(&objects, &writer)?;
        let mut unvisited = vec![(ROOT_LEVEL, 0), (self.root.height(), 0)];
        while let Some((level, index)) = unvisited.pop() {
            let name = self.name_at(level, index)?;
            let is_in_base = index < base.root.object_count(level);
            if name == HOLE || (is_in_base && base.name_at(level, index)? == name) {
                continue;
            }
            // Putting an object that is there stores it again only if its pack is about to go.
            transaction.put(&name, &self.object(level, index)?.bytes)?;
            if !matches!(level, 0 | ROOT_LEVEL) {
                let fanout = u64::from(self.root.fanout);
                let children =
                    (index * fanout..self.root.object_count(level - 1)).take(fanout as usize);
                unvisited.extend(children.map(|child| (level - 1, child)));
            }
        }
        Ok(transaction.commit().map(drop)?)
    }

    /// The hash at an address that the tree has.
    fn name_at(&mut self, level: u8, index: u64) -> Result<Hash> {
        if level == ROOT_LEVEL {
            return Ok(self.name);
        }
        if level == self.root.height() {
            return Ok(self.root.top);
        }
        let fanout = u64::from(self.root.fanout);
        let (above, parent) = (level + 1, index / fanout);
        if self
            .path
            .get(&above)
            .is_none_or(|(index, _)| *index != parent)
        {
            let bytes = self.object(above, parent)?.bytes;
            self.path.insert(above, (parent, bytes));
        }
        tree::child(&self.path[&above].1, (index % fanout) as usize)
            .ok_or(Error::NotFound("object"))
    }
}

impl Extent {
    pub fn end(&self) -> u64 {
        self.offset + self.length
    }
}
