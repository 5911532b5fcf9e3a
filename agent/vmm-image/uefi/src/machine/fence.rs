//! Keeps every device away from the key, by the machine's IOMMUs. It stands until the next reset.

use alloc::vec::Vec;
use core::ops::Range;

use falsework_vmm_devices::iommu::{self, DEVICE_COUNT, DeviceEntry, PageTable};

use super::Layout;
use crate::{cpu::features, firmware, heap};

/// The disk logic's buffers, and the drivers' rings.
pub const EXCHANGE_BYTES: u64 = 28 << 20;

pub struct Fence {
    /// Each IOMMU's registers.
    units: Vec<u64>,
    exchange: Range<u64>,
}

impl Fence {
    /// Must come before any buffer is made that a device will get. None without an IOMMU of AMD's.
    pub fn plan() -> uefi::Result<Option<Self>> {
        let units = firmware::acpi::iommus();
        if units.is_empty() {
            return Ok(None);
        }
        let start = firmware::reserve(EXCHANGE_BYTES, u32::MAX.into())?;
        let exchange = start..start + EXCHANGE_BYTES;
        // SAFETY: firmware has just given us these pages.
        unsafe { heap::open_exchange(exchange.clone()) };
        Ok(Some(Self { units, exchange }))
    }

    /// What the guest must not reach, besides the VMM's own memory.
    pub fn hidden(&self) -> impl Iterator<Item = Range<u64>> {
        let registers = self.units.iter().map(|&at| at..at + iommu::REGISTER_BYTES);
        registers.chain([self.exchange.clone()])
    }

    /// Firmware's drivers must have no buffer of the VMM's any more.
    pub fn raise(self, layout: &Layout) {
        let mut place = |table: &PageTable| {
            let address = heap::pages(size_of::<PageTable>());
            // SAFETY: the page is new.
            unsafe { (address as *mut PageTable).write(*table) };
            address
        };
        let (mut closed, limit) = (layout.hidden(), features::address_limit());
        let for_guests = iommu::domain(1, limit, &closed, &mut place);
        closed.retain(|range| *range != self.exchange);
        let for_own = iommu::domain(2, limit, &closed, &mut place);

        let address = heap::pages(DEVICE_COUNT * size_of::<DeviceEntry>());
        // SAFETY: the pages are new, and hold this many entries.
        let devices = unsafe { &mut *(address as *mut [DeviceEntry; DEVICE_COUNT]) };
        devices.fill(for_guests);
        for function in [layout.controller, layout.card] {
            devices[usize::from(function.routing_id)] = for_own;
        }
        core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
        for unit in self.units {
            for (register, value) in iommu::start(address) {
                // SAFETY: ACPI says that these are an IOMMU's registers, and the tables are never freed.
                unsafe { ((unit + register) as *mut u64).write_volatile(value) };
            }
        }
    }
}
