//! What a guest has written over a base: a sparse file of whole chunks, and a bit for each.
//!
//! The bits are kept twice. `live` gets one with the write, so a restart of this process loses
//! nothing that it acknowledged. But the kernel may store that bit before its chunk, so `live` counts
//! only within one boot of the host. `durable` gets the bit once the chunk has been synced.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use rustix::fs::{FallocateFlags, fallocate};
use uuid::Uuid;

use super::CHUNK_BYTES;
use crate::folders;

const FILES: [&str; 3] = ["data", "live", "durable"];
/// `live` begins with the id of the boot.
const BOOT_BYTES: u64 = 16;

pub struct Layer {
    data: File,
    live: File,
    marks: Mutex<Marks>,
    /// `None` once a sync has failed, after which the kernel may have dropped what it held.
    durable: Mutex<Option<File>>,
}

struct Marks {
    bits: Vec<u8>,
    /// The bytes of `bits` that `durable` has yet to get.
    unsynced: BTreeSet<usize>,
}

impl Layer {
    /// Makes an empty one, in the place of whatever an interrupted attempt left.
    pub fn create(folder: &Path, number: u64) -> io::Result<()> {
        for path in paths(folder, number) {
            File::create(path)?.sync_all()?;
        }
        folders::sync(folder)
    }

    pub fn remove(folder: &Path, number: u64) {
        paths(folder, number)
            .into_iter()
            .for_each(|path| drop(fs::remove_file(path)));
    }

    pub fn open(folder: &Path, number: u64, boot: Uuid) -> io::Result<Self> {
        let open = |path| File::options().read(true).write(true).open(path);
        let [data, live, durable] = paths(folder, number).map(open);
        let (data, mut live, mut durable) = (data?, live?, durable?);
        let (mut live_bytes, mut durable_bits) = (Vec::new(), Vec::new());
        live.read_to_end(&mut live_bytes)?;
        durable.read_to_end(&mut durable_bits)?;
        let bits = match live_bytes.strip_prefix(boot.as_bytes()) {
            Some(bits) => bits.to_vec(),
            None => {
                live.set_len(0)?;
                live.write_all_at(&durable_bits, BOOT_BYTES)?;
                live.write_all_at(boot.as_bytes(), 0)?;
                durable_bits.clone()
            }
        };
        let is_unsynced = |at: &usize| bits[*at] != durable_bits.get(*at).copied().unwrap_or(0);
        let unsynced = (0..bits.len()).filter(is_unsynced).collect();
        Ok(Self {
            data,
            live,
            marks: Mutex::new(Marks { bits, unsynced }),
            durable: Mutex::new(Some(durable)),
        })
    }

    pub fn has(&self, chunk: u64) -> bool {
        let (at, bit) = place(chunk);
        (self.marks.lock().bits.get(at)).is_some_and(|byte| byte & bit != 0)
    }

    pub fn chunks(&self) -> Vec<u64> {
        let bits = &self.marks.lock().bits;
        let all = 0..8 * bits.len() as u64;
        (all.filter(|chunk| bits[place(*chunk).0] & place(*chunk).1 != 0)).collect()
    }

    pub fn bytes(&self) -> u64 {
        let bits = &self.marks.lock().bits;
        CHUNK_BYTES
            * bits
                .iter()
                .map(|it| u64::from(it.count_ones()))
                .sum::<u64>()
    }

    /// From a chunk that it has.
    pub fn read(&self, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
        while !buffer.is_empty() {
            let length = self.data.read_at(buffer, offset)?;
            if length == 0 {
                // A chunk of zeros does not lengthen the file.
                buffer.fill(0);
                break;
            }
            (offset, buffer) = (offset + length as u64, &mut buffer[length..]);
        }
        Ok(())
    }

    /// Either a whole chunk, or a part of one that it has.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.data.write_all_at(bytes, offset)?;
        self.mark(offset / CHUNK_BYTES)
    }

    pub fn zero(&self, chunk: u64) -> io::Result<()> {
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        match fallocate(&self.data, punch, chunk * CHUNK_BYTES, CHUNK_BYTES) {
            Ok(()) => self.mark(chunk),
            Err(_) => self.write(chunk * CHUNK_BYTES, &[0; CHUNK_BYTES as usize]),
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        let mut slot = self.durable.lock();
        let failed = || io::Error::other("an earlier sync of the disk failed");
        let durable = slot.take().ok_or_else(failed)?;
        let unsynced = {
            let Marks { bits, unsynced } = &mut *self.marks.lock();
            Vec::from_iter(
                std::mem::take(unsynced)
                    .into_iter()
                    .map(|at| (at, bits[at])),
            )
        };
        // A full disk can be made room on, so it must show before anything is given up.
        let end = unsynced.last().map_or(0, |(at, _)| *at as u64 + 1);
        if end > 0
            && let Err(full @ rustix::io::Errno::NOSPC) =
                fallocate(&durable, FallocateFlags::empty(), 0, end)
        {
            (self.marks.lock().unsynced).extend(unsynced.iter().map(|(at, _)| at));
            *slot = Some(durable);
            return Err(full.into());
        }
        self.data.sync_data()?;
        for (at, byte) in &unsynced {
            durable.write_all_at(&[*byte], *at as u64)?;
        }
        durable.sync_data()?;
        *slot = Some(durable);
        Ok(())
    }

    fn mark(&self, chunk: u64) -> io::Result<()> {
        let (Marks { bits, unsynced }, (at, bit)) = (&mut *self.marks.lock(), place(chunk));
        bits.resize(bits.len().max(at + 1), 0);
        if bits[at] & bit == 0 {
            (self.live).write_all_at(&[bits[at] | bit], BOOT_BYTES + at as u64)?;
            bits[at] |= bit;
            unsynced.insert(at);
        }
        Ok(())
    }
}

fn place(chunk: u64) -> (usize, u8) {
    ((chunk / 8) as usize, 1 << (chunk % 8))
}

fn paths(folder: &Path, number: u64) -> [PathBuf; 3] {
    FILES.map(|name| folder.join(format!("{number}.{name}")))
}
