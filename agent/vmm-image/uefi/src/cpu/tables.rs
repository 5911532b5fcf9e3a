//! Page tables that map memory one to one, with exceptions.

use falsework_vmm_guest::paging::{ADDRESS, LARGE, PAGE_BYTES, PRESENT, WRITABLE, index, span};

use super::features;
use crate::heap;

pub type Table = [u64; 512];

/// Four levels of tables, on the heap and never freed.
pub struct PageTables {
    root: u64,
    flags: u64,
}

impl PageTables {
    /// Maps every address to itself, writable and with `flags`. `page_flags` gives those of the page
    /// with some address and size, or `None` to have it split. Pages are of 1 GiB until then.
    pub fn identity(flags: u64, page_flags: impl Fn(u64, u64) -> Option<u64>) -> Self {
        let flags = flags | PRESENT | WRITABLE;
        let mut tables = Self {
            root: heap::pages(PAGE_BYTES as usize),
            flags,
        };
        let (mut address, limit) = (0, features::address_limit());
        while address < limit {
            let (level, own) = (1..=3)
                .rev()
                .filter(|&level| address % span(level) == 0)
                .find_map(|level| Some((level, page_flags(address, span(level))?)))
                .expect("the smallest pages have flags");
            let size = if level == 1 { 0 } else { LARGE };
            *tables.entry(address, level) = address | size | flags | own;
            address += span(level);
        }
        tables
    }

    pub fn root(&self) -> u64 {
        self.root
    }

    /// The entry of the smallest page that holds `address`. A CPU may miss a change until it empties its TLB.
    pub fn page(&mut self, address: u64) -> &mut u64 {
        self.entry(address, 1)
    }

    fn entry(&mut self, address: u64, level: u32) -> &mut u64 {
        // SAFETY: every table under the root was allocated here, and `self` is borrowed.
        let table_at = |entry: u64| unsafe { &mut *((entry & ADDRESS) as *mut Table) };
        let mut table = table_at(self.root);
        for above in (level + 1..=4).rev() {
            let entry = &mut table[index(address, above)];
            if *entry & (PRESENT | LARGE) != PRESENT {
                let (old, new) = (*entry, heap::pages(PAGE_BYTES as usize));
                if old & LARGE != 0 {
                    let first = if above == 2 { old & !LARGE } else { old };
                    *table_at(new) = core::array::from_fn(|at| first + at as u64 * span(above - 1));
                }
                // Another CPU may be walking these tables.
                core::sync::atomic::fence(core::sync::atomic::Ordering::Release);
                *entry = new | self.flags;
            }
            table = table_at(*entry);
        }
        &mut table[index(address, level)]
    }
}
