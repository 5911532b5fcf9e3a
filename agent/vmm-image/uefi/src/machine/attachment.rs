//! The configuration space of a PCI function that the VMM uses, by memory or by ports.

use core::ops::Range;

use crate::cpu::instructions::{port_read, port_write, read_device, write_device};

/// The window through which PCI configuration space is reached without ECAM.
pub const CONFIGURATION_PORTS: Range<u16> = 0xcfc..0xd00;
const CONFIGURATION_ADDRESS_PORT: u16 = 0xcf8;
const CONFIGURATION_ENABLED: u32 = 1 << 31;

const COMMAND: Range<u64> = 4..6;
const COMMAND_PORTS: u16 = 1;
const COMMAND_MEMORY: u16 = 1 << 1;
const COMMAND_BUS_MASTER: u16 = 1 << 2;
const COMMAND_NO_LINE_INTERRUPT: u16 = 1 << 10;
const HEADER_TYPE_WORD: u64 = 0x0c;
const HAS_SIBLINGS: u32 = 1 << 23;
/// No device has this id, and no driver serves the class with the same bits.
const NO_DEVICE: u128 = 0xffff << 16 | 0xff << 88;
const CAPABILITIES: u64 = 0x34;
/// Their list could be a loop.
const MOST_CAPABILITIES: usize = 48;
const CAPABILITY_MSI: u8 = 5;
const MSI_ENABLED: u32 = 1 << 16;
const MSI_64_BITS: u32 = 1 << 23;
const MSI_ADDRESS: u32 = 0xfee0_0000;
const MSI_DATA_NMI: u32 = 4 << 8;
const FIRST_BAR: u64 = 0x10;
/// An IDE controller keeps its timings from here on.
const DEVICE_SPECIFIC: u64 = 0x40;
/// A BAR that is being sized holds ones down to its size, and is not meant as an address.
const SIZING: u32 = 0xfff0_0000;
const SIZING_PORTS: u32 = 0xfff0;

/// A PCI function that the VMM uses.
#[derive(Clone, Copy)]
pub struct Attachment {
    /// The page that holds its configuration space, unless only ports reach that.
    pub configuration: Option<u64>,
    /// Its bus, device and function.
    pub routing_id: u16,
    /// The same, if ports 0xCF8 and 0xCFC reach it too.
    pub legacy_id: Option<u16>,
    /// The BAR that holds its registers.
    pub bar: u8,
    /// The next BAR is that one's upper half.
    pub is_bar_wide: bool,
    /// The registers are ports.
    pub has_ports: bool,
    /// Where firmware put those.
    pub registers: u64,
}

/// What a function's configuration lets it do.
#[derive(PartialEq, Eq)]
pub enum Decoding {
    /// It answers at the address in [`Attachment::registers`], and masters the bus.
    Working,
    /// It does not, for now.
    Paused,
    /// It answers at this other address.
    Moved(u64),
}

impl Attachment {
    /// Lets it answer and master the bus, and never use its interrupt line.
    pub fn enable(&self) {
        self.set_command(self.working() | COMMAND_NO_LINE_INTERRUPT);
    }

    /// Lets it answer and master the bus, whatever a driver that has just stopped left behind.
    pub fn keep_enabled(&self) {
        self.set_command(self.read(COMMAND.start) as u16 | self.working());
    }

    /// The first 64 bits of its registers, for a device where reading them changes nothing.
    pub fn first_register(&self) -> u64 {
        // SAFETY: firmware has mapped the registers, to drive the device.
        let half = |at| unsafe { ((self.registers + at) as *const u32).read_volatile() };
        u64::from(half(0)) | u64::from(half(4)) << 32
    }

    pub fn disable(&self) {
        self.set_command(0);
        if let Some(at) = self.msi() {
            self.write(at, self.read(at) & !MSI_ENABLED);
        }
    }

    /// Makes its interrupt an NMI of one CPU. False if it cannot send messages.
    pub fn interrupt_by_nmi(&self, apic_id: u32) -> bool {
        let Some(at) = self.msi() else { return false };
        let control = self.read(at);
        self.write(at + 4, MSI_ADDRESS | apic_id << 12);
        self.write(at + 8, 0);
        self.write(
            at + if control & MSI_64_BITS == 0 { 8 } else { 12 },
            MSI_DATA_NMI,
        );
        self.write(at, control | MSI_ENABLED);
        true
    }

    /// Whether a write at `offset` of the configuration space could change [`Self::decoding`], or upset a transfer.
    pub fn is_decoding_register(&self, offset: u64) -> bool {
        let bar_bytes = if self.is_bar_wide { 8 } else { 4 };
        COMMAND.contains(&offset)
            || offset.wrapping_sub(self.bar_offset()) < bar_bytes
            || (self.has_ports && offset >= DEVICE_SPECIFIC)
    }

