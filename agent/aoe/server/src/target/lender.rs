//! Which reads need no copy, since their replies can borrow from the page cache through a mapping.
//!
//! Only a stretch of the disk that is in use and cached whole is lent. A fault is a poor way to
//! read the rest: it fetches far around a scattered read, and fills a hole in a file on tmpfs.
//! And to map a page for one read costs more than to copy it.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{Seek, SeekFrom},
    ops::Range,
    sync::Arc,
};

use super::disk::{Disk, SECTOR_BYTES};
use crate::port::Mapping;

/// What one page table maps.
const STRETCH_BYTES: u64 = 2 << 20;
/// A stretch is in use once this much of it has been read.
const IN_USE_BYTES: u64 = 64 << 10;
/// Then the file is mapped anew, which frees the page tables of a disk of any size.
const MAX_STRETCHES: usize = 1024;

/// One thread's view of a disk.
pub struct Lender<'a> {
    disk: &'a Disk,
    mapping: Option<Arc<Mapping>>,
    stretches: BTreeMap<u64, Stretch>,
}

struct Stretch {
    is_cached: bool,
    /// The kernel is asked again after this much has been read.
    bytes_to_go: u64,
}

impl<'a> Lender<'a> {
    pub fn new(disk: &'a Disk) -> Self {
        Self {
            disk,
            mapping: disk.file().and_then(|file| map(file, bytes(disk))),
            stretches: BTreeMap::new(),
        }
    }

    /// Notes a read of these bytes of the disk, and says whether it should borrow them.
    pub fn lends(&mut self, read: Range<u64>) -> bool {
        if self.stretches.len() == MAX_STRETCHES {
            // The old one goes first, since two might not fit the address space.
            self.mapping = None;
            *self = Self::new(self.disk);
        }
        let Some(mapping) = &self.mapping else {
            return false;
        };
        let start = read.start - read.start % STRETCH_BYTES;
        let stretch = self.stretches.entry(start).or_insert(Stretch {
            is_cached: false,
            bytes_to_go: IN_USE_BYTES,
        });
        stretch.bytes_to_go = stretch.bytes_to_go.saturating_sub(read.end - read.start);
        if stretch.bytes_to_go == 0 {
            let end = bytes(self.disk).min(start + STRETCH_BYTES);
            stretch.is_cached = mapping.is_cached(start as usize..end as usize);
            stretch.bytes_to_go = STRETCH_BYTES;
        }
        stretch.is_cached
    }

    /// What to borrow from, unless the file has shrunk: the rest of its last page would read as zeros.
    pub fn mapping(&self) -> Option<&Arc<Mapping>> {
        let length = self.disk.file()?.seek(SeekFrom::End(0)).ok()?;
        self.mapping.as_ref().filter(|_| length >= bytes(self.disk))
    }
}

fn bytes(disk: &Disk) -> u64 {
    disk.sectors() * SECTOR_BYTES as u64
}

/// To a process that neither owns a file nor may write it, the kernel says that every page is
/// cached. A page past the end shows that, and then nothing is lent.
fn map(file: &File, bytes: u64) -> Option<Arc<Mapping>> {
    let past = usize::try_from(bytes.next_multiple_of(STRETCH_BYTES)).ok()?;
    let mapping = Mapping::new(file, past + 1).ok()?;
    (!mapping.is_cached(past..past + 1)).then(|| Arc::new(mapping))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::target::Access;

    /// Its first stretch is cached, and the rest is a hole.
    fn disk(stretches: u64) -> Disk {
        let file = tempfile::tempfile().unwrap();
        let bytes = stretches * STRETCH_BYTES;
        file.set_len(bytes).unwrap();
        file.write_all_at(&vec![1; STRETCH_BYTES as usize], 0)
            .unwrap();
        Disk::new(file, bytes / SECTOR_BYTES as u64, Access::WriteBack)
    }

    #[test]
    fn only_what_is_cached_and_in_use_is_lent() {
        let disk = disk(2);
        let mut lender = Lender::new(&disk);
        assert!(!lender.lends(0..512));
        assert!(lender.lends(0..IN_USE_BYTES));
        assert!(!lender.lends(STRETCH_BYTES..STRETCH_BYTES + IN_USE_BYTES));
    }

    #[test]
    fn a_huge_disk_is_mapped_anew_as_its_reads_spread() {
        let disk = disk(MAX_STRETCHES as u64 + 1);
        let mut lender = Lender::new(&disk);
        let first = Arc::downgrade(lender.mapping().unwrap());
        for start in (0..bytes(&disk)).step_by(STRETCH_BYTES as usize) {
            assert!(first.upgrade().is_some());
            lender.lends(start..start + 512);
        }
        assert!(first.upgrade().is_none());
        assert!(lender.lends(0..IN_USE_BYTES));
    }
}
