//! Memory as a device sees it: the guest's, and windows onto what the VMM has lent.
//!
//! A window closes when its buffer is freed, so a transfer that comes too late is caught.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    ops::Range,
    ptr,
};

use falsework_vmm_devices::Dma;

pub const GUEST: Range<u64> = 0x10_0000..0x40_0000;
const FIRST_WINDOW: u64 = 0x1000_0000;
const WINDOW_BYTES: u64 = 4 << 20;
const WINDOW_COUNT: usize = 128;

thread_local! {
    /// The start and the length of each lent buffer.
    static WINDOWS: [Cell<(usize, usize)>; WINDOW_COUNT] =
        const { [const { Cell::new((0, 0)) }; WINDOW_COUNT] };
    static NEXT_WINDOW: Cell<usize> = const { Cell::new(0) };
}

struct ClosesWindows;

#[global_allocator]
static ALLOCATOR: ClosesWindows = ClosesWindows;

// SAFETY: the system's allocator does the work. The windows need no allocation and no destructor.
unsafe impl GlobalAlloc for ClosesWindows {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        if layout.size().is_multiple_of(512) {
            WINDOWS.with(|windows| {
                let lent = windows.iter().filter(|at| at.get().0 == start.addr());
                lent.for_each(|window| window.set((0, 0)));
            });
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(start, layout) }
    }
}

/// Opens a window onto a whole allocation, and returns its address on the bus.
pub fn lend(buffer: &[u8]) -> u64 {
    assert!(!buffer.is_empty() && buffer.len().is_multiple_of(512));
    WINDOWS.with(|windows| {
        let turn = (0..WINDOW_COUNT).map(|step| (NEXT_WINDOW.get() + step) % WINDOW_COUNT);
        let free = turn.into_iter().find(|&at| windows[at].get().1 == 0);
        let free = free.expect("the VMM leaks buffers");
        NEXT_WINDOW.set(free + 1);
        windows[free].set((buffer.as_ptr().expose_provenance(), buffer.len()));
        FIRST_WINDOW + free as u64 * WINDOW_BYTES
    })
}

fn lent(address: u64, length: usize) -> *mut u8 {
    let from_first = address.wrapping_sub(FIRST_WINDOW);
    let (window, at) = (from_first / WINDOW_BYTES, from_first % WINDOW_BYTES);
    let window = WINDOWS.with(|windows| windows.get(window as usize).map(Cell::get));
    let (start, size) = window.unwrap_or_default();
    assert!(
        at as usize + length <= size,
        "the device reached {address:#x}, which is neither the guest's nor lent to it"
    );
    ptr::with_exposed_provenance_mut(start + at as usize)
}

pub struct Memory(Vec<u8>);

impl Memory {
    pub fn new() -> Self {
        Self(vec![0; (GUEST.end - GUEST.start) as usize])
    }

    pub fn guest(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        let start = address.checked_sub(GUEST.start)? as usize;
        self.0.get_mut(start..)?.get_mut(..length)
    }

    pub fn read(&mut self, address: u64, length: usize) -> Vec<u8> {
        match self.guest(address, length) {
            Some(bytes) => bytes.to_vec(),
            // SAFETY: the range lies in a live allocation of this thread's.
            None => unsafe { std::slice::from_raw_parts(lent(address, length), length) }.to_vec(),
        }
    }

    pub fn write(&mut self, address: u64, data: &[u8]) {
        match self.guest(address, data.len()) {
            Some(bytes) => bytes.copy_from_slice(data),
            // SAFETY: the range lies in a live allocation of this thread's, lent for a device to fill.
            None => unsafe { lent(address, data.len()).copy_from(data.as_ptr(), data.len()) },
        }
    }
}

pub struct Pages {
    bytes: Vec<u8>,
    address: u64,
}

impl Pages {
    pub fn new(length: usize) -> Self {
        let bytes = vec![0; length];
        let address = lend(&bytes);
        Self { bytes, address }
    }
}

impl Dma for Pages {
    fn address(&self) -> u64 {
        self.address
    }

    fn load(&self, at: usize) -> u32 {
        u32::from_le_bytes(self.bytes[at..at + 4].try_into().unwrap())
    }

    fn publish(&mut self, at: usize, value: u32) {
        self.store(at, &value.to_le_bytes());
    }

    fn bytes(&mut self, at: usize, length: usize) -> &mut [u8] {
        &mut self.bytes[at..at + length]
    }
}

/// The little-endian number in these bytes.
pub fn number(bytes: &[u8]) -> u64 {
    let mut all = [0; 8];
    all[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(all)
}
