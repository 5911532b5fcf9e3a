//! The registers of the real controller (3.1.3, and the PCIe transport's 3.1.2).

use core::time::Duration;

use super::quirks;
use crate::Platform;

pub const CAPABILITIES: usize = 0x00;
pub const CAPABILITIES_HIGH: usize = 0x04;
pub const INTERRUPT_MASK_SET: usize = 0x0c;
pub const INTERRUPT_MASK_CLEAR: usize = 0x10;
pub const CONFIGURATION: usize = 0x14;
pub const STATUS: usize = 0x1c;
pub const ADMIN_SIZES: usize = 0x24;
pub const ADMIN_SUBMISSIONS: usize = 0x28;
pub const ADMIN_COMPLETIONS: usize = 0x30;
/// The two that describe the controller's own memory.
pub const MEMORY_PLACE: usize = 0x38;
pub const MEMORY_SIZE: usize = 0x3c;
const READY_TIMEOUTS: usize = 0x68;
const DOORBELLS: usize = 0x1000;
/// One page of doorbells. The MSI-X table may follow, and is the guest's.
pub const TRAPPED_BYTES: usize = 0x2000;

/// CAP.CQR.
pub const ONLY_CONTIGUOUS_QUEUES: u32 = 1 << 16;
/// In the high half, what the guest cannot use: the subsystem's reset, boot partitions, larger
/// pages, the controller's two kinds of memory, and the subsystem's shutdown in its two versions.
pub const WITHHELD_CAPABILITIES: u32 = 1 << 4 | 1 << 13 | 0xf << 20 | 3 << 24 | 1 << 26 | 1 << 29;

pub const ENABLED: u32 = 1;
pub const PAGE_SIZE: u32 = 0xf << 7;
pub const SHUTDOWN: u32 = 3 << 14;
const ENTRY_SIZES: u32 = 0xff << 16;
const USUAL_ENTRY_SIZES: u32 = 6 << 16 | 4 << 20;
/// CC.CRIME, which some releases of Linux set. The VMM's first commands would then fail (3.5.3).
const READY_BEFORE_MEDIA: u32 = 1 << 24;

const READY: u32 = 1;
pub const FATAL: u32 = 1 << 1;

/// Firmware uses two queue pairs, and the VMM one.
pub const FEWEST_QUEUE_PAIRS: u32 = 3;
const WIDEST_STRIDE: usize = 64;
const HAS_READY_TIMEOUTS: u64 = 1 << 59;
/// Some of Samsung's drives claim queues of one entry, and take this many.
const UNSTATED_QUEUE: u32 = 64;
const RESET_REST: Duration = Duration::from_millis(2300);

/// Why a controller cannot be mediated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsupported {
    /// CAP.MPSMIN is not zero.
    #[error("the NVMe controller cannot work with pages of 4 KiB")]
    PageSize,
    /// CAP.DSTRD is too large.
    #[error("the NVMe controller's doorbells are more than {WIDEST_STRIDE} bytes apart")]
    Stride,
    /// None is left for the VMM.
    #[error("the NVMe controller has fewer than {FEWEST_QUEUE_PAIRS} I/O queue pairs")]
    Queues,
    /// The mediator cannot tell a trim from a write of zeros.
    #[error(
        "an OS writes zeros to this model of NVMe drive by trimming, which the VMM cannot follow"
    )]
    TrimsAreWrites,
}

/// Judges a controller by its id, its capabilities register and the number of its I/O queue pairs.
pub fn check(pci_id: (u16, u16), capabilities: u64, queue_pairs: u32) -> Result<(), Unsupported> {
    if quirks::zeroes_by_deallocating(pci_id) {
        Err(Unsupported::TrimsAreWrites)
    } else if capabilities >> 48 & 0xf != 0 {
        Err(Unsupported::PageSize)
    } else if stride(capabilities) > WIDEST_STRIDE {
        Err(Unsupported::Stride)
    } else if queue_pairs < FEWEST_QUEUE_PAIRS {
        Err(Unsupported::Queues)
    } else {
        Ok(())
    }
}

