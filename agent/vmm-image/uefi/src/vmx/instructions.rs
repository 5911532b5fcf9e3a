//! VT-x's own instructions.

use core::arch::{asm, naked_asm};

use falsework_vmm_guest::{instruction::Registers, paging::PAGE_BYTES};

use super::{
    controls::{BASIC, FEATURE_CONTROL, FEATURE_VMX, FEATURES_LOCKED},
    vmcs::{CR0_FIXED, CR4_FIXED, field},
};
use crate::cpu::{
    features,
    instructions::{read_msr, read_register, write_msr, write_register},
    state::CR4_XSAVE,
};

const CR4_VMX: u64 = 1 << 13;
const REVISION: u64 = 0x7fff_ffff;

/// The two pages that the CPU keeps its own state in. All zeros is a valid value.
#[repr(C, align(4096))]
pub struct Regions {
    root: [u64; PAGE_BYTES as usize / 8],
    vmcs: [u64; PAGE_BYTES as usize / 8],
}

impl Regions {
    /// Turns VT-x on, and makes the control structure current. It holds what it held, but is not launched.
    ///
    /// # Safety
    /// VT-x must be off, and the pages must stay this CPU's until [`Self::turn_off`].
    pub unsafe fn turn_on(&mut self) {
        let revision = read_msr(BASIC) & REVISION;
        for region in [&mut self.root, &mut self.vmcs] {
            region[0] = revision;
        }
        let feature_control = read_msr(FEATURE_CONTROL);
        // The host carries out the guest's XSETBV.
        let xsave = if features::has_xsave() { CR4_XSAVE } else { 0 };
        let cr0 = read_register!("cr0") | read_msr(CR0_FIXED);
        let cr4 = read_register!("cr4") | read_msr(CR4_FIXED) | xsave;
        let has_failed: u8;
        // SAFETY: the caller gives the pages, and the rest changes nothing that the VMM relies on.
        unsafe {
            if feature_control & FEATURES_LOCKED == 0 {
                write_msr(
                    FEATURE_CONTROL,
                    feature_control | FEATURES_LOCKED | FEATURE_VMX,
                );
            }
            write_register!("cr0", cr0);
            write_register!("cr4", cr4);
            asm!(
                "vmxon [{root}]",
                "jna 2f",
                "vmclear [{vmcs}]",
                "vmptrld [{vmcs}]",
                "2:",
                "setna {has_failed}",
                root = in(reg) &self.root.as_mut_ptr(),
                vmcs = in(reg) &self.vmcs.as_mut_ptr(),
                has_failed = lateout(reg_byte) has_failed,
            );
        }
        assert!(has_failed == 0, "the CPU will not turn VT-x on");
    }

    /// An INIT that has been kept waiting strikes here.
    ///
    /// # Safety
    /// VT-x must be on, and no guest may be entered until it is on again.
    pub unsafe fn turn_off(&mut self) {
        // SAFETY: the CPU writes what it has cached to the structure, which is ours.
        unsafe { asm!("vmclear [{}]", "vmxoff", in(reg) &self.vmcs.as_mut_ptr()) };
        let cr4 = read_register!("cr4") & !CR4_VMX;
        // SAFETY: nothing needs the bit any more.
        unsafe { write_register!("cr4", cr4) };
    }
}

/// Runs the guest until its next exit. False if the CPU refuses. RSP is in the control structure.
///
/// # Safety
/// VT-x must be on, and the control structure must keep the guest out of the VMM's memory.
#[unsafe(naked)]
pub unsafe extern "sysv64" fn run_guest(registers: &mut Registers, is_launched: bool) -> bool {
    naked_asm!(
        ".irp name, rbx, rbp, r12, r13, r14, r15, rdi", "push \\name", ".endr",
        "mov eax, {host_rsp}",
        "vmwrite rax, rsp",
        "mov eax, {host_rip}",
        "lea rcx, [rip + 4f]",
        "vmwrite rax, rcx",
        "test sil, sil",
        ".set .Lplace, 0",
        ".irp name, rax, rcx, rdx, rbx, rbp, rbp, rsi, r8, r8, r9, r10, r11, r12, r13, r14, r15",
        // The places of RSP and RDI go to the registers that are loaded next.
        "mov \\name, [rdi + .Lplace]",
        ".set .Lplace, .Lplace + 8",
        ".endr",
        "mov rdi, [rdi + 8 * 7]",
        "jz 2f",
        "vmresume",
        "jmp 3f",
        "2:",
        "vmlaunch",
        "3:",
        "pop rdi",
        "xor eax, eax",
        "jmp 5f",
        "4:",
        "xchg rax, [rsp]",
        ".set .Lplace, 8",
        ".irp name, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        "mov [rax + .Lplace], \\name",
        ".set .Lplace, .Lplace + 8",
        ".endr",
        "pop qword ptr [rax]",
        "mov eax, 1",
        "5:",
        ".irp name, r15, r14, r13, r12, rbp, rbx", "pop \\name", ".endr",
        "ret",
        host_rsp = const field::HOST_RSP.0,
        host_rip = const field::HOST_RIP.0,
    )
}
