//! SVM's own instructions. Outside of these, the host holds every interrupt off with GIF.

use core::arch::{asm, naked_asm};

use falsework_vmm_guest::instruction::Registers;

use super::vmcb::{EFER_SVM, Vmcb};
use crate::cpu::instructions::{EFER, read_msr, write_msr};

/// Where the CPU keeps the host's state while the guest runs.
pub const HOST_SAVE_AREA: u32 = 0xc001_0117;

/// # Safety
/// `save_area` must be a page that is this CPU's alone.
pub unsafe fn turn_on(save_area: u64) {
    // SAFETY: the caller gives the page, and the rest changes nothing that the VMM relies on.
    unsafe {
        write_msr(EFER, read_msr(EFER) | EFER_SVM);
        asm!("clgi");
        write_msr(HOST_SAVE_AREA, save_area);
    }
}

/// Loads the guest's own EFER and save area.
///
/// # Safety
/// The CPU must be a few instructions from leaving: an NMI is no longer held off.
#[inline(always)]
pub unsafe fn turn_off(efer: u64, save_area: u64) {
    // SAFETY: the guest has run with this EFER, and nothing more needs SVM.
    unsafe {
        write_msr(HOST_SAVE_AREA, save_area);
        asm!("stgi", "wrmsr", in("ecx") EFER, in("eax") efer as u32, in("edx") (efer >> 32) as u32);
    }
}

/// Lets a pending SMI or NMI in. True if an NMI came, which is then owed to the guest.
pub fn take_held_events() -> bool {
    let had_nmi: u8;
    // SAFETY: the host's NMI handler only sets the carry flag, and firmware's SMI handler restores all.
    unsafe { asm!("clc", "stgi", "nop", "clgi", "setc {}", out(reg_byte) had_nmi) };
    had_nmi != 0
}

/// Halts with SVM off, as a CPU that was never virtualized would, until an NMI comes. An INIT
/// ends the wait too, and then this never returns.
pub fn park() {
    let efer = read_msr(EFER);
    // SAFETY: as above, and SVM is on again afterwards.
    unsafe {
        asm!(
            "clc",
            "stgi",
            "wrmsr",
            "2:",
            "jc 3f",
            "hlt",
            "jmp 2b",
            "3:",
            "mov eax, {on:e}",
            "wrmsr",
            "clgi",
            on = in(reg) efer,
            in("ecx") EFER,
            inout("eax") (efer & !EFER_SVM) as u32 => _,
            in("edx") (efer >> 32) as u32,
        );
    }
}

/// Runs the guest until its next exit. RAX and RSP are in the control block, and not in `registers`.
///
/// The VMM uses no FS, GS, task register or system call, and only borrows the vector registers, so
/// the guest's stay loaded.
///
/// # Safety
/// SVM must be on, and the control block must keep the guest out of the VMM's memory.
#[unsafe(naked)]
pub unsafe extern "sysv64" fn run_guest(registers: &mut Registers, vmcb: &mut Vmcb) {
    naked_asm!(
        ".irp name, rbx, rbp, r12, r13, r14, r15, rdi",
        "push \\name",
        ".endr",
        "mov rax, rsi",
        "mov rcx, [rdi + 8 * 1]",
        "mov rdx, [rdi + 8 * 2]",
        "mov rbx, [rdi + 8 * 3]",
        "mov rbp, [rdi + 8 * 5]",
        "mov rsi, [rdi + 8 * 6]",
        ".irp n, 8, 9, 10, 11, 12, 13, 14, 15",
        "mov r\\n, [rdi + 8 * \\n]",
        ".endr",
        "mov rdi, [rdi + 8 * 7]",
        "vmrun rax",
        "pop rax",
        "mov [rax + 8 * 1], rcx",
        "mov [rax + 8 * 2], rdx",
        "mov [rax + 8 * 3], rbx",
        "mov [rax + 8 * 5], rbp",
        "mov [rax + 8 * 6], rsi",
        "mov [rax + 8 * 7], rdi",
        ".irp n, 8, 9, 10, 11, 12, 13, 14, 15",
        "mov [rax + 8 * \\n], r\\n",
        ".endr",
        ".irp name, r15, r14, r13, r12, rbp, rbx",
        "pop \\name",
        ".endr",
        "ret",
    )
}
