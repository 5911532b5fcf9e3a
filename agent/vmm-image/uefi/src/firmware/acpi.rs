//! Firmware's ACPI tables, in place.

use alloc::vec::Vec;

use falsework_vmm_preboot::{
    acpi::{self, HEADER_BYTES, IOMMU_TABLES, PCI_TABLE},
    sleep::{self, FIXED_TABLE, Gate, SECONDARY_TABLE, States},
};
use uefi::table::cfg::ConfigTableEntry;

/// Where the configuration space of bus 0 would start, in the window that holds `bus`.
pub fn configuration_base(segment: u16, bus: u8) -> Option<u64> {
    acpi::configuration_base(find(PCI_TABLE)?, segment, bus)
}

/// The first table with this name.
pub fn find(name: [u8; 4]) -> Option<&'static mut [u8]> {
    // SAFETY: these addresses come from firmware's own tables, which nothing else is changing.
    let at = |address| unsafe { table(address) };
    let listed = acpi::entries(at(*roots().first()?));
    listed.into_iter().map(at).find(|it| it.starts_with(&name))
}

/// An OS that turned the IOMMU on would give the disk controller addresses that the mediator cannot
/// follow, and would cut the VMM's own transfers off. Firmware builds the tables anew at each boot.
pub fn hide_iommus() {
    for root in roots() {
        // SAFETY: as above, and no table lists itself.
        unsafe {
            let is_iommu = |at| IOMMU_TABLES.iter().any(|name| table(at).starts_with(name));
            acpi::remove_entries(table(root), is_iommu);
        }
    }
}

/// Takes the states that suspend to RAM out of the tables, and gives the ports that could still enter one.
pub fn hide_suspend() -> Vec<Gate> {
    // SAFETY: as above, and each table is borrowed once at a time.
    let at = |address| unsafe { table(address) };
    let listed = roots()
        .first()
        .map(|&root| acpi::entries(at(root)))
        .unwrap_or_default();
    let named = |name: [u8; 4]| {
        listed
            .iter()
            .copied()
            .filter(move |&it| at(it).starts_with(&name))
    };
    let Some(fadt) = named(FIXED_TABLE).next() else {
        return Vec::new();
    };
    let mut states = States::default();
    for definitions in sleep::dsdt(at(fadt))
        .into_iter()
        .chain(named(SECONDARY_TABLE))
    {
        states.take_from(at(definitions));
    }
    states.gates(at(fadt))
}

fn roots() -> Vec<u64> {
    let wanted = [ConfigTableEntry::ACPI2_GUID, ConfigTableEntry::ACPI_GUID];
    uefi::system::with_config_table(|entries| {
        let pointers = wanted
            .iter()
            .filter_map(|id| entries.iter().find(|entry| entry.guid == *id));
        // SAFETY: such an entry points at a root pointer, in memory that is mapped by whole pages.
        pointers
            .flat_map(|entry| acpi::roots(unsafe { &*entry.address.cast() }))
            .collect()
    })
}

/// # Safety
/// `address` must be that of a table which is not otherwise borrowed.
unsafe fn table(address: u64) -> &'static mut [u8] {
    // SAFETY: a table starts with a header that gives its length.
    unsafe {
        let length = acpi::length(&*(address as *const [u8; HEADER_BYTES]));
        core::slice::from_raw_parts_mut(address as *mut u8, length)
    }
}
