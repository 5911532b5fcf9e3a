//! Reads a whole pack without the index, and finds each sound object in it, beyond damage too.

use std::io;

use uuid::Uuid;

use super::pack::{self, Location, RECORD_HEADER_BYTES};
use super::run::Entry;
use super::shelf::Shelf;

const WINDOW_BYTES: usize = if cfg!(test) { 1000 } else { 8 << 20 };

/// Returns how many of the pack's bytes are in no sound record.
pub fn scan(
    shelf: &Shelf,
    (id, bytes): (Uuid, u64),
    found: &mut dyn FnMut(Entry) -> io::Result<()>,
) -> io::Result<u64> {
    let mut window = Window {
        shelf,
        id,
        end: bytes,
        start: 0,
        bytes: Vec::new(),
    };
    let (mut offset, mut damaged_bytes) = (pack::HEADER.len() as u64, 0);
    while offset < bytes {
        if let Some(entry) = window.record_at(offset)? {
            offset += u64::from(entry.location.length);
            found(entry)?;
        } else {
            // Its lengths may be what is damaged. But only a true record matches its own hash.
            offset += 1;
            damaged_bytes += 1;
        }
    }
    Ok(damaged_bytes)
}

/// The part of a pack that is in memory. It only moves forward.
struct Window<'a> {
    shelf: &'a Shelf,
    id: Uuid,
    end: u64,
    start: u64,
    bytes: Vec<u8>,
}

impl Window<'_> {
    fn record_at(&mut self, offset: u64) -> io::Result<Option<Entry>> {
        let header = self.get(offset, RECORD_HEADER_BYTES)?;
        let Some((hash, length)) = header.and_then(pack::announced) else {
            return Ok(None);
        };
        let location = Location {
            pack: self.id,
            offset,
            length,
        };
        let record = self.get(offset, length as usize)?;
        let is_sound = record.is_some_and(|record| pack::unpack(&hash, record.into()).is_ok());
        Ok(is_sound.then_some(Entry { hash, location }))
    }

    /// These bytes, unless the pack ends first.
    fn get(&mut self, offset: u64, length: usize) -> io::Result<Option<&[u8]>> {
        let left = self.end - offset;
        if length as u64 > left {
            return Ok(None);
        }
        if offset + length as u64 > self.start + self.bytes.len() as u64 {
            let wanted = left.min(length.max(WINDOW_BYTES) as u64) as usize;
            self.bytes = self.shelf.read_afresh(self.id, offset, wanted)?;
            self.start = offset;
        }
        Ok(Some(
            &self.bytes[(offset - self.start) as usize..][..length],
        ))
    }
}
