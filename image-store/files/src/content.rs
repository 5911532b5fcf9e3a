//! A regular file's bytes, in chunks of a fixed size.
//!
//! A chunk is stored without the zeros at its end, and one that is all zeros is not stored. So the
//! same bytes have the same chunks however they were written, and every run of zeros is a hole.

use std::io::{self, Read};
use std::ops::Range;

use crate::cursor::Cursor;
use crate::key::{Part, split_number};
use crate::map::name_in;
use crate::{Error, Hash, Number, Result, Tree};

/// As a disk's chunks, so that a file which holds a disk shares them.
pub const CHUNK_BYTES: u64 = 64 << 10;

impl<'a> Tree<'a> {
    /// Reads a range of a file. Beyond the file's end are zeros.
    pub fn reader(&self, number: Number, range: Range<u64>) -> Reader<'_, 'a> {
        Reader {
            tree: self,
            number,
            range,
            chunk: None,
        }
    }

    /// Writes all that `source` gives, and returns its length. The file grows as it must.
    pub fn write(&mut self, number: Number, offset: u64, source: &mut dyn Read) -> Result<u64> {
        let size = self.inode(number)?.size;
        let (mut at, mut piece) = (offset, Vec::new());
        loop {
            let (index, start) = (at / CHUNK_BYTES, at % CHUNK_BYTES);
            piece.clear();
            let length = source.take(CHUNK_BYTES - start).read_to_end(&mut piece)?;
            if length == 0 {
                break;
            }
            at = at.saturating_add(length as u64);
            if start == 0 && (length as u64 == CHUNK_BYTES || at >= size) {
                self.set_chunk(number, index, &piece)?;
            } else {
                let (mut chunk, start) = (self.chunk(number, index)?, start as usize);
                chunk.resize(chunk.len().max(start + length), 0);
                chunk[start..][..length].copy_from_slice(&piece);
                self.set_chunk(number, index, &chunk)?;
            }
        }
        if at > offset && at > size {
            self.update(number, |inode| inode.size = at)?;
        }
        Ok(at - offset)
    }

    /// Cuts a file, or lengthens it by a hole.
    pub fn resize(&mut self, number: Number, size: u64) -> Result<()> {
        if size < self.inode(number)?.size {
            let (index, kept) = (size / CHUNK_BYTES, (size % CHUNK_BYTES) as usize);
            let chunk = match kept {
                0 => Vec::new(),
                _ => self.chunk(number, index)?,
            };
            self.clear(Cursor::at(Part::Chunk, number, &index.to_be_bytes()))?;
            self.set_chunk(number, index, &chunk[..kept.min(chunk.len())])?;
        }
        self.update(number, |inode| inode.size = size)
    }

    /// The parts of a file that are not holes, to the nearest chunk.
    pub fn extents(&self, number: Number) -> Result<Vec<Range<u64>>> {
        let size = self.inode(number)?.size;
        let mut chunks = Cursor::at(Part::Chunk, number, &[]);
        let mut extents: Vec<Range<u64>> = Vec::new();
        while let Some((index, _)) = chunks.next(self)? {
            let start = split_number(&index)?.0.saturating_mul(CHUNK_BYTES);
            let end = size.min(start.saturating_add(CHUNK_BYTES));
            match extents.last_mut() {
                Some(last) if last.end == start => last.end = end,
                _ => extents.push(start..end),
            }
        }
        Ok(extents)
    }

    /// The objects that hold a range of a file.
    pub fn chunks(&self, number: Number, range: Range<u64>) -> Result<Vec<Hash>> {
        let indices = range.start / CHUNK_BYTES..range.end.div_ceil(CHUNK_BYTES);
        let (prefix, end) = (Part::Chunk.key(number, &[]), chunk_key(number, indices.end));
        let most = indices.end.saturating_sub(indices.start) as usize;
        let pairs = (self.map).scan(&prefix, &chunk_key(number, indices.start), most)?;
        let within = pairs.iter().take_while(|(key, _)| *key < end);
        within.map(|(_, name)| name_in(name)).collect()
    }

    fn chunk(&self, number: Number, index: u64) -> Result<Vec<u8>> {
        let name = self.map.get(&chunk_key(number, index))?;
        match name {
            Some(name) => Ok(self.map.objects.get(&name_in(&name)?)?),
            None => Ok(Vec::new()),
        }
    }

    fn set_chunk(&mut self, number: Number, index: u64, bytes: &[u8]) -> Result<()> {
        let last = (!falsework_disk_tree::is_zero(bytes))
            .then(|| bytes.iter().rposition(|&byte| byte != 0))
            .flatten();
        let name = last.map(|last| crate::store(&*self.map.objects, &bytes[..=last]));
        (self.map).set(chunk_key(number, index), name.transpose()?.map(Vec::from))
    }
}

fn chunk_key(number: Number, index: u64) -> Vec<u8> {
    Part::Chunk.key(number, &index.to_be_bytes())
}

/// A range of a file.
pub struct Reader<'t, 'a> {
    tree: &'t Tree<'a>,
    number: Number,
    range: Range<u64>,
    /// The chunk that was read last, with its index.
    chunk: Option<(u64, Vec<u8>)>,
}

impl Read for Reader<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.range.is_empty() {
            return Ok(0);
        }
        let (index, start) = (
            self.range.start / CHUNK_BYTES,
            self.range.start % CHUNK_BYTES,
        );
        let chunk = match self.chunk.take() {
            Some((last, chunk)) if last == index => chunk,
            _ => self.tree.chunk(self.number, index).map_err(into_io)?,
        };
        let length = (self.range.end - self.range.start).min(CHUNK_BYTES - start);
        let length = buffer.len().min(length as usize);
        let mut stored = chunk.get(start as usize..).unwrap_or_default();
        let filled = stored.read(&mut buffer[..length])?;
        buffer[filled..length].fill(0);
        self.range.start += length as u64;
        self.chunk = Some((index, chunk));
        Ok(length)
    }
}

fn into_io(error: Error) -> io::Error {
    match error {
        Error::Io(error) => error,
        other => io::Error::other(other),
    }
}
