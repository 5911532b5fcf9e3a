//! The registers in use, and how they are found (4.1.4).

pub const DEVICE_FEATURE_SELECT: usize = 0x00;
pub const DEVICE_FEATURES: usize = 0x04;
pub const DRIVER_FEATURE_SELECT: usize = 0x08;
pub const DRIVER_FEATURES: usize = 0x0c;
/// 8 bits wide.
pub const STATUS: usize = 0x14;
// These four are 16 bits wide.
pub const QUEUE_SELECT: usize = 0x16;
pub const QUEUE_SIZE: usize = 0x18;
pub const QUEUE_ENABLE: usize = 0x1c;
pub const QUEUE_NOTIFY_OFFSET: usize = 0x1e;
/// The addresses of the descriptors, the available ring and the used ring, in 64 bits each.
pub const QUEUE_AREAS: usize = 0x20;

pub const STATUS_ACKNOWLEDGE: u8 = 1;
pub const STATUS_DRIVER: u8 = 2;
pub const STATUS_DRIVER_OK: u8 = 4;
pub const STATUS_FEATURES_OK: u8 = 8;

/// Of the features from 32 up: version 1, and the two that say the device is like any other on the bus.
pub const HIGH_FEATURES: u32 = 1 | 1 << 1 | 1 << 4;

const CAPABILITY_VENDOR: u8 = 0x09;
const KIND_COMMON: u8 = 1;
const KIND_NOTIFY: u8 = 2;
const LAST_BAR: u8 = 5;

/// Where in a device's BAR its registers lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Windows {
    /// The BAR that holds them.
    pub bar: u8,
    /// The first offset past them.
    pub end: u64,
    pub(super) common: usize,
    pub(super) notify: usize,
    pub(super) notify_stride: usize,
}

impl Windows {
    /// Looks through the `capabilities` of a configuration space, whose words `read` gives. None
    /// for a device with only the legacy interface, or with its registers in several BARs.
    pub fn find(capabilities: &[u64], read: impl Fn(u64) -> u32) -> Option<Self> {
        let first = |kind| {
            capabilities.iter().copied().find(|&at| {
                let [id, _, _, found] = read(at).to_le_bytes();
                (id, found) == (CAPABILITY_VENDOR, kind) && read(at + 4) as u8 <= LAST_BAR
            })
        };
        let (common, notify) = (first(KIND_COMMON)?, first(KIND_NOTIFY)?);
        let bar = |at| read(at + 4) as u8;
        let end = |at| u64::from(read(at + 8)) + u64::from(read(at + 12));
        (bar(common) == bar(notify)).then(|| Self {
            bar: bar(common),
            end: end(common).max(end(notify)),
            common: read(common + 8) as usize,
            notify: read(notify + 8) as usize,
            notify_stride: read(notify + 16) as usize,
        })
    }
}
