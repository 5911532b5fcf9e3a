//! Receiving with no system call, from a ring that the kernel fills (packet(7), PACKET_RX_RING).
//!
//! It is a ring of version 2: version 3 would hold a lone frame back for a millisecond.

use std::{
    io, ptr, slice,
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, UNIX_EPOCH},
};

use falsework_aoe_wire::frame::ETHERNET_BYTES;
use libc::{TP_STATUS_KERNEL, TP_STATUS_USER, c_int, tpacket2_hdr};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::Socket;

/// The ring is allocated in blocks, and no slot spans two. Every page size divides this.
const BLOCK_BYTES: usize = 128 << 10;
/// More than the kernel puts before a frame.
const SLOT_HEADER_BYTES: usize = 80;
const CACHE_LINE_BYTES: usize = 64;
/// The slots of a batch are not filled again until it is given back, so it is kept short.
const MAX_BATCH_FRAMES: usize = 128;

/// What a ring has room for.
#[derive(Clone, Copy)]
pub struct Ring {
    /// Longer frames may be dropped.
    pub mtu: usize,
    /// How many frames can wait.
    pub frames: usize,
}

/// A socket's ring, and the batch of it that has been taken from the kernel.
pub struct Inbox {
    base: *mut u8,
    blocks: usize,
    slot_bytes: usize,
    slots_per_block: usize,
    /// The batch's first slot, and its length.
    first: usize,
    taken: usize,
}

// SAFETY: nothing else in this process points into the mapping.
unsafe impl Send for Inbox {}

impl Inbox {
    pub(super) fn new(socket: &Socket, ring: Ring) -> io::Result<Self> {
        let slot_bytes =
            (SLOT_HEADER_BYTES + ETHERNET_BYTES + ring.mtu).next_multiple_of(CACHE_LINE_BYTES);
        let slots_per_block = BLOCK_BYTES / slot_bytes;
        let blocks = ring.frames.max(MAX_BATCH_FRAMES).div_ceil(slots_per_block);
        let request = libc::tpacket_req {
            tp_block_size: BLOCK_BYTES as u32,
            tp_block_nr: blocks as u32,
            tp_frame_size: slot_bytes as u32,
            tp_frame_nr: (blocks * slots_per_block) as u32,
        };
        let version = libc::tpacket_versions::TPACKET_V2 as c_int;
        socket.set(libc::SOL_PACKET, libc::PACKET_VERSION, &version)?;
        socket.set(libc::SOL_PACKET, libc::PACKET_RX_RING, &request)?;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so no memory in use is replaced.
        let base = unsafe {
            mmap(
                ptr::null_mut(),
                blocks * BLOCK_BYTES,
                access,
                MapFlags::SHARED,
                socket,
                0,
            )
        }?
        .cast();
        Ok(Self {
            base,
            blocks,
            slot_bytes,
            slots_per_block,
            first: 0,
            taken: 0,
        })
    }

    /// Gives the batch back, takes the frames that have arrived, and returns their number.
    pub fn refill(&mut self) -> usize {
        for place in 0..self.taken {
            self.status(place)
                .store(TP_STATUS_KERNEL, Ordering::Release);
        }
        self.first = (self.first + self.taken) % (self.blocks * self.slots_per_block);
        self.taken = 0;
        self.extend()
    }

    /// Adds the frames that have arrived to the batch, and returns its length.
    pub fn extend(&mut self) -> usize {
        while self.taken < MAX_BATCH_FRAMES
            && self.status(self.taken).load(Ordering::Acquire) & TP_STATUS_USER != 0
        {
            self.taken += 1;
        }
        self.taken
    }

    /// The batch's frames, in order of arrival, but for any that did not fit their slot.
    pub fn frames(&mut self) -> impl Iterator<Item = &mut [u8]> {
        (0..self.taken).filter_map(|place| {
            let slot = self.slot(place);
            // SAFETY: the kernel leaves a slot of the batch alone until `refill`, which this borrow
            // rules out. It has put the frame where the header says, inside the slot, and no two
            // places of a batch are the same slot.
            unsafe {
                let header = slot.cast::<tpacket2_hdr>().read();
                let frame = slice::from_raw_parts_mut(
                    slot.add(header.tp_mac.into()),
                    header.tp_snaplen as usize,
                );
                (header.tp_snaplen == header.tp_len).then_some(frame)
            }
        })
    }

    /// How long ago the batch's last frame arrived.
    pub(super) fn silence(&self) -> Option<Duration> {
        // SAFETY: a slot of the batch begins with a header, which the kernel has finished.
        let header = unsafe {
            self.slot(self.taken.checked_sub(1)?)
                .cast::<tpacket2_hdr>()
                .read()
        };
        (UNIX_EPOCH + Duration::new(header.tp_sec.into(), header.tp_nsec))
            .elapsed()
            .ok()
    }

    /// The slot at a place, counted from the batch's first.
    fn slot(&self, place: usize) -> *mut u8 {
        let index = self.first + place;
        let (block, within) = (
            index / self.slots_per_block % self.blocks,
            index % self.slots_per_block,
        );
        self.base
            .wrapping_add(block * BLOCK_BYTES + within * self.slot_bytes)
    }

    fn status(&self, place: usize) -> &AtomicU32 {
        // SAFETY: a slot lies in the mapping, is aligned, and begins with its status word.
        unsafe { AtomicU32::from_ptr(self.slot(place).cast()) }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `new` made, and no frame outlives its borrow of it.
        let _ = unsafe { munmap(self.base.cast(), self.blocks * BLOCK_BYTES) };
    }
}
