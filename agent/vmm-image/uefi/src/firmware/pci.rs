//! PCI functions, through `EFI_PCI_IO_PROTOCOL` (UEFI 2.10, 14.4).

use alloc::{format, string::String, vec::Vec};
use core::{ffi::c_void, fmt};

use uefi::{
    Handle, Status, boot,
    proto::{device_path::DevicePath, unsafe_protocol},
};

use super::{acpi, ancestor, handles, protocol};

pub const CLASS_STORAGE: u32 = 0x01;
pub const CLASS_NETWORK: u32 = 0x02;

const WIDTH_32_BITS: u32 = 2;
const HEADER_WORDS: usize = 16;
const FIRST_BAR_WORD: usize = 4;
const BAR_IS_PORTS: u32 = 1;
const BAR_IS_64_BITS: u32 = 1 << 2;

#[repr(C)]
#[unsafe_protocol("4cf5b200-68b8-4ca5-9eec-b23e3f50029a")]
struct PciIo {
    _poll_memory_and_ports: [usize; 6],
    read_configuration:
        unsafe extern "efiapi" fn(*const Self, u32, u32, usize, *mut c_void) -> Status,
    _write_configuration_and_dma: [usize; 7],
    get_location: unsafe extern "efiapi" fn(
        *const Self,
        &mut usize,
        &mut usize,
        &mut usize,
        &mut usize,
    ) -> Status,
}

/// One function, as it was when it was looked at.
#[derive(Clone)]
pub struct Function {
    pub handle: Handle,
    pub segment: u16,
    /// Bus, device and function, in 8, 5 and 3 bits.
    pub routing_id: u16,
    header: [u32; HEADER_WORDS],
}

impl Function {
    pub fn all() -> Vec<Self> {
        handles::<PciIo>()
            .into_iter()
            .filter_map(Self::on)
            .collect()
    }

    /// The function through which a device is reached.
    pub fn above(path: &DevicePath) -> Option<Self> {
        Self::on(ancestor::<PciIo>(path)?.0)
    }

    fn on(handle: Handle) -> Option<Self> {
        let io = protocol::<PciIo>(handle)?;
        let io: &PciIo = &io;
        let (mut header, mut place) = ([0; HEADER_WORDS], [0; 4]);
        let [segment, bus, device, function] = &mut place;
        // SAFETY: both calls write only to the buffers, which have the sizes that they expect.
        let statuses = unsafe {
            [
                (io.read_configuration)(
                    io,
                    WIDTH_32_BITS,
                    0,
                    HEADER_WORDS,
                    header.as_mut_ptr().cast(),
                ),
                (io.get_location)(io, segment, bus, device, function),
            ]
        };
        (statuses == [Status::SUCCESS; 2]).then_some(Self {
            handle,
            segment: *segment as u16,
            routing_id: (*bus << 8 | *device << 3 | *function) as u16,
            header,
        })
    }

    /// The vendor and device ids.
    pub fn id(&self) -> (u16, u16) {
        (self.header[0] as u16, (self.header[0] >> 16) as u16)
    }

    pub fn id_text(&self) -> String {
        let (vendor, device) = self.id();
        format!("{vendor:04x}:{device:04x}")
    }

    /// The class, subclass and programming interface.
    pub fn class(&self) -> u32 {
        self.header[2] >> 8
    }

    pub fn base_class(&self) -> u32 {
        self.class() >> 16
    }

    /// The address in a BAR of 16 bytes or more.
    pub fn bar(&self, number: u8) -> u64 {
        let word = FIRST_BAR_WORD + usize::from(number);
        let high = if self.is_bar_wide(number) {
            self.header[word + 1]
        } else {
            0
        };
        u64::from(high) << 32 | u64::from(self.header[word] & !0xf)
    }

    /// Whether the next BAR is this one's upper half.
    pub fn is_bar_wide(&self, number: u8) -> bool {
        self.header[FIRST_BAR_WORD + usize::from(number)] & BAR_IS_64_BITS != 0
    }

    pub fn has_ports_at(&self, bar: u8) -> bool {
        self.header[FIRST_BAR_WORD + usize::from(bar)] & BAR_IS_PORTS != 0
    }

    /// The page of memory that holds its configuration space.
    pub fn configuration_page(&self) -> Option<u64> {
        let base = acpi::configuration_base(self.segment, (self.routing_id >> 8) as u8)?;
        Some(base + (u64::from(self.routing_id) << 12))
    }

    /// Starts firmware's drivers for it. Firmware starts only those that it booted through.
    pub fn connect(&self) {
        // This also fails when all are running already.
        let _ = boot::connect_controller(self.handle, &[], None, true);
    }

    /// Stops firmware's drivers for it.
    pub fn disconnect(&self) -> uefi::Result {
        boot::disconnect_controller(self.handle, None, None)
    }
}

impl fmt::Display for Function {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        let (segment, id) = (self.segment, self.routing_id);
        let (bus, device, function) = (id >> 8, id >> 3 & 31, id & 7);
        write!(
            to,
            "{segment:04x}:{bus:02x}:{device:02x}.{function} ({})",
            self.id_text()
        )
    }
}
