//! The page at which a starting CPU enters the VMM: from real mode straight to long mode.

use core::{arch::global_asm, mem::offset_of};

use falsework_vmm_guest::paging::PAGE_BYTES;

use super::{
    host::{self, Host},
    instructions::EFER,
    state::TablePointer,
};

const CODE_BYTES: usize = 256;
/// The cipher needs the last.
const CR4_PAE_MACHINE_CHECKS_AND_SSE: u32 = 0x260;
const EFER_LONG_MODE_AND_NO_EXECUTE: u32 = 0x900;
const CR0_PROTECTED_AND_PAGED: u32 = 0x8000_0033;

#[repr(C)]
struct Page {
    code: [u8; CODE_BYTES],
    /// The top of each CPU's stack, by APIC id. A CPU that has none stops.
    stacks: [u64; 256],
    entry: extern "sysv64" fn() -> !,
    root: u32,
    far_offset: u32,
    far_selector: u16,
    gdt: TablePointer,
}

const _: () = assert!(size_of::<Page>() <= PAGE_BYTES as usize);

global_asm!(
    ".globl trampoline_start, trampoline_long_mode",
    ".code16",
    "trampoline_start:",
    "    cli",
    "    mov %cs, %ax",
    "    mov %ax, %ds",
    "    lgdtl {gdt}",
    "    mov ${cr4}, %eax",
    "    mov %eax, %cr4",
    "    movl {root}, %eax",
    "    mov %eax, %cr3",
    "    mov ${efer}, %ecx",
    "    mov ${efer_value}, %eax",
    "    xor %edx, %edx",
    "    wrmsr",
    "    mov ${cr0}, %eax",
    "    mov %eax, %cr0",
    "    ljmpl *{far}",
    ".code64",
    "trampoline_long_mode:",
    "    mov $1, %eax",
    "    cpuid",
    "    shr $24, %ebx",
    "    lea trampoline_start(%rip), %rsi",
    "    mov {stacks}(%rsi, %rbx, 8), %rsp",
    "    test %rsp, %rsp",
    "    jz 2f",
    "    call *{entry}(%rsi)",
    "2:  hlt",
    "    jmp 2b",
    ".org trampoline_start + {code_bytes}",
    gdt = const offset_of!(Page, gdt),
    root = const offset_of!(Page, root),
    far = const offset_of!(Page, far_offset),
    stacks = const offset_of!(Page, stacks),
    entry = const offset_of!(Page, entry),
    cr4 = const CR4_PAE_MACHINE_CHECKS_AND_SSE,
    efer = const EFER,
    efer_value = const EFER_LONG_MODE_AND_NO_EXECUTE,
    cr0 = const CR0_PROTECTED_AND_PAGED,
    code_bytes = const CODE_BYTES,
    options(att_syntax),
);

unsafe extern "sysv64" {
    safe static trampoline_start: [u8; CODE_BYTES];
    safe static trampoline_long_mode: u8;
}

/// Fills the page at `address`. A CPU that starts there calls `entry`, on the host's page tables
/// and on the stack that `stack_of` gives for its APIC id.
///
/// # Safety
/// The page must be the VMM's, and below 1 MiB.
pub unsafe fn install(
    address: u64,
    host: &Host,
    entry: extern "sysv64" fn() -> !,
    stack_of: impl Fn(u32) -> Option<u64>,
) {
    let long_mode = &raw const trampoline_long_mode as u64 - &raw const trampoline_start as u64;
    let page = Page {
        code: trampoline_start,
        stacks: core::array::from_fn(|id| stack_of(id as u32).unwrap_or(0)),
        entry,
        root: host.root as u32,
        far_offset: (address + long_mode) as u32,
        far_selector: host::CODE_64,
        gdt: host.gdt,
    };
    // SAFETY: the caller gives us the page.
    unsafe { (address as *mut Page).write(page) };
}
