//! The allocator. The original and the resident copy each have their own.
//!
//! Behind an IOMMU, devices reach only a second heap, the exchange. It gets the plain byte buffers
//! of a sector or more, since any of them may be given to the disk. Whatever holds a pointer or a
//! key is aligned more strictly, and so stays out of reach.

use alloc::alloc::{alloc_zeroed, handle_alloc_error};
use core::{
    alloc::{GlobalAlloc, Layout},
    ops::Range,
};

use falsework_vmm_devices::iommu::Arena;
use falsework_vmm_guest::paging::PAGE_BYTES;
use spin::{Mutex, Once};
use talc::{ErrOnOom, Span, Talc, Talck};
use uefi::boot::{self, AllocateType, MemoryType};

/// Enough for the original to find a boot loader.
const BORROWED_BYTES: u64 = 1 << 20;

const SMALLEST_SECTOR: usize = 512;

static HEAP: Talck<Mutex<()>, ErrOnOom> = Talc::new(ErrOnOom).lock();
static EXCHANGE: Once<(Range<u64>, Mutex<Arena>)> = Once::new();

#[global_allocator]
static BOTH: Heaps = Heaps;

struct Heaps;

// SAFETY: neither heap lends a byte twice, and a pointer goes back to the one whose range holds it.
unsafe impl GlobalAlloc for Heaps {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match EXCHANGE.get() {
            Some((_, arena)) if layout.align() == 1 && layout.size() >= SMALLEST_SECTOR => {
                arena.lock().take(layout.size() as u64, 1).unwrap_or(0) as *mut u8
            }
            // SAFETY: the caller keeps the trait's terms.
            _ => unsafe { HEAP.alloc(layout) },
        }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        match EXCHANGE.get() {
            Some((range, arena)) if range.contains(&(pointer as u64)) => {
                arena.lock().give_back(pointer as u64, layout.size() as u64)
            }
            // SAFETY: as above.
            _ => unsafe { HEAP.dealloc(pointer, layout) },
        }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above, and the two buffers are apart.
        unsafe {
            if layout.align() > 1 || !EXCHANGE.is_completed() {
                return HEAP.realloc(old, layout, size);
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, 1));
            if !new.is_null() {
                new.copy_from_nonoverlapping(old, size.min(layout.size()));
                self.dealloc(old, layout);
            }
            new
        }
    }
}

/// Makes `range` the exchange.
///
/// # Safety
/// As for [`claim`].
pub unsafe fn open_exchange(range: Range<u64>) {
    EXCHANGE.call_once(|| (range.clone(), Mutex::new(Arena::new(range))));
}

/// Whether the VMM's devices can reach this address of the VMM's.
pub fn is_shared(address: u64) -> bool {
    (EXCHANGE.get()).is_none_or(|(range, _)| range.contains(&address))
}

/// [`pages`] that the VMM's devices can reach.
pub fn shared_pages(bytes: usize) -> u64 {
    let Some((_, arena)) = EXCHANGE.get() else {
        return pages(bytes);
    };
    let taken = arena.lock().take(bytes as u64, PAGE_BYTES);
    let address = taken.expect("the exchange has room for the drivers");
    // SAFETY: the arena has just given us this range.
    unsafe { (address as *mut u8).write_bytes(0, bytes) };
    address
}

/// Makes `range` the heap.
///
/// # Safety
/// Nothing else may use the range for as long as this image allocates.
pub unsafe fn claim(range: Range<u64>) {
    let span = Span::new(range.start as *mut u8, range.end as *mut u8);
    // SAFETY: the caller gives the range up.
    unsafe { HEAP.lock().claim(span) }.expect("the heap is larger than its own bookkeeping");
}

/// Takes a small heap from firmware, in memory that the OS will reclaim.
pub fn borrow() -> uefi::Result {
    let count = (BORROWED_BYTES / PAGE_BYTES) as usize;
    let pages = boot::allocate_pages(AllocateType::AnyPages, MemoryType::LOADER_DATA, count)?;
    let start = pages.as_ptr() as u64;
    // SAFETY: firmware has just given us these pages.
    unsafe { claim(start..start + BORROWED_BYTES) };
    Ok(())
}

/// The address of zeroed, page-aligned memory that is never freed. Memory is mapped one to one, so
/// the address is also physical.
pub fn pages(bytes: usize) -> u64 {
    let layout = Layout::from_size_align(bytes.max(1), PAGE_BYTES as usize)
        .expect("sizes are constants of the VMM's")
        .pad_to_align();
    // SAFETY: the layout is not empty.
    let pointer = unsafe { alloc_zeroed(layout) };
    if pointer.is_null() {
        handle_alloc_error(layout);
    }
    pointer as u64
}

/// [`pages`], as bytes.
pub fn buffer(bytes: usize) -> &'static mut [u8] {
    // SAFETY: the memory is initialized, never freed, and known to nobody else.
    unsafe { core::slice::from_raw_parts_mut(pages(bytes) as *mut u8, bytes) }
}
