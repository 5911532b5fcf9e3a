//! What CPUID says.

use alloc::string::String;
use core::arch::x86_64::__cpuid;

use falsework_vmm_devices::printable;

/// Four levels of tables can map no more than this one to one.
const MAX_ADDRESS_BITS: u32 = 47;

pub fn apic_id() -> u32 {
    __cpuid(1).ebx >> 24
}

pub fn brand() -> String {
    let leaves = (0x8000_0002..=0x8000_0004).map(__cpuid);
    printable(
        leaves
            .flat_map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx])
            .flat_map(u32::to_le_bytes),
    )
}

/// The first physical address that the VMM does not map.
pub fn address_limit() -> u64 {
    1 << (__cpuid(0x8000_0008).eax & 0xff).min(MAX_ADDRESS_BITS)
}

pub fn has_rdrand() -> bool {
    __cpuid(1).ecx & 1 << 30 != 0
}

pub fn has_gigabyte_pages() -> bool {
    __cpuid(0x8000_0001).edx & 1 << 26 != 0
}

pub fn has_xsave() -> bool {
    __cpuid(1).ecx & 1 << 26 != 0
}

pub fn has_vmx() -> bool {
    __cpuid(1).ecx & 1 << 5 != 0
}

pub fn has_svm() -> bool {
    __cpuid(0x8000_0001).ecx & 1 << 2 != 0
}

pub fn has_nested_paging() -> bool {
    __cpuid(0x8000_000a).edx & 1 != 0
}
