//! The limits of time, expansion and space, for a file that is read as a stream into a file tree.

use std::cell::Cell;
use std::io::{self, Read};
use std::time::Instant;

use falsework_files::Decompress;

use super::Limits;
use super::codecs::Streams;
use crate::error::{Error, Refusal, Result};
use crate::folder::Folder;

const CHECK_EVERY_BYTES: u64 = 4 << 20;

pub struct Allowance<'a> {
    folder: &'a Folder,
    limits: Limits,
    began: Instant,
    max_bytes: u64,
    /// By all the streams together, since an image's layers are streams within one.
    read_bytes: Cell<u64>,
}

impl<'a> Allowance<'a> {
    pub fn new(folder: &'a Folder, limits: Limits, file_bytes: u64) -> Self {
        Self {
            folder,
            limits,
            began: Instant::now(),
            max_bytes: (limits.expanded_bytes)
                .max(file_bytes.saturating_mul(limits.expansion_ratio)),
            read_bytes: Cell::default(),
        }
    }

    pub fn watch<'r>(&'r self, input: Box<dyn Read + 'r>) -> Box<dyn Read + 'r> {
        Box::new(Watched(input, self))
    }

    fn spend(&self, bytes: u64) -> Result<()> {
        let before = self.read_bytes.replace(self.read_bytes.get() + bytes);
        if before / CHECK_EVERY_BYTES == (before + bytes) / CHECK_EVERY_BYTES {
            return Ok(());
        }
        if before + bytes > self.max_bytes {
            return Err(Refusal::Bomb(self.max_bytes).into());
        }
        if self.began.elapsed() > self.limits.time {
            return Err(Error::TimeLimit(self.limits.time.as_secs()));
        }
        self.folder.require_space()
    }
}

impl Decompress for Allowance<'_> {
    fn decompress<'r>(&'r self, input: Box<dyn Read + 'r>) -> io::Result<Box<dyn Read + 'r>> {
        Ok(self.watch(Box::new(Streams::new(input)?)))
    }
}

struct Watched<'r>(Box<dyn Read + 'r>, &'r Allowance<'r>);

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.spend(length as u64).map_err(io::Error::other)?;
        Ok(length)
    }
}