    pub fn decoding(&self) -> Decoding {
        let command = self.read(COMMAND.start) as u16 & self.working();
        let low = self.read(self.bar_offset()) & !0xf;
        let high = match self.is_bar_wide {
            true => self.read(self.bar_offset() + 4),
            false => 0,
        };
        let address = u64::from(high) << 32 | u64::from(low);
        let is_sizing = low >= SIZING || high >= SIZING || (self.has_ports && low >= SIZING_PORTS);
        let answers = command & !COMMAND_BUS_MASTER != 0;
        match address == self.registers {
            true if command == self.working() => Decoding::Working,
            false if answers && address != 0 && !is_sizing => Decoding::Moved(address),
            _ => Decoding::Paused,
        }
    }

    /// Whether it is the first of several functions. An OS that misses that one seeks no others.
    pub fn leads_siblings(&self) -> bool {
        self.routing_id.is_multiple_of(8) && self.read(HEADER_TYPE_WORD) & HAS_SIBLINGS != 0
    }

    /// Reads from `offset` of a function of the same vendor's with no registers and no capabilities.
    pub fn placeholder(&self, offset: u64) -> u64 {
        let header = u128::from(self.read(0) as u16) | NO_DEVICE | u128::from(HAS_SIBLINGS) << 96;
        header.checked_shr(offset as u32 * 8).unwrap_or(0) as u64
    }

    /// The bits of the command register that it needs.
    fn working(&self) -> u16 {
        COMMAND_BUS_MASTER
            | if self.has_ports {
                COMMAND_PORTS
            } else {
                COMMAND_MEMORY
            }
    }

    /// Where in its configuration space each of its capabilities is (PCI 3.0, 6.7).
    pub fn capabilities(&self) -> impl Iterator<Item = u64> {
        let link = |word: u32| Some(u64::from(word & 0xfc)).filter(|&at| at != 0);
        core::iter::successors(link(self.read(CAPABILITIES)), move |&at| {
            link(self.read(at) >> 8)
        })
        .take(MOST_CAPABILITIES)
    }

    /// Where its MSI capability is (6.8.1).
    fn msi(&self) -> Option<u64> {
        self.capabilities()
            .find(|&at| self.read(at) as u8 == CAPABILITY_MSI)
    }

    /// Reads a word of its configuration space.
    pub fn read(&self, offset: u64) -> u32 {
        // SAFETY: this is a register of the function's configuration space.
        unsafe {
            match self.configuration {
                Some(page) => read_device(page + offset, 4) as u32,
                None => with_selected(self, offset, |port| port_read(port, 4)),
            }
        }
    }

    fn write(&self, offset: u64, value: u32) {
        self.write_part(offset, 4, value);
    }

    fn write_part(&self, offset: u64, bytes: usize, value: u32) {
        // SAFETY: as above. The function is the VMM's, and transfers only to where its driver has pointed it.
        unsafe {
            match self.configuration {
                Some(page) => write_device(page + offset, bytes, value.into()),
                None => with_selected(self, offset, |port| port_write(port, bytes, value)),
            }
        }
    }

    fn bar_offset(&self) -> u64 {
        FIRST_BAR + 4 * u64::from(self.bar)
    }

    fn set_command(&self, command: u16) {
        self.write_part(COMMAND.start, 2, command.into());
    }
}

/// The offset in a function's configuration space that `port` now stands for, if it does.
pub fn selected(function: &Attachment, port: u16) -> Option<u64> {
    if !CONFIGURATION_PORTS.contains(&port) {
        return None;
    }
    // SAFETY: reading the address register changes nothing.
    let selection = unsafe { port_read(CONFIGURATION_ADDRESS_PORT, 4) };
    let is_selected = selection & CONFIGURATION_ENABLED != 0
        && function.legacy_id == Some((selection >> 8) as u16);
    // AMD keeps the offset's high bits in bits 24 to 27, and others ignore those.
    is_selected.then_some((selection & 0xfc | u32::from(port % 4)).into())
}

/// Runs `access` on the port that stands for a word of a function's configuration space.
/// No other CPU may be using these ports.
fn with_selected<T>(function: &Attachment, offset: u64, access: impl FnOnce(u16) -> T) -> T {
    let id = function.legacy_id.expect("ports or memory reach it");
    let selection = CONFIGURATION_ENABLED | u32::from(id) << 8 | offset as u32;
    // SAFETY: selecting changes nothing, and the guest's selection is put back.
    unsafe {
        let guests = port_read(CONFIGURATION_ADDRESS_PORT, 4);
        port_write(CONFIGURATION_ADDRESS_PORT, 4, selection);
        let result = access(CONFIGURATION_PORTS.start);
        port_write(CONFIGURATION_ADDRESS_PORT, 4, guests);
        result
    }
}
