//! Keeps every device away from the key, by the machine's IOMMUs. It stands until the next reset.

use alloc::vec::Vec;
use core::{arch::asm, ops::Range};

use falsework_vmm_devices::iommu::{PageTable, amd, intel};

use super::{Layout, Registers};
use crate::{
    cpu::{features, instructions::read_device},
    firmware::{self, acpi},
    heap,
};

/// The disk logic's buffers, and the drivers' rings.
pub const EXCHANGE_BYTES: u64 = 28 << 20;

#[derive(Clone, Copy)]
enum Maker {
    Amd,
    Intel { levels: u64 },
}

pub struct Fence {
    maker: Maker,
    /// Each IOMMU's registers.
    units: Vec<Range<u64>>,
    exchange: Range<u64>,
}

impl Fence {
    /// Must come before any buffer is made that a device will get. None without IOMMUs that can serve.
    pub fn plan() -> uefi::Result<Option<Self>> {
        let Some((maker, units)) = find_units() else {
            return Ok(None);
        };
        let start = firmware::reserve(EXCHANGE_BYTES, u32::MAX.into())?;
        let exchange = start..start + EXCHANGE_BYTES;
        // SAFETY: firmware has just given us these pages.
        unsafe { heap::open_exchange(exchange.clone()) };
        Ok(Some(Self {
            maker,
            units,
            exchange,
        }))
    }

    /// What the guest must not reach, besides the VMM's own memory.
    pub fn hidden(&self) -> impl Iterator<Item = Range<u64>> {
        self.units.iter().chain([&self.exchange]).cloned()
    }

    /// Firmware's drivers must have no buffer of the VMM's any more. False if an IOMMU does not start.
    pub fn raise(self, layout: &'static Layout) -> bool {
        let (for_guests, limit) = (layout.hidden(), features::address_limit());
        let mut for_own = for_guests.clone();
        for_own.retain(|range| *range != self.exchange);
        let domains = [(1, for_guests), (2, for_own)];
        let own = [layout.controller, layout.card].map(|function| function.routing_id);
        match self.maker {
            Maker::Amd => {
                let entries =
                    domains.map(|(id, closed)| amd::domain(id, limit, &closed, &mut place));
                self.start_amd(entries, own);
                true
            }
            Maker::Intel { levels } => {
                let entries = domains
                    .map(|(id, closed)| intel::domain((id, levels), limit, &closed, &mut place));
                let root = intel::root(entries, &own, &mut place);
                // SAFETY: this only writes the caches back, into which some IOMMUs do not look.
                unsafe { asm!("wbinvd") };
                (self.units.iter())
                    .all(|unit| intel::start(&Registers::fixed(unit.start, layout), root))
            }
        }
    }

    fn start_amd(&self, [usual, special]: [amd::DeviceEntry; 2], own: [u16; 2]) {
        let address = heap::pages(amd::DEVICE_COUNT * size_of::<amd::DeviceEntry>());
        // SAFETY: the pages are new, and hold this many entries.
        let devices = unsafe { &mut *(address as *mut [amd::DeviceEntry; amd::DEVICE_COUNT]) };
        devices.fill(usual);
        for id in own {
            devices[usize::from(id)] = special;
        }
        core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
        for unit in &self.units {
            for (register, value) in amd::start(address) {
                // SAFETY: ACPI says that these are an IOMMU's registers, and the tables are never freed.
                unsafe { ((unit.start + register) as *mut u64).write_volatile(value) };
            }
        }
    }
}

fn find_units() -> Option<(Maker, Vec<Range<u64>>)> {
    if let Some(table) = acpi::find(amd::ACPI_TABLE) {
        return Some((Maker::Amd, amd::units(table))).filter(|(_, units)| !units.is_empty());
    }
    let units = intel::units(acpi::find(intel::ACPI_TABLE)?);
    // SAFETY: ACPI says that these are an IOMMU's registers, and reading this one changes nothing.
    let capabilities =
        |unit: &Range<u64>| unsafe { read_device(unit.start + intel::CAPABILITIES, 8) };
    let levels = intel::levels(units.iter().map(capabilities))?;
    Some((Maker::Intel { levels }, units))
}

fn place(table: &PageTable) -> u64 {
    let address = heap::pages(size_of::<PageTable>());
    // SAFETY: the page is new.
    unsafe { (address as *mut PageTable).write(*table) };
    address
}
