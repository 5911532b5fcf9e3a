//! Where things are in a region. A word has 64 bits, with the least byte first.

/// The size of a region. A PCI device's must be a power of two.
pub const REGION_BYTES: usize = 4 << 20;
/// The size of each of its two rings.
pub const RING_BYTES: usize = 1 << 20;
/// The magic number and the version, which covers the messages too.
pub const FORMAT: u64 = u64::from_le_bytes(*b"FWLINK\x01\0");

pub(crate) const BOARD: usize = 2 * HEAD_BYTES;
const HEAD_BYTES: usize = 4096;
const RINGS: usize = 2 << 20;

/// One of the two who share a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// A tenant's VM.
    Client,
    /// A service VM.
    Service,
}

/// The words of one side's head. Those that change often have a cache line each.
#[derive(Clone, Copy)]
pub enum Word {
    /// [`FORMAT`].
    Format = 0,
    /// New whenever this side begins again, and 0 while it does.
    Nonce = 8,
    /// The other's nonce, once this side has forgotten all that came before it.
    Echo = 16,
    /// How many bytes this side has put in its ring in this session.
    Written = 64,
    /// How many it has taken from the other's.
    Taken = 128,
    /// 0 while it is awake. Otherwise it differs from one sleep to the next.
    Sleep = 192,
}

impl Side {
    /// The peer.
    pub fn other(self) -> Self {
        match self {
            Self::Client => Self::Service,
            Self::Service => Self::Client,
        }
    }

    /// Where one of the words is that this side writes.
    pub fn word(self, word: Word) -> usize {
        self as usize * HEAD_BYTES + word as usize
    }

    /// Where the ring begins that this side writes.
    pub fn ring(self) -> usize {
        RINGS + self as usize * RING_BYTES
    }
}
