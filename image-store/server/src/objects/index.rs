//! The index: a folder of runs, merged so that their number is logarithmic in the store's size.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io, iter};

use falsework_disk_tree::Hash;
use parking_lot::Mutex;
use uuid::Uuid;

use super::pack::Location;
use super::run::{self, Entry, Run};
use crate::folder::{self, Folder};

/// Any thread may search. One at a time may change it.
pub struct Index {
    dir: PathBuf,
    /// Smallest first. A search keeps its runs open, so a merge may delete them beneath it.
    runs: Mutex<Arc<[Run]>>,
}

impl Index {
    /// An index that is empty until it is reloaded.
    pub fn new(dir: PathBuf) -> Self {
        Self {
            dir,
            runs: Mutex::new(Arc::new([])),
        }
    }

    pub fn len(&self) -> u64 {
        self.runs().iter().map(|run| run.len).sum()
    }

    pub fn find(&self, hash: &Hash) -> io::Result<Vec<Location>> {
        let mut locations = Vec::new();
        for run in self.runs().iter() {
            locations.extend(run.find(hash)?.into_iter().map(|(_, location)| location));
        }
        Ok(locations)
    }

    /// Takes up the runs that are in the folder now.
    pub fn reload(&self) -> io::Result<()> {
        let mut runs = folder::list(&self.dir)?
            .into_iter()
            .filter(|path| path.extension() == Some(run::EXTENSION.as_ref()))
            .map(Run::open)
            .collect::<io::Result<Vec<_>>>()?;
        runs.sort_by_key(|run| run.len);
        *self.runs.lock() = runs.into();
        Ok(())
    }

    /// Merges the smaller runs, if they have caught up with a larger one.
    ///
    /// A crash between the new run and the removal of the old leaves each entry twice. That does
    /// no harm, and a later merge drops the repeats.
    pub fn merge(&self, folder: &Folder) -> io::Result<()> {
        let runs = self.runs();
        let runs = &runs[..due_for_merging(runs.iter().map(|run| run.len))];
        if runs.len() < 2 {
            return Ok(());
        }
        self.rewrite(folder, runs, &HashSet::new())
    }

    /// Durably drops every entry that names one of these packs.
    pub fn forget(&self, folder: &Folder, packs: &HashSet<Uuid>) -> io::Result<()> {
        // A merge that failed may have left a run that is in the folder, but was not taken up.
        self.reload()?;
        self.rewrite(folder, &self.runs(), packs)?;
        folder::sync(&self.dir)
    }

    /// Durably writes the whole index as one run in `dir`. Returns the number of its entries.
    pub fn copy_to(&self, folder: &Folder, dir: &Path) -> io::Result<u64> {
        let (runs, mut count) = (self.runs(), 0);
        Run::write(folder, dir, merged(&runs)?.inspect(|_| count += 1))?;
        Ok(count)
    }

    pub fn runs(&self) -> Arc<[Run]> {
        self.runs.lock().clone()
    }

    fn rewrite(&self, folder: &Folder, runs: &[Run], without: &HashSet<Uuid>) -> io::Result<()> {
        let entries = merged(runs)?
            .filter(|entry| !matches!(entry, Ok(entry) if without.contains(&entry.location.pack)));
        Run::write(folder, &self.dir, entries)?;
        for run in runs {
            fs::remove_file(&run.path)?;
        }
        self.reload()
    }
}

/// How many of the smallest runs to merge, so that each run outweighs all smaller ones together.
fn due_for_merging(ascending_lengths: impl Iterator<Item = u64>) -> usize {
    let (mut due, mut smaller) = (0, 0);
    for (position, length) in ascending_lengths.enumerate() {
        if length <= smaller {
            due = position + 1;
        }
        smaller += length;
    }
    due
}

fn merged(runs: &[Run]) -> io::Result<impl Iterator<Item = io::Result<Entry>>> {
    let mut sources: Vec<_> = runs.iter().map(|run| run.entries(0)).collect();
    let mut heads = BinaryHeap::new();
    for (source, entries) in sources.iter_mut().enumerate() {
        heads.extend(
            entries
                .next()
                .transpose()?
                .map(|entry| Reverse((entry, source))),
        );
    }
    let mut previous = None;
    Ok(iter::from_fn(move || {
        loop {
            let Reverse((entry, source)) = heads.pop()?;
            match sources[source].next().transpose() {
                Ok(next) => heads.extend(next.map(|next| Reverse((next, source)))),
                Err(error) => return Some(Err(error)),
            }
            if previous.replace(entry) != Some(entry) {
                return Some(Ok(entry));
            }
        }
    }))
}
