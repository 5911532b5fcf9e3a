//! Saves a round trip for each object when a pack is read in order, as an export reads it.
//!
//! It is no cache. A byte is handed out once, so a second read of an object sees the pack anew.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use uuid::Uuid;

const AHEAD_BYTES: usize = 1 << 20;
const STREAMS: usize = 32;
const LIFE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct ReadAhead(Mutex<VecDeque<Stream>>);

/// Where a read ended, and what was fetched beyond that.
struct Stream {
    pack: Uuid,
    offset: u64,
    bytes: VecDeque<u8>,
    fetched: Instant,
}

impl ReadAhead {
    /// Up to `length` bytes. `fetch` is told how many to get from `offset` on.
    pub fn read(
        &self,
        pack: Uuid,
        offset: u64,
        length: usize,
        fetch: impl FnOnce(usize) -> io::Result<Vec<u8>>,
    ) -> io::Result<Vec<u8>> {
        let mut stream = match self.follow(pack, offset) {
            Some(stream) if stream.bytes.len() >= length => stream,
            followed => Stream {
                pack,
                offset,
                bytes: fetch(followed.map_or(length, |_| length.max(AHEAD_BYTES)))?.into(),
                fetched: Instant::now(),
            },
        };
        let length = length.min(stream.bytes.len());
        let bytes = stream.bytes.make_contiguous()[..length].to_vec();
        stream.skip_to(offset + length as u64);
        let mut streams = self.0.lock();
        streams.truncate(STREAMS - 1);
        streams.push_front(stream);
        Ok(bytes)
    }

    /// Takes the stream that this read goes on with.
    fn follow(&self, pack: Uuid, offset: u64) -> Option<Stream> {
        let mut streams = self.0.lock();
        streams.retain(|stream| stream.fetched.elapsed() < LIFE);
        let position = streams.iter().position(|stream| {
            let end = stream.offset + stream.bytes.len() as u64;
            stream.pack == pack && (stream.offset..=end).contains(&offset)
        })?;
        let mut stream = streams.remove(position)?;
        stream.skip_to(offset);
        Some(stream)
    }
}

impl Stream {
    fn skip_to(&mut self, offset: u64) {
        self.bytes.drain(..(offset - self.offset) as usize);
        self.offset = offset;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_reads_get_the_right_bytes_and_those_in_order_share_fetches() {
        let (mut random, mut pack) = (fastrand::Rng::with_seed(1), vec![0; 3 * AHEAD_BYTES]);
        random.fill(&mut pack);
        let part = |offset: usize, length: usize| &pack[offset..pack.len().min(offset + length)];
        let (ahead, mut offset, mut fetches) = (ReadAhead::default(), 0, 0);
        for _ in 0..1000 {
            let length = random.usize(..20_000);
            let read = ahead.read(Uuid::nil(), offset as u64, length, |length| {
                fetches += 1;
                Ok(part(offset, length).into())
            });
            assert!(read.unwrap() == part(offset, length));
            offset += length;
            if offset >= pack.len() || random.u8(..50) == 0 {
                offset = random.usize(..pack.len());
            }
        }
        assert!(fetches < 100, "{fetches}");
    }
}
