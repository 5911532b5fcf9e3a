//! Rebuilds the index from the packs, while no store runs. It may be killed, and run again.

use std::collections::HashSet;
use std::{fs, io};

use tempfile::TempDir;
use uuid::Uuid;

use super::bucket::Bucket;
use super::index::Index;
use super::run::{Entry, Run};
use super::scan::scan;
use super::shelf::{self, Shelf};
use super::{finish_commits, pack};
use crate::folder::{self, Folder};

/// Bounds the memory for entries that are not yet in a run.
const RUN_ENTRIES: usize = if cfg!(test) { 30 } else { 1 << 16 };

pub struct Reindexed {
    pub packs: usize,
    pub objects: u64,
    /// Each pack with bytes that are in no sound record, and how many.
    pub damaged: Vec<(Uuid, u64)>,
}

/// With a bucket, this takes it over, and first moves there any packs that are in the folder.
pub fn reindex(folder: &Folder, bucket: Option<Bucket>) -> io::Result<Reindexed> {
    finish_commits(folder)?;
    let has_own_packs = !pack::list(&folder.packs)?.is_empty();
    let has_bucket = bucket.is_some();
    let shelf = Shelf::unchecked(folder, bucket);
    if !has_own_packs && shelf.list()?.is_empty() {
        return Err(match !has_bucket && folder.mark.exists() {
            true => shelf::no_bucket(),
            false => io::Error::other("there are no packs"),
        });
    }
    shelf.mark_bucket(folder)?;
    shelf.send(&folder.packs)?;

    let (packs, old_runs) = (shelf.list()?, folder::list(&folder.indexes)?);
    let (mut draft, mut damaged) = (Draft::new(folder)?, Vec::new());
    for &(id, bytes) in &packs {
        let damaged_bytes = scan(&shelf, (id, bytes), &mut |entry| draft.add(entry))
            .map_err(|error| io::Error::other(format!("{}: {error}", pack::name(id))))?;
        damaged.extend((damaged_bytes > 0).then_some((id, damaged_bytes)));
    }
    // An object whose record has a damaged header can be found only by the old index.
    let doubtful: HashSet<_> = damaged.iter().map(|pack| pack.0).collect();
    for run in old_runs.iter().cloned().flat_map(Run::open) {
        for entry in run.entries(0).flatten() {
            if doubtful.contains(&entry.location.pack)
                && pack::is_sound(&shelf, &entry.hash, entry.location)?
            {
                draft.add(entry)?;
            }
        }
    }

    draft.flush()?;
    let objects = draft.index.copy_to(folder, &folder.indexes)?;
    old_runs.iter().try_for_each(fs::remove_file)?;
    folder::sync(&folder.indexes)?;
    shelf.mark_folder(folder)?;
    Ok(Reindexed {
        packs: packs.len(),
        objects,
        damaged,
    })
}

/// An index in the making.
struct Draft<'a> {
    folder: &'a Folder,
    dir: TempDir,
    index: Index,
    entries: Vec<Entry>,
}

impl<'a> Draft<'a> {
    fn new(folder: &'a Folder) -> io::Result<Self> {
        let dir = TempDir::new_in(&folder.scratch)?;
        Ok(Self {
            folder,
            index: Index::new(dir.path().into()),
            dir,
            entries: Vec::new(),
        })
    }

    fn add(&mut self, entry: Entry) -> io::Result<()> {
        self.entries.push(entry);
        if self.entries.len() >= RUN_ENTRIES {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.entries.sort_unstable();
        Run::write(self.folder, self.dir.path(), self.entries.drain(..).map(Ok))?;
        self.index.reload()?;
        self.index.merge(self.folder)
    }
}
