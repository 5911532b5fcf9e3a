//! The reserved memory that the VMM lives in, and the copy of this program at its start.

use core::{arch::asm, ops::Range, ptr::NonNull};

use falsework_vmm_guest::paging::PAGE_BYTES;
use uefi::{Status, boot, proto::loaded_image::LoadedImage};

use crate::{firmware, heap};

/// The program, the disk logic's 16 MiB, the network rings, and the orders while they are decoded.
const BASE_BYTES: u64 = 36 << 20;
/// The pre-boot stage's stack, on which firmware's drivers run too. Firmware's own is the guest's
/// later, and would hold pieces of keys.
const STACK_BYTES: u64 = 512 << 10;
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

type Stage<T> = fn(Range<u64>) -> T;

pub struct Residence {
    memory: Range<u64>,
    /// The first byte past the copy and the stack.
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
        let image_end = start + image_bytes.next_multiple_of(PAGE_BYTES);
        let heap_start = image_end + STACK_BYTES;
        firmware::allow_execution(start..image_end);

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

    /// Runs `stage` in the copy, once and on a stack that is then wiped, and gives it the reserved
    /// range. The result must not own memory, since the two heaps are strangers.
    pub fn run<T: Copy>(&self, stage: Stage<T>) -> T {
        extern "sysv64" fn enter<T>(
            residence: &Residence,
            stage: &Stage<T>,
            result: &mut Option<T>,
        ) {
            // SAFETY: the range is reserved, and lies past the copy.
            unsafe { heap::claim(residence.heap_start..residence.memory.end) };
            *result = Some(stage(residence.memory.clone()));
        }
        let moved = |function: *const ()| (function as u64).wrapping_add(self.shift) as *const ();
        let mut result = None;
        // SAFETY: the copy holds the same functions at the same offsets, and the stack is ours.
        unsafe {
            let stage = core::mem::transmute::<*const (), Stage<T>>(moved(stage as _));
            asm!(
                "xchg rsp, r12",
                "call rax",
                "mov rsp, r12",
                inout("r12") self.heap_start => _,
                in("rax") moved(enter::<T> as _),
                in("rdi") self,
                in("rsi") &stage,
                in("rdx") &mut result,
                clobber_abi("sysv64"),
            );
            ((self.heap_start - STACK_BYTES) as *mut u8).write_bytes(0, STACK_BYTES as usize);
        }
        result.expect("the stage has returned")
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
