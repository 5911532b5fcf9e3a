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
    /// Maps every address to itself in pages of 1 GiB, writable and with `flags`.
    pub fn identity(flags: u64) -> Self {
        let flags = flags | PRESENT | WRITABLE;
        let mut tables = Self {
            root: heap::pages(PAGE_BYTES as usize),
            flags,
        };
        for address in (0..features::address_limit()).step_by(span(3) as usize) {
            *tables.entry(address, 3) = address | LARGE | flags;
        }
        tables
    }

    pub fn root(&self) -> u64 {
        self.root
    }

    /// The entry of the smallest page that holds `address`, to be changed before any CPU uses it.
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
                *entry = new | self.flags;
            }
            table = table_at(*entry);
        }
        &mut table[index(address, level)]
    }
}
