//! The registers and descriptor bits in use (82574 datasheet, chapters 7 and 10).

pub const CONTROL: usize = 0x0000;
pub const STATUS: usize = 0x0008;
/// Reading it clears it.
pub const INTERRUPT_CAUSES: usize = 0x00c0;
pub const INTERRUPT_CAUSE_SET: usize = 0x00c8;
pub const INTERRUPT_MASK_SET: usize = 0x00d0;
pub const INTERRUPT_TRANSMITTED: u32 = 1;
pub const INTERRUPT_MASK_CLEAR: usize = 0x00d8;
pub const RECEIVE_CONTROL: usize = 0x0100;
pub const TRANSMIT_CONTROL: usize = 0x0400;
pub const TRANSMIT_INTERRUPT_DELAY: usize = 0x3820;
/// In units of 1.024 µs: 67 ms.
pub const LONGEST_DELAY: u32 = 0xffff;
pub const TRANSMIT_GAP: usize = 0x0410;
pub const RECEIVE_RING: usize = 0x2800;
pub const TRANSMIT_RING: usize = 0x3800;
pub const TRANSMIT_DESCRIPTOR_CONTROL: usize = 0x3828;
pub const RECEIVE_FILTER_CONTROL: usize = 0x5008;
pub const MULTICAST_TABLE: usize = 0x5200;
pub const MULTICAST_TABLE_WORDS: usize = 128;
pub const ADDRESS_LOW: usize = 0x5400;
pub const ADDRESS_HIGH: usize = 0x5404;

// Offsets from a ring's first register.
pub const RING_BASE_HIGH: usize = 0x04;
pub const RING_LENGTH: usize = 0x08;
pub const RING_HEAD: usize = 0x10;
pub const RING_TAIL: usize = 0x18;

pub const CONTROL_MASTER_DISABLE: u32 = 1 << 2;
pub const CONTROL_SET_LINK_UP: u32 = 1 << 6;
pub const CONTROL_FORCE_SPEED_AND_DUPLEX: u32 = 3 << 11;
pub const CONTROL_RESET: u32 = 1 << 26;
pub const STATUS_MASTER_ENABLED: u32 = 1 << 19;
pub const ADDRESS_VALID: u32 = 1 << 31;

pub const RECEIVE_ENABLE: u32 = 1 << 1;
pub const RECEIVE_ALL_MULTICAST: u32 = 1 << 4;
pub const RECEIVE_LONG_FRAMES: u32 = 1 << 5;
pub const RECEIVE_16K_BUFFERS: u32 = 1 << 25 | 1 << 16;
pub const RECEIVE_STRIP_CRC: u32 = 1 << 26;

pub const TRANSMIT_ENABLE: u32 = 1 << 1;
pub const TRANSMIT_PAD: u32 = 1 << 3;
/// The collision threshold and distance that 4.6.6 suggests.
pub const TRANSMIT_COLLISIONS: u32 = 0x0f << 4 | 0x3f << 12;
/// The gaps that 10.2.6.2 gives for copper.
pub const TRANSMIT_GAP_COPPER: u32 = 8 | 8 << 10 | 6 << 20;
/// The same for the 82540EM (8254x manual, 13.4.34).
pub const TRANSMIT_GAP_82540: u32 = 10 | 8 << 10 | 6 << 20;
/// Write each descriptor back at once. Bit 22 must be set.
pub const TRANSMIT_WRITE_BACK_EACH: u32 = 1 << 24 | 1 << 22 | 1 << 16;

pub const DESCRIPTOR_BYTES: usize = 16;
/// The word with the length, and a transmit descriptor's commands.
pub const DESCRIPTOR_LENGTH: usize = 8;
/// The word with the status, and a receive descriptor's errors.
pub const DESCRIPTOR_STATUS: usize = 12;
/// End of packet, insert the CRC, report status.
pub const DESCRIPTOR_SEND: u32 = 0x0b << 24;
pub const DESCRIPTOR_DONE: u32 = 1 << 0;
pub const DESCRIPTOR_END_OF_PACKET: u32 = 1 << 1;
/// CRC, symbol, sequence, carrier and data errors.
pub const DESCRIPTOR_ERRORS: u32 = 0x97 << 8;
pub const DESCRIPTOR_DELAY_INTERRUPT: u32 = 1 << 31;
