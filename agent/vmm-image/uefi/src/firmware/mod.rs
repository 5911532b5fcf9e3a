//! UEFI's services, in the shapes that the pre-boot stage wants. None survives the guest's start.

pub mod acpi;
pub mod arguments;
pub mod boot_order;
pub mod disks;
pub mod entropy;
pub mod loader;
pub mod memory_reset;
pub mod network;
mod pass_through;
pub mod pci;
pub mod processors;
pub mod tpm;

use alloc::{string::String, vec::Vec};
use core::{mem::ManuallyDrop, ops::Range};

use falsework_vmm_guest::paging::PAGE_BYTES;
use uefi::{
    Guid, Handle,
    boot::{
        self, AllocateType, MemoryAttribute, MemoryType, OpenProtocolAttributes,
        OpenProtocolParams, ScopedProtocol, SearchType,
    },
    mem::memory_map::MemoryMap,
    proto::{
        ProtocolPointer,
        device_path::{
            DevicePath,
            text::{AllowShortcuts, DisplayOnly},
        },
        security::MemoryProtection,
    },
    runtime::VariableAttributes,
};

use crate::cpu::instructions::halt;

/// The attributes of a variable that outlasts a reset, and that the OS sees too.
const LASTING: VariableAttributes = VariableAttributes::NON_VOLATILE
    .union(VariableAttributes::BOOTSERVICE_ACCESS)
    .union(VariableAttributes::RUNTIME_ACCESS);

/// A protocol that is used beside its driver. Firmware wants no notice of the end of such a use.
pub type Shared<P> = ManuallyDrop<ScopedProtocol<P>>;

pub fn protocol<P: ProtocolPointer + ?Sized>(handle: Handle) -> Option<Shared<P>> {
    let params = OpenProtocolParams {
        handle,
        agent: boot::image_handle(),
        controller: None,
    };
    // SAFETY: only this program removes protocols while it runs, and it uses none after that.
    let opened = unsafe { boot::open_protocol::<P>(params, OpenProtocolAttributes::GetProtocol) };
    opened.ok().map(ManuallyDrop::new)
}

/// A protocol of which firmware has one instance.
fn service<P: ProtocolPointer + ?Sized>() -> Option<Shared<P>> {
    protocol(boot::get_handle_for_protocol::<P>().ok()?)
}

fn handles<P: ProtocolPointer + ?Sized>() -> Vec<Handle> {
    boot::find_handles::<P>().unwrap_or_default()
}

/// Whether any handle has the protocol with this id.
pub fn offers(id: &Guid) -> bool {
    boot::locate_handle_buffer(SearchType::ByProtocol(id)).is_ok()
}

/// The nearest device with protocol `P` on the way to `path`, and the rest of the way.
fn ancestor<P: ProtocolPointer + ?Sized>(mut path: &DevicePath) -> Option<(Handle, &DevicePath)> {
    let handle = boot::locate_device_path::<P>(&mut path).ok()?;
    Some((handle, path))
}

fn path_text(path: &DevicePath) -> String {
    path.to_string16(DisplayOnly(false), AllowShortcuts(false))
        .map(|text| String::from(&text))
        .unwrap_or_default()
}

/// Takes memory, at or below `highest`, that the OS will leave alone.
pub fn reserve(bytes: u64, highest: u64) -> uefi::Result<u64> {
    let count = bytes.div_ceil(PAGE_BYTES) as usize;
    boot::allocate_pages(
        AllocateType::MaxAddress(highest),
        MemoryType::RESERVED,
        count,
    )
    .map(|pages| pages.as_ptr() as u64)
}

/// Firmware that keeps reserved memory from being run also offers the means to allow it.
pub fn allow_execution(range: Range<u64>) {
    if let Some(protection) = service::<MemoryProtection>() {
        let _ = protection.clear_memory_attributes(range, MemoryAttribute::EXECUTE_PROTECT);
    }
}

/// The machine's RAM, but for what is reserved, as the VMM's own is.
pub fn memory_bytes() -> u64 {
    let is_ram = |kind| (MemoryType::LOADER_CODE..=MemoryType::ACPI_NON_VOLATILE).contains(&kind);
    boot::memory_map(MemoryType::LOADER_DATA).map_or(0, |map| {
        let ram = map.entries().filter(|entry| is_ram(entry.ty));
        ram.map(|entry| entry.page_count * PAGE_BYTES).sum()
    })
}

/// Waits to be powered off.
pub fn wait_for_ever() -> ! {
    loop {
        halt();
    }
}
