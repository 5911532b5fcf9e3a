//! A file in the address space, for the kernel alone to read.
//!
//! No reference ever points into it. So a bad sector or a shrunk file fails a system call with
//! EFAULT, where it would end the process with SIGBUS.

use std::{ffi::c_void, fs::File, io, ops::Range, ptr};

use rustix::{
    mm::{MapFlags, ProtFlags, mmap, munmap},
    param::page_size,
};

/// The start of a file, read-only. It may reach past the file's end.
pub struct Mapping {
    base: *mut c_void,
    bytes: usize,
}

// SAFETY: the pointer is only ever handed to the kernel.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(file: &File, bytes: usize) -> io::Result<Self> {
        let (access, flags) = (ProtFlags::READ, MapFlags::SHARED);
        // SAFETY: the kernel picks the address, so no memory in use is replaced.
        let base = unsafe { mmap(ptr::null_mut(), bytes, access, flags, file, 0) }?;
        Ok(Self { base, bytes })
    }

    /// Whether all of a part, which starts at a page, is in the page cache (mincore(2)).
    pub fn is_cached(&self, part: Range<usize>) -> bool {
        let mut pages = vec![0; part.len().div_ceil(page_size())];
        // SAFETY: the kernel writes one byte for each page of the part.
        let result = unsafe { libc::mincore(self.address(&part), part.len(), pages.as_mut_ptr()) };
        result == 0 && pages.iter().all(|page| page & 1 != 0)
    }

    pub(super) fn address(&self, part: &Range<usize>) -> *mut c_void {
        assert!(part.start <= part.end && part.end <= self.bytes);
        self.base.wrapping_byte_add(part.start)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and a frame that borrows from it keeps it.
        let _ = unsafe { munmap(self.base, self.bytes) };
    }
}
