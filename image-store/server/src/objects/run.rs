//! A run: one immutable file of index entries, sorted by hash.
//!
//! It is searched on the disk, and neither loaded nor mapped, so a run of any size costs no memory.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use falsework_disk_tree::Hash;
use uuid::Uuid;

use super::pack::Location;
use crate::folder::{self, Folder};

pub const EXTENSION: &str = "run";
const HEADER: &[u8; 12] = b"FWINDX\r\n\x01\0\0\0";
const ENTRY_BYTES: usize = 60;
/// The number of entries ends the file, so that a cut one is noticed.
const TRAILER_BYTES: usize = 8;
/// Entries read at a time: about a page.
const WINDOW: u64 = 64;
/// Hashes are uniform, so guessing by value finds any in about three reads. Someone who grinds out
/// similar hashes can spoil the guesses, and so the search halves the range after this many.
const GUESSES: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub hash: Hash,
    pub location: Location,
}

pub struct Run {
    pub path: PathBuf,
    pub len: u64,
    file: File,
}

impl Run {
    /// Durably adds a run to `dir`. The entries must be sorted.
    pub fn write(
        folder: &Folder,
        dir: &Path,
        entries: impl Iterator<Item = io::Result<Entry>>,
    ) -> io::Result<()> {
        let mut file = BufWriter::new(folder.draft()?);
        file.write_all(HEADER)?;
        let mut count = 0u64;
        for entry in entries {
            let Entry { hash, location } = entry?;
            file.write_all(&hash)?;
            file.write_all(location.pack.as_bytes())?;
            file.write_all(&location.offset.to_le_bytes())?;
            file.write_all(&location.length.to_le_bytes())?;
            count += 1;
        }
        file.write_all(&count.to_le_bytes())?;
        let name = format!("{}.{EXTENSION}", Uuid::new_v4().simple());
        folder::publish(file.into_inner()?, &dir.join(name))
    }

    pub fn open(path: PathBuf) -> io::Result<Self> {
        let file = File::open(&path)?;
        let invalid = || {
            io::Error::other(format!(
                "{} is not a whole index of version 1; `falsework-store reindex` rebuilds it",
                path.display()
            ))
        };
        let framing = (HEADER.len() + TRAILER_BYTES) as u64;
        let entry_bytes = file
            .metadata()?
            .len()
            .checked_sub(framing)
            .ok_or_else(invalid)?;
        let (mut header, mut trailer) = ([0; HEADER.len()], [0; TRAILER_BYTES]);
        file.read_exact_at(&mut header, 0)?;
        file.read_exact_at(&mut trailer, HEADER.len() as u64 + entry_bytes)?;
        let len = u64::from_le_bytes(trailer);
        if header != *HEADER || len.checked_mul(ENTRY_BYTES as u64) != Some(entry_bytes) {
            return Err(invalid());
        }
        Ok(Self { path, len, file })
    }

    /// Every location that this run has for a hash, each after the position of its entry.
    pub fn find(&self, hash: &Hash) -> io::Result<Vec<(u64, Location)>> {
        let mut locations = Vec::new();
        let start = self.approach(hash)?;
        for (position, entry) in (start..).zip(self.entries(start)) {
            match entry? {
                entry if entry.hash == *hash => locations.push((position, entry.location)),
                entry if entry.hash > *hash => break,
                _ => {}
            }
        }
        Ok(locations)
    }

    /// The entries from a position on.
    pub fn entries(&self, from: u64) -> impl Iterator<Item = io::Result<Entry>> {
        (from..self.len).step_by(WINDOW as usize).flat_map(|start| {
            let (entries, error) = match self.window(start) {
                Ok(entries) => (entries, None),
                Err(error) => (Vec::new(), Some(Err(error))),
            };
            entries.into_iter().map(Ok).chain(error)
        })
    }

    /// A position within one window before the place where the hash belongs.
    fn approach(&self, hash: &Hash) -> io::Result<u64> {
        let (mut low, mut high) = (0, self.len);
        let (mut low_key, mut high_key) = (0, u64::MAX);
        let mut reads = 0;
        while high - low > WINDOW {
            let fraction = match reads {
                ..GUESSES => {
                    key(hash).saturating_sub(low_key) as f64
                        / high_key.saturating_sub(low_key) as f64
                }
                _ => 0.5,
            };
            let middle = low.saturating_add(((high - low) as f64 * fraction) as u64);
            let start = middle.saturating_sub(WINDOW / 2).clamp(low, high - WINDOW);
            let window = self.window(start)?;
            let (first, last) = (&window[0].hash, &window[WINDOW as usize - 1].hash);
            if last < hash {
                (low, low_key) = (start + WINDOW, key(last));
            } else if first >= hash {
                (high, high_key) = (start, key(first));
            } else {
                return Ok(start);
            }
            reads += 1;
        }
        Ok(low)
    }

    fn window(&self, start: u64) -> io::Result<Vec<Entry>> {
        let mut bytes = vec![0; WINDOW.min(self.len - start) as usize * ENTRY_BYTES];
        self.file
            .read_exact_at(&mut bytes, HEADER.len() as u64 + start * ENTRY_BYTES as u64)?;
        let parse = |entry: &[u8]| Entry {
            hash: field(entry, 0),
            location: Location {
                pack: Uuid::from_bytes(field(entry, 32)),
                offset: u64::from_le_bytes(field(entry, 48)),
                length: u32::from_le_bytes(field(entry, 56)),
            },
        };
        Ok(bytes.chunks(ENTRY_BYTES).map(parse).collect())
    }
}

fn key(hash: &Hash) -> u64 {
    u64::from_be_bytes(field(hash, 0))
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    *bytes[at..]
        .first_chunk()
        .expect("the field lies inside its entry")
}
