//! The control block of one virtual CPU (AMD64 manual, volume 2, appendices B and C).

use core::mem::offset_of;

use crate::cpu::state::{Segment, State};

pub const EFER_SVM: u64 = 1 << 12;

/// Why the guest stopped. Codes from 0x60 to 0x9f are also the numbers of their intercepts.
pub mod exit {
    pub const INTERRUPT: u64 = 0x60;
    pub const NMI: u64 = 0x61;
    pub const SMI: u64 = 0x62;
    pub const RDTSC: u64 = 0x6e;
    pub const IRET: u64 = 0x74;
    pub const HLT: u64 = 0x78;
    pub const INVLPGA: u64 = 0x7a;
    pub const PORT: u64 = 0x7b;
    pub const MSR: u64 = 0x7c;
    pub const SHUTDOWN: u64 = 0x7f;
    pub const VMRUN: u64 = 0x80;
    pub const VMMCALL: u64 = 0x81;
    pub const VMLOAD: u64 = 0x82;
    pub const VMSAVE: u64 = 0x83;
    pub const STGI: u64 = 0x84;
    pub const CLGI: u64 = 0x85;
    pub const SKINIT: u64 = 0x86;
    pub const RDTSCP: u64 = 0x87;
    pub const MWAIT: u64 = 0x8b;
    pub const NESTED_PAGE_FAULT: u64 = 0x400;
}

/// The mask that intercepts these exits.
pub const fn intercepts(mut exits: &[u64]) -> u64 {
    let mut mask = 0;
    while let [code, rest @ ..] = exits {
        (mask, exits) = (mask | 1 << (*code - exit::INTERRUPT), rest);
    }
    mask
}

/// Events to give the guest at its next entry (15.20).
pub mod event {
    pub const VALID: u64 = 1 << 31;
    pub const KIND: u64 = 7 << 8;
    pub const KIND_SOFTWARE: u64 = 4 << 8;
    const EXCEPTION: u64 = VALID | 3 << 8;
    const HAS_ERROR_CODE: u64 = 1 << 11;

    pub const NMI: u64 = VALID | 2 << 8 | 2;
    pub const INVALID_OPCODE: u64 = EXCEPTION | 6;
    pub const GENERAL_PROTECTION: u64 = EXCEPTION | HAS_ERROR_CODE | 13;
}

/// All zeros is a valid value.
#[repr(C, align(4096))]
pub struct Vmcb {
    _register_and_exception_intercepts: [u32; 3],
    intercepts: [u32; 2],
    _pause_filter: [u8; 0x2c],
    pub port_permissions: u64,
    pub msr_permissions: u64,
    _tsc_offset: u64,
    pub address_space: u32,
    pub flush_tlb: u32,
    _virtual_interrupts: u64,
    pub interrupt_shadow: u64,
    pub exit_code: u64,
    pub exit_info: [u64; 2],
    /// The event that was being delivered when the guest stopped.
    pub interrupted_event: u64,
    pub nested_paging: u64,
    _avic_and_ghcb: [u64; 2],
    pub injected_event: u64,
    pub nested_root: u64,
    _rest_of_controls: [u8; 0x348],

    es: Segment,
    cs: Segment,
    ss: Segment,
    ds: Segment,
    _fs_and_gs: [Segment; 2],
    gdt: Segment,
    _ldt: Segment,
    idt: Segment,
    _task: Segment,
    _before_ring: [u8; 0x2b],
    pub ring: u8,
    pub efer: u64,
    _before_cr4: [u8; 0x70],
    cr4: u64,
    cr3: u64,
    cr0: u64,
    dr7: u64,
    dr6: u64,
    pub flags: u64,
    pub rip: u64,
    _before_rsp: [u8; 0x58],
    pub rsp: u64,
    _shadow_stack: [u64; 3],
    pub rax: u64,
    _system_calls: [u64; 8],
    cr2: u64,
    _before_pat: [u8; 0x20],
    pub pat: u64,
}

const _: () = {
    assert!(offset_of!(Vmcb, port_permissions) == 0x40);
    assert!(offset_of!(Vmcb, exit_code) == 0x70);
    assert!(offset_of!(Vmcb, nested_root) == 0xb0);
    assert!(offset_of!(Vmcb, es) == 0x400);
    assert!(offset_of!(Vmcb, ring) == 0x4cb);
    assert!(offset_of!(Vmcb, efer) == 0x4d0);
    assert!(offset_of!(Vmcb, rip) == 0x578);
    assert!(offset_of!(Vmcb, rax) == 0x5f8);
    assert!(offset_of!(Vmcb, pat) == 0x668);
    assert!(size_of::<Vmcb>() == 4096);
};

impl Vmcb {
    pub fn set_intercepts(&mut self, mask: u64) {
        self.intercepts = [mask as u32, (mask >> 32) as u32];
    }

    /// Forgets all else, and sets the guest's registers.
    pub fn reset(&mut self, guest: &State) {
        // SAFETY: every field is an integer.
        unsafe { core::ptr::from_mut(self).write_bytes(0, 1) };
        State {
            es: self.es,
            cs: self.cs,
            ss: self.ss,
            ds: self.ds,
            gdt: self.gdt,
            idt: self.idt,
            efer: self.efer,
            cr0: self.cr0,
            cr2: self.cr2,
            cr3: self.cr3,
            cr4: self.cr4,
            dr6: self.dr6,
            dr7: self.dr7,
            flags: self.flags,
            rip: self.rip,
            rsp: self.rsp,
        } = *guest;
        // The CPU runs no guest without it.
        self.efer |= EFER_SVM;
    }

    pub fn state(&self) -> State {
        let &Self {
            es,
            cs,
            ss,
            ds,
            gdt,
            idt,
            efer,
            cr0,
            cr2,
            cr3,
            cr4,
            dr6,
            dr7,
            flags,
            rip,
            rsp,
            ..
        } = self;
        State {
            es,
            cs,
            ss,
            ds,
            gdt,
            idt,
            efer,
            cr0,
            cr2,
            cr3,
            cr4,
            dr6,
            dr7,
            flags,
            rip,
            rsp,
        }
    }

    /// Moves past an instruction that the VMM has carried out.
    pub fn skip(&mut self, length: usize) {
        self.rip = self.rip.wrapping_add(length as u64);
        self.interrupt_shadow = 0;
    }
}
