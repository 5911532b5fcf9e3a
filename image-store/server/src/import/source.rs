//! An untrusted file, where a read past the end means that the file was cut short.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::fs::FileExt;

use super::{Job, truncated};
use crate::error::Result;

/// Enough for the magic numbers of every format and file system that is told apart.
const HEAD_BYTES: u64 = 128 << 10;
pub const PIECE_BYTES: u64 = 1 << 20;

pub struct Source {
    pub file: File,
    pub len: u64,
}

impl Source {
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self {
            len: file.metadata()?.len(),
            file,
        })
    }

    /// Fails unless the file holds all of `what`.
    pub fn require(&self, offset: u64, length: u64, what: &str) -> Result<()> {
        let end = offset.saturating_add(length);
        if end > self.len {
            return Err(truncated(format!(
                "{what} should end at byte {end}, but there are only {}",
                self.len
            )));
        }
        Ok(())
    }

    /// Reads `what`. The caller bounds `length`.
    pub fn read(&self, offset: u64, length: u64, what: &str) -> Result<Fields> {
        self.require(offset, length, what)?;
        self.peek(offset, length)
    }

    /// Reads as much as is there.
    pub fn peek(&self, offset: u64, length: u64) -> Result<Fields> {
        let mut bytes = vec![0; length.min(self.len.saturating_sub(offset)) as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(Fields(bytes))
    }

    pub fn head(&self) -> Result<Fields> {
        self.peek(0, HEAD_BYTES)
    }

    /// Visits a table's entries with their numbers, without holding the table in memory.
    ///
    /// Tables that name each other can make a walk of any length, so the job may stop it.
    pub fn each_entry<const N: usize>(
        &self,
        job: &Job,
        offset: u64,
        count: u64,
        what: &str,
        mut visit: impl FnMut(u64, [u8; N]) -> Result<()>,
    ) -> Result<()> {
        const BATCH: u64 = 8192;
        self.require(offset, count.saturating_mul(N as u64), what)?;
        for first in (0..count).step_by(BATCH as usize) {
            job.check()?;
            let entries = self.peek(
                offset + first * N as u64,
                BATCH.min(count - first) * N as u64,
            )?;
            for (number, entry) in (first..).zip(entries.as_chunks().0) {
                visit(number, *entry)?;
            }
        }
        Ok(())
    }

    /// Visits a range piece by piece, and reports each piece's end as the job's progress.
    pub fn scan(
        &self,
        job: &Job,
        range: Range<u64>,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = vec![0; PIECE_BYTES.min(range.end - range.start) as usize];
        for offset in range.clone().step_by(PIECE_BYTES as usize) {
            let piece = &mut buffer[..PIECE_BYTES.min(range.end - offset) as usize];
            self.file.read_exact_at(piece, offset)?;
            visit(piece)?;
            job.advance(offset + piece.len() as u64)?;
        }
        Ok(())
    }
}

/// Bytes with numbers in them. Each is widened to 64 bits; one that lies outside reads as zero.
pub struct Fields(pub Vec<u8>);

impl Fields {
    pub fn has(&self, at: usize, magic: &[u8]) -> bool {
        self.get(at..).is_some_and(|rest| rest.starts_with(magic))
    }

    /// A big-endian number.
    pub fn be(&self, at: usize, width: usize) -> u64 {
        self.field(at, width)
            .iter()
            .fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    /// A little-endian number.
    pub fn le(&self, at: usize, width: usize) -> u64 {
        self.field(at, width)
            .iter()
            .rfold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    fn field(&self, at: usize, width: usize) -> &[u8] {
        self.get(at..at + width).unwrap_or_default()
    }
}

impl Deref for Fields {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
