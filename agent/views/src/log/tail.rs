//! A copy of the log's newest entries, in memory that outlives a file service's VM.
//!
//! A process that is killed leaves its writes in the page cache, but a VM that is killed takes its
//! page cache with it. With this it loses as little: only the host's own end loses what was not synced,
//! and that ends the clients too.
//!
//! It also keeps a receipt for each client's last change, so that a repeated request is not done twice.

use std::io;
use std::path::Path;
use std::thread::{self, ThreadId};

use falsework_files::Hash;
use falsework_link::{Mapping, Memory, nonce};
use parking_lot::Mutex;

use super::segment::{self, Kind, Segment, Span};

/// A segment's number, and an offset in it.
type Place = (u64, u64);

/// The magic number, and the version.
const FORMAT: u64 = u64::from_le_bytes(*b"FWTAIL\x01\0");
/// It changes when entries have been lost after all.
const ERA: usize = 8;
/// The place of the first entry here. All before it is durable.
const SEGMENT: usize = 16;
const START: usize = 24;
/// Storing it is what adds an entry.
const LENGTH: usize = 32;
/// For each client: a request's stamp, and the place where its note ends.
const RECEIPTS: usize = 64;
const RECEIPT_BYTES: usize = 24;
const CLIENTS: usize = 32;
const ENTRIES: usize = 4096;

pub struct Tail {
    memory: Mapping,
    capacity: u64,
    /// The thread that is doing a request, its client and its stamp.
    request: Mutex<Option<(ThreadId, u8, u64)>>,
}

impl Tail {
    pub fn new(memory: Mapping, bytes: usize) -> io::Result<Self> {
        if memory.load(0) == 0 {
            memory.store(ERA, nonce());
            memory.store(0, FORMAT);
        } else if memory.load(0) != FORMAT {
            return Err(io::Error::other("the log's tail is of another version"));
        }
        Ok(Self {
            memory,
            capacity: (bytes - ENTRIES) as u64,
            request: Mutex::default(),
        })
    }

    pub fn era(&self) -> u64 {
        self.memory.load(ERA)
    }

    /// A note that the work writes leaves a receipt.
    pub fn stamping<T>(&self, client: u8, stamp: u64, work: impl FnOnce() -> T) -> T {
        *self.request.lock() = Some((thread::current().id(), client, stamp));
        let outcome = work();
        *self.request.lock() = None;
        outcome
    }

    /// Any client's, since a client may have another number after a restart.
    pub fn has_receipt(&self, stamp: u64) -> bool {
        stamp != 0 && (0..CLIENTS).any(|client| self.memory.load(receipt(client)) == stamp)
    }

    /// Gives the newest segment what it lacks. It overwrites nothing, and the entries are checked later.
    pub(super) fn restore(&self, folder: &Path, newest: u64) -> io::Result<()> {
        let (segment, end) = Segment::open(folder, newest, true, &mut |_| Ok(()))?;
        let (start, (number, kept_end)) = (self.memory.load(START), self.end());
        if number == newest && (start..kept_end).contains(&end) {
            let mut entries = vec![0; (kept_end - end) as usize];
            (self.memory).read(ENTRIES + (end - start) as usize, &mut entries);
            segment.restore(end, &entries)?;
        }
        Ok(())
    }

    /// The log has been opened, and is durable up to its end.
    pub(super) fn resume(&self, end: Place) {
        if self.end() > end {
            self.memory.store(ERA, nonce());
        }
        self.void_receipts_after(end);
        self.begin_at(end);
    }

    /// The copy comes first, so that the disk never has a note whose receipt is missing.
    pub(super) fn append(
        &self,
        segment: &Segment,
        (number, end): Place,
        kind: Kind,
        name: &Hash,
        body: &[u8],
    ) -> io::Result<Span> {
        let head = segment::head(kind, name, body.len() as u32);
        let bytes = (head.len() + body.len()) as u64;
        if bytes > self.capacity {
            let span = segment.append(end, kind, name, body)?;
            segment.sync();
            return Ok(span);
        }
        if self.end() != (number, end) || self.memory.load(LENGTH) + bytes > self.capacity {
            segment.sync();
            self.begin_at((number, end));
        }
        let length = self.memory.load(LENGTH);
        self.memory.write(ENTRIES + length as usize, &head);
        (self.memory).write(ENTRIES + length as usize + head.len(), body);
        if let Some((thread, client, stamp)) = *self.request.lock()
            && (kind, thread) == (Kind::Note, thread::current().id())
        {
            let at = receipt(usize::from(client) % CLIENTS);
            for (offset, word) in [(0, 0), (8, number), (16, end + bytes), (0, stamp)] {
                self.memory.store(at + offset, word);
            }
        }
        self.memory.store(LENGTH, length + bytes);
        segment.append(end, kind, name, body).inspect_err(|_| {
            self.memory.store(LENGTH, length);
            self.void_receipts_after((number, end));
        })
    }

    fn end(&self) -> Place {
        let [number, start, length] = [SEGMENT, START, LENGTH].map(|at| self.memory.load(at));
        (number, start + length)
    }

    /// At no step does it claim more than the log has.
    fn begin_at(&self, (number, start): Place) {
        for (at, word) in [(LENGTH, 0), (START, 0), (SEGMENT, number), (START, start)] {
            self.memory.store(at, word);
        }
    }

    fn void_receipts_after(&self, end: Place) {
        for at in (0..CLIENTS).map(receipt) {
            if (self.memory.load(at + 8), self.memory.load(at + 16)) > end {
                self.memory.store(at, 0);
            }
        }
    }
}

fn receipt(client: usize) -> usize {
    RECEIPTS + client * RECEIPT_BYTES
}
