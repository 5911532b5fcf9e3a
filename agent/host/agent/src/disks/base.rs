//! A disk in the store, as a volume reads it and builds the next one from it.

use falsework_disk_tree::{self as tree, HOLE, Hash, Root};
use falsework_orders::Profile;
use falsework_store_client::{batch, loose};

use super::layer::Layer;
use super::objects::Objects;
use super::{CHUNK_BYTES, Error, Result};

const READ_AHEAD_CHUNKS: u64 = 8;
const PREFETCH_CHUNKS: usize = 32;

pub struct Base<'o> {
    objects: &'o Objects,
    root: Root,
}

impl<'o> Base<'o> {
    pub fn open(objects: &'o Objects, name: &Hash) -> Result<Self> {
        let root = Root::parse(&objects.node(name)?).map_err(Error::broken)?;
        if u64::from(root.chunk_bytes) != CHUNK_BYTES {
            return Err(Error::broken("the image's chunks do not have 64 KiB"));
        }
        Ok(Self { objects, root })
    }

    /// A whole chunk. Beyond the disk's end there are zeros.
    pub fn chunk(&self, index: u64) -> Result<Vec<u8>> {
        let following = || {
            let names = (1..READ_AHEAD_CHUNKS).map_while(|it| self.name(0, index + it).ok());
            names.filter(|name| *name != HOLE).collect()
        };
        let mut chunk = match self.name(0, index)? {
            HOLE => Vec::new(),
            name => self.objects.get(&name, following)?,
        };
        chunk.resize(CHUNK_BYTES as usize, 0);
        Ok(chunk)
    }

    /// Fetches a boot profile's chunks, in its order.
    pub fn prefetch(&self, profile: &Profile) -> Result<()> {
        let chunks = profile.within(self.root.chunk_count()).flatten();
        let chunks = Vec::from_iter(chunks.take(Profile::MAX_CHUNKS));
        chunks.chunks(PREFETCH_CHUNKS).try_for_each(|some| {
            let names = some.iter().map(|&chunk| self.name(0, chunk));
            let names = names.filter(|name| !matches!(name, Ok(HOLE)));
            self.objects.warm(names.collect::<Result<_>>()?)
        })
    }

    /// Sends the store what this disk lacks of itself with `layer` on top, grown to `size_bytes`.
    pub fn extend(&self, layer: &Layer, size_bytes: u64) -> Result<Hash> {
        let mut next = Successor {
            base: self,
            layer,
            written: layer.chunks(),
            root: Root {
                size_bytes,
                padding_bytes: 0,
                ..self.root
            },
            batch: Vec::new(),
            batched: 0,
        };
        next.root.top = next.build(next.root.height(), 0)?;
        let name = next.add(&next.root.to_bytes())?;
        self.objects.origin.send(&next.batch)?;
        Ok(name)
    }

    /// For a level no higher than the tree.
    fn name(&self, level: u8, index: u64) -> Result<Hash> {
        if index >= self.root.object_count(level) {
            return Ok(HOLE);
        } else if level == self.root.height() {
            return Ok(self.root.top);
        }
        let fanout = u64::from(self.root.fanout);
        match self.name(level + 1, index / fanout)? {
            HOLE => Ok(HOLE),
            parent => tree::child(&self.objects.node(&parent)?, (index % fanout) as usize)
                .ok_or(Error::broken("a node of the image is too short")),
        }
    }
}

struct Successor<'a> {
    base: &'a Base<'a>,
    layer: &'a Layer,
    /// In order.
    written: Vec<u64>,
    root: Root,
    batch: Vec<u8>,
    batched: usize,
}

impl Successor<'_> {
    /// Names one object of the new tree. A subtree that nothing touched is not even read.
    fn build(&mut self, level: u8, index: u64) -> Result<Hash> {
        let (old, span) = (self.base.root, self.root.span(level));
        let (first, past) = (index * span, (index + 1).saturating_mul(span));
        let next_written = self
            .written
            .get(self.written.partition_point(|it| *it < first));
        let is_written = next_written.is_some_and(|it| *it < past);
        let keeps_length =
            old.size_bytes == self.root.size_bytes || past <= old.size_bytes / CHUNK_BYTES;
        if !is_written && first >= old.chunk_count() {
            return Ok(HOLE);
        } else if !is_written && keeps_length && level <= old.height() {
            return self.base.name(level, index);
        }

        let length = self
            .root
            .object_len(level, index)
            .expect("it is in the tree");
        let mut object = vec![0; length];
        if level > 0 {
            let children = index * u64::from(self.root.fanout)..;
            for (slot, child) in object.as_chunks_mut().0.iter_mut().zip(children) {
                *slot = self.build(level - 1, child)?;
            }
        } else if is_written {
            self.layer.read(index * CHUNK_BYTES, &mut object)?;
        } else {
            object.copy_from_slice(&self.base.chunk(index)?[..length]);
        }
        match tree::is_zero(&object) {
            true => Ok(HOLE),
            false => self.add(&object),
        }
    }

    fn add(&mut self, object: &[u8]) -> Result<Hash> {
        let objects = self.base.objects;
        if self.batched == batch::MAX_BYTES / CHUNK_BYTES as usize {
            objects.origin.send(&self.batch)?;
            (self.batch, self.batched) = (Vec::new(), 0);
        }
        loose::append(&mut self.batch, object);
        self.batched += 1;
        let name = tree::hash(object);
        objects.keep(&name, object);
        Ok(name)
    }
}
