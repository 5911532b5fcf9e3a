//! The allocator. The original and the resident copy each have their own.

use alloc::alloc::{alloc_zeroed, handle_alloc_error};
use core::{alloc::Layout, ops::Range};

use falsework_vmm_guest::paging::PAGE_BYTES;
use talc::{ErrOnOom, Span, Talc, Talck};
use uefi::boot::{self, AllocateType, MemoryType};

/// Enough for the original to find a boot loader.
const BORROWED_BYTES: u64 = 1 << 20;

#[global_allocator]
static HEAP: Talck<spin::Mutex<()>, ErrOnOom> = Talc::new(ErrOnOom).lock();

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
