//! A volume's bytes, fetched from the store as they are needed.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use super::Line;
use crate::import::source::Fields;
use crate::inspect::wire::BLOCK_BYTES;

/// 16 MiB. Every lookup passes through the same few directories and inode tables.
const CACHED_BLOCKS: usize = 256;

#[derive(Clone)]
pub struct Blocks {
    line: Line,
    side: usize,
    cache: Rc<RefCell<Cache>>,
}

#[derive(Default)]
struct Cache {
    clock: u64,
    /// Each block, after the time of its last use.
    blocks: HashMap<u64, (u64, Vec<u8>)>,
}

impl Blocks {
    pub fn new(line: Line, side: usize) -> Self {
        let cache = Rc::default();
        Self { line, side, cache }
    }

    pub fn fill(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        let Cache { clock, blocks } = &mut *self.cache.borrow_mut();
        while !buffer.is_empty() {
            let number = offset / BLOCK_BYTES;
            if blocks.len() == CACHED_BLOCKS && !blocks.contains_key(&number) {
                let oldest = blocks.values().map(|(used, _)| *used).min();
                blocks.retain(|_, (used, _)| Some(*used) != oldest);
            }
            let (used, block) =
                (blocks.entry(number)).or_insert_with(|| (0, self.line.fetch(self.side, number)));
            *clock += 1;
            *used = *clock;
            let rest = block.get((offset % BLOCK_BYTES) as usize..);
            let rest = (rest.filter(|rest| !rest.is_empty()))
                .ok_or_else(|| io::Error::other("it points beyond the end of its partition"))?;
            let count = rest.len().min(buffer.len());
            buffer[..count].copy_from_slice(&rest[..count]);
            (offset, buffer) = (offset + count as u64, &mut buffer[count..]);
        }
        Ok(())
    }

    pub fn fields(&self, offset: u64, length: u64) -> io::Result<Fields> {
        let mut bytes = vec![0; length as usize];
        self.fill(offset, &mut bytes)?;
        Ok(Fields(bytes))
    }
}

impl ext4_view::Ext4Read for Blocks {
    fn read(
        &mut self,
        offset: u64,
        buffer: &mut [u8],
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Ok(self.fill(offset, buffer)?)
    }
}
