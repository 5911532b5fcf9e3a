//! Turns a stream of bytes into a tree, holding one unfinished object for each level.

use alloc::vec::Vec;

use crate::{HASH_BYTES, HOLE, Hash, ROOT_LEVEL, Root, SECTOR_BYTES, Shape, hash, is_zero};

/// A finished object, as a [`Builder`] hands it to its sink.
#[derive(Clone, Copy, Debug)]
pub struct Object<'a> {
    /// 0 for a chunk, [`ROOT_LEVEL`] for the root.
    pub level: u8,
    /// Its place in its level.
    pub index: u64,
    /// Its name.
    pub hash: Hash,
    /// Its uncompressed bytes.
    pub bytes: &'a [u8],
}

/// Builds the tree of a disk that is written from start to end.
///
/// The sink gets every object but the holes: children before their parent, and the root last.
///
/// ```
/// use falsework_disk_tree::{Builder, Shape};
///
/// let mut levels = Vec::new();
/// let mut builder = Builder::new(Shape::new(512, 4).unwrap(), |object| {
///     levels.push(object.level);
///     Ok::<(), ()>(())
/// });
/// builder.write(&[7; 1024])?;
/// builder.write_zeros(512)?;
/// let (_hash, root) = builder.finish()?;
/// assert_eq!((root.chunk_count(), levels), (3, vec![0, 0, 1, 255]));
/// # Ok::<(), ()>(())
/// ```
pub struct Builder<S> {
    shape: Shape,
    sink: S,
    written_bytes: u64,
    /// Indexed by level, and never empty.
    levels: Vec<Level>,
}

#[derive(Default)]
struct Level {
    finished: u64,
    unfinished: Vec<u8>,
}

impl<E, S: FnMut(Object<'_>) -> Result<(), E>> Builder<S> {
    /// Starts an empty disk.
    pub fn new(shape: Shape, sink: S) -> Self {
        Self {
            shape,
            sink,
            written_bytes: 0,
            levels: alloc::vec![Level::default()],
        }
    }

    /// Appends bytes. Whole, aligned chunks are not copied.
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<(), E> {
        self.written_bytes += bytes.len() as u64;
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min(self.room(0)));
            if piece.len() == self.shape.chunk_bytes as usize {
                self.emit(0, piece)?;
            } else {
                self.append(0, piece)?;
            }
            bytes = rest;
        }
        Ok(())
    }

    /// Appends zeros, without touching a byte of the whole chunks among them.
    pub fn write_zeros(&mut self, mut count: u64) -> Result<(), E> {
        while count > 0 {
            let piece = count.min(self.room(0) as u64);
            if piece == u64::from(self.shape.chunk_bytes) {
                self.written_bytes += piece;
                self.link(0, HOLE)?;
            } else {
                self.write(&alloc::vec![0; piece as usize])?;
            }
            count -= piece;
        }
        Ok(())
    }

    /// Pads the disk with zeros to a whole sector, and returns its name and its root.
    ///
    /// # Panics
    /// If nothing was written: there is no empty disk.
    pub fn finish(mut self) -> Result<(Hash, Root), E> {
        assert!(self.written_bytes > 0, "a disk cannot be empty");
        let size_bytes = self.written_bytes.next_multiple_of(SECTOR_BYTES.into());
        let mut root = Root {
            size_bytes,
            padding_bytes: (size_bytes - self.written_bytes) as u16,
            chunk_bytes: self.shape.chunk_bytes,
            fanout: self.shape.fanout,
            top: HOLE,
        };
        self.write_zeros(root.padding_bytes.into())?;
        let height = usize::from(root.height());
        for level in 0..=height {
            if !self.levels[level].unfinished.is_empty() {
                self.close(level)?;
            }
        }
        root.top
            .copy_from_slice(&self.levels[height + 1].unfinished);

        let bytes = &root.to_bytes();
        let hash = hash(bytes);
        (self.sink)(Object {
            level: ROOT_LEVEL,
            index: 0,
            hash,
            bytes,
        })?;
        Ok((hash, root))
    }

    /// The bytes that a level's unfinished object still lacks.
    fn room(&self, level: usize) -> usize {
        let full = match level {
            0 => self.shape.chunk_bytes as usize,
            _ => self.shape.fanout as usize * HASH_BYTES,
        };
        full - self.levels[level].unfinished.len()
    }

    fn append(&mut self, level: usize, bytes: &[u8]) -> Result<(), E> {
        if level == self.levels.len() {
            self.levels.push(Level::default());
        }
        self.levels[level].unfinished.extend_from_slice(bytes);
        if self.room(level) == 0 {
            self.close(level)
        } else {
            Ok(())
        }
    }

    fn close(&mut self, level: usize) -> Result<(), E> {
        let bytes = core::mem::take(&mut self.levels[level].unfinished);
        self.emit(level, &bytes)
    }

    fn emit(&mut self, level: usize, bytes: &[u8]) -> Result<(), E> {
        // An object that lists only holes is all zeros too, so one rule serves every level.
        if is_zero(bytes) {
            return self.link(level, HOLE);
        }
        let (index, hash) = (self.levels[level].finished, hash(bytes));
        (self.sink)(Object {
            level: level as u8,
            index,
            hash,
            bytes,
        })?;
        self.link(level, hash)
    }

    fn link(&mut self, level: usize, hash: Hash) -> Result<(), E> {
        self.levels[level].finished += 1;
        self.append(level + 1, &hash)
    }
}
