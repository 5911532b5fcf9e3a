//! The host's only stored state: objects, and notes of what the trees are, in the order of their writing.
//!
//! It is the cache and the journal in one, so nothing is copied when work lands. After a power cut
//! some first part of it is left, which includes all that came before the last [`Log::sync`].

mod segment;
mod tail;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use falsework_disk_tree::hash;
use falsework_files::Hash;
use falsework_log::warning;
use parking_lot::{Mutex, RwLock};
use rustix::fs::{FlockOperation, flock, fstatvfs};

use self::segment::{EMPTY_BYTES, Entry, Kind, Segment, Span};
pub use self::tail::Tail;

pub const RESERVE_BYTES: u64 = 1 << 30;

pub struct Log {
    path: PathBuf,
    /// Locked, so that no second process uses it.
    folder: File,
    segment_bytes: u64,
    contents: RwLock<Contents>,
    /// The segment and the offset up to which all is durable.
    synced: Mutex<(u64, u64)>,
    marked: Mutex<(u64, u64)>,
    tail: Option<Arc<Tail>>,
}

#[derive(Default)]
struct Contents {
    /// Each with its length. There is always one.
    segments: BTreeMap<u64, (Arc<Segment>, u64)>,
    objects: HashMap<Hash, (u64, Span)>,
    /// The segments before this one are about to go.
    floor: u64,
}

impl Contents {
    fn last(&self) -> (&Arc<Segment>, (u64, u64)) {
        let (number, (segment, end)) = self.segments.last_key_value().expect("there is always one");
        (segment, (*number, *end))
    }
}

impl Log {
    /// Shows each note, oldest first.
    pub fn open(
        path: &Path,
        segment_bytes: u64,
        tail: Option<Arc<Tail>>,
        replay: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        for above in path.canonicalize()?.ancestors().skip(1).take(2) {
            File::open(above)?.sync_all()?;
        }
        let folder = File::open(path)?;
        flock(&folder, FlockOperation::NonBlockingLockExclusive)
            .map_err(|_| io::Error::other("another process is using it"))?;
        let (numbers, mut contents) = (Segment::numbers(path)?, Contents::default());
        if let Some((tail, &last)) = tail.as_ref().zip(numbers.last()) {
            tail.restore(path, last)?;
        }
        for &number in &numbers {
            let is_last = Some(&number) == numbers.last();
            let (segment, end) = Segment::open(path, number, is_last, &mut |entry| match entry {
                Entry::Note(note) => replay(note),
                Entry::Object(name, span) => {
                    contents.objects.insert(name, (number, span));
                    Ok(())
                }
            })?;
            contents.segments.insert(number, (segment.into(), end));
        }
        if numbers.is_empty() {
            let first = Segment::create(path, 0)?;
            contents.segments.insert(0, (first.into(), EMPTY_BYTES));
        }
        tail.iter().for_each(|tail| tail.resume(contents.last().1));
        Ok(Self {
            tail,
            path: path.into(),
            folder,
            segment_bytes,
            contents: contents.into(),
            synced: Mutex::default(),
            marked: Mutex::default(),
        })
    }

    pub fn has(&self, name: &Hash) -> bool {
        self.contents.read().objects.contains_key(name)
    }

    /// An object that has rotted is forgotten.
    pub fn get(&self, name: &Hash) -> Option<Vec<u8>> {
        let contents = self.contents.read();
        let (number, span) = *contents.objects.get(name)?;
        let segment = contents.segments[&number].0.clone();
        drop(contents);
        let object = segment.read(span).ok().filter(|it| hash(it) == *name);
        if object.is_none() {
            warning!("the log's copy of {} is damaged", hex::encode(name));
            self.contents.write().objects.remove(name);
        }
        object
    }

    pub fn put(&self, name: &Hash, object: &[u8]) -> io::Result<()> {
        let contents = &mut *self.contents.write();
        if (contents.objects.get(name)).is_none_or(|(number, _)| *number < contents.floor) {
            let place = self.append(contents, Kind::Object, name, object)?;
            contents.objects.insert(*name, place);
        }
        Ok(())
    }

    pub fn note(&self, note: &[u8]) -> io::Result<()> {
        let name = hash(note);
        (self.append(&mut self.contents.write(), Kind::Note, &name, note)).map(drop)
    }

    /// The newest segment, and where its last entry ends.
    pub fn end(&self) -> (u64, u64) {
        self.contents.read().last().1
    }

