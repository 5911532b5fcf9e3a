//! Memory that someone else may write at any time.
#![expect(
    unsafe_code,
    reason = "no reference may point at bytes that change under it"
)]

use std::fs::File;
use std::io;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// All that the rings ask of memory, so that a model checker can stand in for it.
pub trait Memory {
    /// Reads a word, with acquire ordering.
    fn load(&self, at: usize) -> u64;
    /// Writes a word, with release ordering.
    fn store(&self, at: usize, word: u64);
    /// Copies bytes out.
    fn read(&self, at: usize, into: &mut [u8]);
    /// Copies bytes in.
    fn write(&self, at: usize, bytes: &[u8]);
    /// Keeps a later load from passing an earlier store.
    fn fence(&self);
}

/// A file or a device's memory, mapped. Its clones are the same memory.
#[derive(Clone)]
pub struct Mapping(Arc<Pages>);

struct Pages {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: The pages are only reached by atomics and by copies, whose result is never trusted.
unsafe impl Send for Pages {}
// SAFETY: As above.
unsafe impl Sync for Pages {}

impl Mapping {
    /// Maps the whole of a file, which must have this size.
    pub fn of(file: &File, bytes: usize) -> io::Result<Self> {
        let size = file.metadata()?.len();
        if size != bytes as u64 {
            let cause = format!("the shared memory has {size} bytes, not {bytes}");
            return Err(io::Error::other(cause));
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: The kernel chooses the address, so nothing that exists is replaced.
        let start = unsafe { mmap(ptr::null_mut(), bytes, access, MapFlags::SHARED, file, 0) }?;
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(Self(Arc::new(Pages { start, bytes })))
    }

    /// Zeros that only this process has.
    pub fn private(bytes: usize) -> io::Result<Self> {
        let file = rustix::fs::memfd_create("link", rustix::fs::MemfdFlags::CLOEXEC)?;
        let file = File::from(file);
        file.set_len(bytes as u64)?;
        Self::of(&file, bytes)
    }

    #[inline]
    fn span(&self, at: usize, bytes: usize) -> *mut u8 {
        assert!(at <= self.0.bytes && bytes <= self.0.bytes - at);
        self.0.start.as_ptr().wrapping_add(at)
    }

    #[inline]
    fn word(&self, at: usize) -> &AtomicU64 {
        assert!(at.is_multiple_of(8));
        // SAFETY: It is aligned, and within pages that live as long as `self`.
        unsafe { AtomicU64::from_ptr(self.span(at, 8).cast()) }
    }
}

impl Memory for Mapping {
    #[inline]
    fn load(&self, at: usize) -> u64 {
        self.word(at).load(Ordering::Acquire)
    }

    #[inline]
    fn store(&self, at: usize, word: u64) {
        self.word(at).store(word, Ordering::Release);
    }

    #[inline]
    fn read(&self, at: usize, into: &mut [u8]) {
        // SAFETY: The span is within the pages, into which no slice points. Any bytes are valid.
        unsafe {
            ptr::copy_nonoverlapping(self.span(at, into.len()), into.as_mut_ptr(), into.len())
        }
        // Without this, the compiler could check the shared bytes in place of the copy.
        std::hint::black_box(into);
    }

    #[inline]
    fn write(&self, at: usize, bytes: &[u8]) {
        // SAFETY: The span is within the pages, into which no slice points.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.span(at, bytes.len()), bytes.len()) }
    }

    #[inline]
    fn fence(&self) {
        fence(Ordering::SeqCst);
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: These are the pages that were mapped, and nothing borrows them any more.
        let _ = unsafe { munmap(self.start.as_ptr().cast(), self.bytes) };
    }
}
