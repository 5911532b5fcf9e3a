//! The tables that the VMM itself runs on, once firmware's belong to the guest.
//!
//! The host never enables interrupts, so its IDT holds only exceptions. Two of them are expected,
//! and their handlers tell the interrupted code by setting its carry flag: an NMI that the VMM has
//! let in on purpose, and a refused access to a model-specific or extended control register.
//! VT-x cannot hold NMIs off, so there they strike anywhere, and are only remembered.

use alloc::boxed::Box;
use core::{
    arch::{asm, naked_asm},
    sync::atomic::AtomicBool,
};

use super::{features, instructions::read_register, state::TablePointer, tables::PageTables};

pub const CODE_64: u16 = 0x08;
pub const DATA: u16 = 0x10;
pub const CODE_32: u16 = 0x18;

/// The descriptors are marked as accessed, or the CPU would write to them.
static GDT: [u64; 4] = [
    0,
    0x00af_9b00_0000_ffff,
    0x00cf_9300_0000_ffff,
    0x00cf_9b00_0000_ffff,
];

const EXCEPTIONS: usize = 32;
const NMI: usize = 2;
const GENERAL_PROTECTION: usize = 13;
const INTERRUPT_GATE: u128 = 0x8e;

/// By APIC id: whether an NMI has struck under VT-x, and is owed to the guest.
pub static OWED_NMIS: [AtomicBool; 256] = [const { AtomicBool::new(false) }; _];

pub struct Host {
    pub root: u64,
    pub gdt: TablePointer,
    pub idt: TablePointer,
}

impl Host {
    pub fn new() -> Self {
        let gates: &[u128; EXCEPTIONS] = Box::leak(Box::new(core::array::from_fn(|vector| {
            let handler = match vector {
                NMI if features::has_vmx() => remember_nmi as *const (),
                NMI => note_nmi as *const (),
                GENERAL_PROTECTION => skip_refused as *const (),
                _ => unexpected as *const (),
            } as u128;
            handler & 0xffff
                | u128::from(CODE_64) << 16
                | INTERRUPT_GATE << 40
                | handler >> 16 << 48
        })));
        Self {
            root: PageTables::identity(0, |_, _| Some(0)).root(),
            gdt: pointer_to(&GDT),
            idt: pointer_to(gates),
        }
    }

    /// Moves this CPU onto the host's tables.
    ///
    /// # Safety
    /// Interrupts must be off, and firmware must never be called again on this CPU but as a guest.
    pub unsafe fn adopt(&self) {
        // SAFETY: the new tables map all memory as the old ones did, and outlive the VMM.
        unsafe {
            asm!(
                "mov cr3, {root}",
                "lgdt [{gdt}]",
                "lidt [{idt}]",
                "push {code}",
                "lea {scratch}, [rip + 2f]",
                "push {scratch}",
                "retfq",
                "2:",
                "mov {scratch:e}, {data}",
                "mov ss, {scratch:e}",
                "mov ds, {scratch:e}",
                "mov es, {scratch:e}",
                root = in(reg) self.root,
                gdt = in(reg) &self.gdt,
                idt = in(reg) &self.idt,
                code = const CODE_64,
                data = const DATA,
                scratch = out(reg) _,
            );
        }
    }
}

fn pointer_to<T>(table: &'static T) -> TablePointer {
    TablePointer {
        limit: size_of::<T>() as u16 - 1,
        base: core::ptr::from_ref(table) as u64,
    }
}

#[unsafe(naked)]
extern "sysv64" fn note_nmi() {
    naked_asm!("or byte ptr [rsp + 16], 1", "iretq")
}

#[unsafe(naked)]
extern "sysv64" fn remember_nmi() {
    naked_asm!(
        ".irp name, rax, rbx, rcx, rdx", "push \\name", ".endr",
        "mov eax, 1",
        "cpuid",
        "shr ebx, 24",
        "lea rax, [rip + {owed}]",
        "mov byte ptr [rax + rbx], 1",
        ".irp name, rdx, rcx, rbx, rax", "pop \\name", ".endr",
        "iretq",
        owed = sym OWED_NMIS,
    )
}

#[unsafe(naked)]
extern "sysv64" fn skip_refused() {
    naked_asm!(
        "push rax",
        "mov rax, [rsp + 16]",
        "mov eax, [rax]",
        // XSETBV is 0F 01 D1.
        "and eax, 0xffffff",
        "cmp eax, 0xd1010f",
        "jne 2f",
        "inc qword ptr [rsp + 16]",
        "cmp eax, eax",
        "jmp 3f",
        // WRMSR is 0F 30, and RDMSR is 0F 32.
        "2:",
        "or ah, 2",
        "cmp ax, 0x320f",
        "3:",
        "pop rax",
        "jne {unexpected}",
        "add rsp, 8",
        "add qword ptr [rsp], 2",
        "or byte ptr [rsp + 16], 1",
        "iretq",
        unexpected = sym unexpected,
    )
}

#[unsafe(naked)]
extern "sysv64" fn unexpected() {
    extern "sysv64" fn report(frame: &[u64; 6]) -> ! {
        panic!(
            "an exception, with the frame {frame:x?} and CR2 {:x}",
            read_register!("cr2")
        )
    }
    naked_asm!("mov rdi, rsp", "and rsp, -16", "call {}", sym report)
}