fn stride(capabilities: u64) -> usize {
    4 << (capabilities >> 32 & 0xf)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doorbell {
    /// The tail of this submission queue.
    Tail(u16),
    /// The head of this completion queue.
    Head(u16),
}

pub struct Hardware<P> {
    pub platform: P,
    capabilities: u64,
    rests_in_reset: bool,
}

impl<P: Platform> Hardware<P> {
    pub fn new(platform: P, rests_in_reset: bool) -> Self {
        Self {
            rests_in_reset,
            capabilities: read_pair(&platform, CAPABILITIES),
            platform,
        }
    }

    pub fn read_pair(&self, register: usize) -> u64 {
        read_pair(&self.platform, register)
    }

    /// The most entries that an I/O queue may have.
    pub fn longest_queue(&self) -> u32 {
        match self.capabilities as u16 {
            0 => UNSTATED_QUEUE,
            last => u32::from(last) + 1,
        }
    }

    /// The last queue whose doorbells are trapped.
    pub fn highest_queue(&self) -> u16 {
        ((TRAPPED_BYTES - DOORBELLS) / (2 * stride(self.capabilities)) - 1) as u16
    }

    pub fn doorbell_at(&self, register: usize) -> Option<Doorbell> {
        let (offset, stride) = (register.checked_sub(DOORBELLS)?, stride(self.capabilities));
        let queue = (offset / (2 * stride)) as u16;
        match offset % (2 * stride) {
            0 => Some(Doorbell::Tail(queue)),
            rest => (rest == stride).then_some(Doorbell::Head(queue)),
        }
    }

    pub fn ring(&self, doorbell: Doorbell, value: u32) {
        let number = match doorbell {
            Doorbell::Tail(queue) => 2 * usize::from(queue),
            Doorbell::Head(queue) => 2 * usize::from(queue) + 1,
        };
        self.platform
            .write(DOORBELLS + number * stride(self.capabilities), value);
    }

    /// Whether it takes commands. One that does not answer at all reads as ones.
    pub fn is_working(&self) -> bool {
        self.platform.read(STATUS) & (READY | FATAL) == READY
    }

    /// Enables it. The entry sizes are set at once, since the VMM's queues come before the guest's.
    pub fn start(&self, configuration: u32) -> bool {
        let configuration =
            configuration & !(SHUTDOWN | ENTRY_SIZES | READY_BEFORE_MEDIA) | USUAL_ENTRY_SIZES;
        self.platform.write(CONFIGURATION, configuration);
        self.await_status(|status| status & (READY | FATAL) != 0);
        self.is_working()
    }

    /// Disables it. True once it has dropped its queues, and so reaches no memory.
    pub fn stop(&self, configuration: u32) -> bool {
        let must_rest = self.rests_in_reset && self.platform.read(CONFIGURATION) & ENABLED != 0;
        self.platform.write(CONFIGURATION, configuration & !ENABLED);
        if must_rest {
            self.platform.wait(RESET_REST, || false);
        }
        self.await_status(|status| status & READY == 0 || status == !0);
        self.platform.read(STATUS) & READY == 0
    }

    fn await_status(&self, is_reached: impl Fn(u32) -> bool) {
        let mut half_seconds = self.capabilities >> 24 & 0xff;
        if self.capabilities & HAS_READY_TIMEOUTS != 0 {
            half_seconds = half_seconds.max((self.platform.read(READY_TIMEOUTS) & 0xffff).into());
        }
        let limit = Duration::from_millis(500 * (half_seconds + 1));
        self.platform
            .wait(limit, || is_reached(self.platform.read(STATUS)));
    }
}

fn read_pair(platform: &impl Platform, register: usize) -> u64 {
    u64::from(platform.read(register)) | u64::from(platform.read(register + 4)) << 32
}
