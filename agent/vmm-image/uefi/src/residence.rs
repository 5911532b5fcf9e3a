//! The reserved memory that the VMM lives in, and the copy of this program at its start.

use core::{ops::Range, ptr::NonNull};

use falsework_vmm_guest::paging::PAGE_BYTES;
use uefi::{Status, boot, proto::loaded_image::LoadedImage};

use crate::{firmware, heap};

/// The program, the disk logic's 16 MiB, the network rings, and the orders while they are decoded.
const BASE_BYTES: u64 = 36 << 20;
/// A CPU's stack, control block and tables.
const BYTES_PER_CPU: u64 = 192 << 10;

/// In a PE file: where the offset of its header stands, and where in that header the table of
/// relocations is named.
const HEADER_OFFSET: u64 = 0x3c;
const RELOCATION_DIRECTORY: u64 = 176;
const RELOCATE_64_BITS: u16 = 10;

/// How much memory the VMM reserves on this machine.
pub fn bytes() -> u64 {
    BASE_BYTES + BYTES_PER_CPU * firmware::processors::count() as u64
}

pub struct Residence {
    memory: Range<u64>,
    /// The first byte past the copy.
    heap_start: u64,
    /// From an address in the original to the same place in the copy.
    shift: u64,
}

impl Residence {
    /// Reserves the memory and copies the program there. It must run before any static is given
    /// a pointer into the program or its heap.
    pub fn establish() -> uefi::Result<Self> {
        let image = firmware::protocol::<LoadedImage>(boot::image_handle());
        let (original, image_bytes) = image.ok_or(Status::LOAD_ERROR)?.info();
        let bytes = bytes();
        // Below 4 GiB, every device and a CPU that has just started can reach it.
        let start = firmware::reserve(bytes, u32::MAX.into())?;
        let heap_start = start + image_bytes.next_multiple_of(PAGE_BYTES);
        firmware::allow_execution(start..heap_start);

        let shift = start.wrapping_sub(original as u64);
        // SAFETY: firmware loaded a whole PE image at `original`, and the new pages are ours.
        unsafe {
            (start as *mut u8).copy_from_nonoverlapping(original.cast(), image_bytes as usize);
            relocate(start, shift);
        }
        Ok(Self {
            memory: start..start + bytes,
            heap_start,
            shift,
        })
    }

    /// Runs `stage` in the copy, once, and gives it the reserved range. The result must not own
    /// memory, since the two heaps are strangers.
    pub fn run<T: Copy>(&self, stage: fn(Range<u64>) -> T) -> T {
        fn enter<T>(residence: &Residence, stage: fn(Range<u64>) -> T) -> T {
            // SAFETY: the range is reserved, and lies past the copy.
            unsafe { heap::claim(residence.heap_start..residence.memory.end) };
            stage(residence.memory.clone())
        }
        type Stage<T> = fn(Range<u64>) -> T;
        let moved = |function: *const ()| (function as u64).wrapping_add(self.shift) as *const ();
        // SAFETY: the copy holds the same functions at the same offsets.
        let (enter, stage) = unsafe {
            (
                core::mem::transmute::<*const (), fn(&Self, Stage<T>) -> T>(moved(enter::<T> as _)),
                core::mem::transmute::<*const (), Stage<T>>(moved(stage as _)),
            )
        };
        enter(self, stage)
    }

    /// Gives the memory back, when no VMM is needed.
    pub fn release(self) {
        let bytes = (self.memory.end - self.memory.start) as usize;
        let start = NonNull::new(self.memory.start as *mut u8).expect("firmware gave this address");
        // SAFETY: the copy has returned, and left firmware nothing that points into it.
        unsafe {
            start.write_bytes(0, bytes);
            // If firmware refuses, the OS merely has less memory.
            let _ = boot::free_pages(start, bytes / PAGE_BYTES as usize);
        }
    }
}

/// Adds `shift` to every absolute address in the PE image at `base` (PE Format, "The .reloc Section").
///
/// # Safety
/// `base` must be a writable copy of a loaded image.
unsafe fn relocate(base: u64, shift: u64) {
    // SAFETY: the image's own headers and tables keep every offset inside it.
    unsafe {
        let word = |at: u64| u64::from((at as *const u32).read_unaligned());
        let directory = base + word(base + HEADER_OFFSET) + RELOCATION_DIRECTORY;
        let mut block = base + word(directory);
        let end = block + word(directory + 4);
        while block < end {
            let (page, next) = (base + word(block), block + word(block + 4));
            for at in (block + 8..next).step_by(2) {
                let entry = (at as *const u16).read_unaligned();
                if entry >> 12 == RELOCATE_64_BITS {
                    let place = (page + u64::from(entry & 0xfff)) as *mut u64;
                    place.write_unaligned(place.read_unaligned().wrapping_add(shift));
                }
            }
            block = next;
        }
    }
}