    /// Makes all that came before durable. Callers who come together share one flush.
    pub fn sync(&self) {
        let wanted = self.end();
        let mut synced = self.synced.lock();
        if *synced < wanted {
            let contents = self.contents.read();
            let (segment, end) = contents.last();
            let segment = segment.clone();
            drop(contents);
            segment.sync();
            *synced = end;
        }
    }

    #[cfg(test)]
    pub fn is_durable(&self) -> bool {
        *self.synced.lock() == self.end()
    }

    /// Syncs, and records that it has. Then rot in what came before cannot pass for a torn end.
    pub fn sync_and_mark(&self) -> io::Result<()> {
        self.sync();
        let (synced, mut marked) = (*self.synced.lock(), self.marked.lock());
        match self.contents.read().segments.get(&synced.0) {
            Some((segment, _)) if std::mem::replace(&mut *marked, synced) != synced => {
                segment.mark(synced.1)
            }
            _ => Ok(()),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.contents.read().segments.values().map(|it| it.1).sum()
    }

    /// The size of the disk, and what is free of it.
    pub fn disk_bytes(&self) -> (u64, u64) {
        fstatvfs(&self.folder).map_or((0, 0), |it| {
            (it.f_blocks * it.f_frsize, it.f_bavail * it.f_frsize)
        })
    }

    /// Whether so little is free that it must be left for landing work and for evicting.
    pub fn is_cramped(&self) -> bool {
        self.disk_bytes().1 < RESERVE_BYTES
    }

    /// Marks the oldest segments to go, so that at most this much is left.
    ///
    /// The caller must then note all that is still true, and say which objects it needs.
    pub fn condemn(&self, left_bytes: u64) -> io::Result<()> {
        let contents = &mut *self.contents.write();
        self.roll(contents)?;
        let mut bytes = 0;
        for (number, (_, length)) in contents.segments.iter().rev() {
            bytes += length;
            if bytes > left_bytes.max(EMPTY_BYTES) {
                break;
            }
            contents.floor = *number;
        }
        Ok(())
    }

    /// Writes again what is needed of them. Returns the size of all that is needed.
    ///
    /// It goes one segment at a time, so that a nearly full disk has room for it.
    pub fn remove_condemned(&self, needed: &HashSet<Hash>) -> io::Result<u64> {
        let contents = self.contents.read();
        let condemned = contents.segments.range(..contents.floor);
        let mut condemned = BTreeMap::from_iter(condemned.map(|(number, _)| (*number, Vec::new())));
        let mut bytes = 0;
        for (name, (number, span)) in &contents.objects {
            bytes += if needed.contains(name) {
                span.length.into()
            } else {
                0
            };
            condemned
                .entry(*number)
                .and_modify(|names| names.push(*name));
        }
        drop(contents);
        for (number, names) in condemned {
            for name in names.iter().filter(|name| needed.contains(*name)) {
                self.get(name)
                    .map_or(Ok(()), |object| self.put(name, &object))?;
            }
            self.sync();
            let mut contents = self.contents.write();
            for name in &names {
                if (contents.objects.get(name)).is_some_and(|place| place.0 == number) {
                    contents.objects.remove(name);
                }
            }
            // In order and durably, or a note could outlive the one that undid it.
            contents.segments[&number].0.remove()?;
            let gone = contents.segments.remove(&number);
            drop((contents, gone));
            self.folder.sync_all()?;
        }
        Ok(bytes)
    }

    fn append(
        &self,
        contents: &mut Contents,
        kind: Kind,
        name: &Hash,
        body: &[u8],
    ) -> io::Result<(u64, Span)> {
        if contents.last().1.1 >= self.segment_bytes {
            self.roll(contents)?;
        }
        let mut last = contents.segments.last_entry().expect("there is always one");
        let number = *last.key();
        let (segment, end) = last.get_mut();
        let span = match &self.tail {
            Some(tail) => tail.append(segment, (number, *end), kind, name, body)?,
            None => segment.append(*end, kind, name, body)?,
        };
        *end = span.end();
        Ok((number, span))
    }

    fn roll(&self, contents: &mut Contents) -> io::Result<()> {
        let (full, (number, end)) = contents.last();
        if end > EMPTY_BYTES {
            full.trim(end);
            full.sync();
            let next = Segment::create(&self.path, number + 1)?;
            (contents.segments).insert(number + 1, (next.into(), EMPTY_BYTES));
        }
        Ok(())
    }
}
