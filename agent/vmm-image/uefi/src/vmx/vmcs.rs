//! The current control structure of this CPU (chapter 25, and appendices B and C).

use core::arch::asm;

use crate::cpu::{
    host::{self, Host},
    instructions::{EFER, read_msr, read_register},
    state::{CR0_PAGING, CR0_PROTECTED, Segment, State},
};

/// The bits of CR0 and of CR4 that must be set while VT-x is on.
pub const CR0_FIXED: u32 = 0x486;
pub const CR4_FIXED: u32 = 0x488;

const ACCESSED: u64 = 1;
const PRESENT: u16 = 1 << 7;
const UNUSABLE: u64 = 1 << 16;
/// It must not be null. The host never uses it.
const HOST_TASK_SELECTOR: u64 = 0x20;
const BUSY_TASK: u16 = 0x8b;

#[derive(Clone, Copy)]
pub struct Field(pub u32);

pub mod field {
    use super::Field;

    pub const TLB_TAG: Field = Field(0);
    pub const LOW_PORTS: Field = Field(0x2000);
    pub const HIGH_PORTS: Field = Field(0x2002);
    pub const MSR_MAP: Field = Field(0x2004);
    pub const EPT: Field = Field(0x201a);
    pub const XSAVES_EXITS: Field = Field(0x202c);
    pub const PCONFIG_EXITS: Field = Field(0x203e);
    pub const EVENT: Field = Field(0x4016);
    pub const EVENT_ERROR_CODE: Field = Field(0x4018);
    /// Which exceptions exit, and the lengths of the lists of CR3 values and of swapped MSRs.
    pub const UNUSED_CONTROLS: [Field; 7] = [
        Field(0x4004),
        Field(0x4006),
        Field(0x4008),
        Field(0x400a),
        Field(0x400e),
        Field(0x4010),
        Field(0x4014),
    ];

    pub const PHYSICAL_ADDRESS: Field = Field(0x2400);
    pub const ERROR: Field = Field(0x4400);
    pub const EXIT_REASON: Field = Field(0x4402);
    pub const INSTRUCTION_LENGTH: Field = Field(0x440c);
    pub const QUALIFICATION: Field = Field(0x6400);

    pub const LINK: Field = Field(0x2800);
    pub const DEBUG_CONTROL: Field = Field(0x2802);
    pub const EFER: Field = Field(0x2806);
    pub const GDT_LIMIT: Field = Field(0x4810);
    pub const IDT_LIMIT: Field = Field(0x4812);
    pub const BLOCKING: Field = Field(0x4824);
    pub const ACTIVITY: Field = Field(0x4826);
    pub const TIMER: Field = Field(0x482e);
    pub const CR3: Field = Field(0x6802);
    pub const GDT_BASE: Field = Field(0x6816);
    pub const IDT_BASE: Field = Field(0x6818);
    pub const DR7: Field = Field(0x681a);
    pub const RSP: Field = Field(0x681c);
    pub const RIP: Field = Field(0x681e);
    pub const FLAGS: Field = Field(0x6820);
    pub const PENDING_DEBUG: Field = Field(0x6822);
    /// CS, ESP and EIP.
    pub const SYSENTER: [Field; 3] = [Field(0x482a), Field(0x6824), Field(0x6826)];

    /// The first of ES, CS, SS, DS, FS, GS and the task register.
    pub const HOST_SELECTORS: Field = Field(0xc00);
    pub const HOST_EFER: Field = Field(0x2c02);
    pub const HOST_CR0: Field = Field(0x6c00);
    pub const HOST_CR3: Field = Field(0x6c02);
    pub const HOST_CR4: Field = Field(0x6c04);
    pub const HOST_GDT: Field = Field(0x6c0c);
    pub const HOST_IDT: Field = Field(0x6c0e);
    pub const HOST_RSP: Field = Field(0x6c14);
    pub const HOST_RIP: Field = Field(0x6c16);
    /// The bases of FS, GS and the task register, and SYSENTER's three.
    pub const HOST_UNUSED: [Field; 6] = [
        Field(0x6c06),
        Field(0x6c08),
        Field(0x6c0a),
        Field(0x4c00),
        Field(0x6c10),
        Field(0x6c12),
    ];
}

/// Why the guest stopped.
pub mod exit {
    pub const INTERRUPT: u64 = 1;
    pub const TRIPLE_FAULT: u64 = 2;
    pub const INIT: u64 = 3;
    pub const CPUID: u64 = 10;
    pub const GETSEC: u64 = 11;
    pub const HLT: u64 = 12;
    pub const INVD: u64 = 13;
    pub const RDTSC: u64 = 16;
    pub const VMCALL: u64 = 18;
    pub const VMXON: u64 = 27;
    pub const CONTROL_REGISTER: u64 = 28;
    pub const PORT: u64 = 30;
    pub const RDMSR: u64 = 31;
    pub const WRMSR: u64 = 32;
    pub const MWAIT: u64 = 36;
    pub const EPT_VIOLATION: u64 = 48;
    pub const INVEPT: u64 = 50;
    pub const RDTSCP: u64 = 51;
    pub const TIMER: u64 = 52;
    pub const INVVPID: u64 = 53;
    pub const XSETBV: u64 = 55;
    pub const UMWAIT: u64 = 67;
    pub const TPAUSE: u64 = 68;
    pub const SEAMCALL: u64 = 76;
    pub const TDCALL: u64 = 77;
}

/// Events to give the guest at its next entry (25.8.3).
pub mod event {
    pub const VALID: u64 = 1 << 31;
    pub const HAS_ERROR_CODE: u64 = 1 << 11;
    const EXCEPTION: u64 = VALID | 3 << 8;

    pub const NMI: u64 = VALID | 2 << 8 | 2;
    pub const INVALID_OPCODE: u64 = EXCEPTION | 6;
    pub const GENERAL_PROTECTION: u64 = EXCEPTION | 13;
}

pub fn read(field: Field) -> u64 {
    let value;
    // SAFETY: reading changes nothing.
    unsafe { asm!("vmread {}, {}", out(reg) value, in(reg) u64::from(field.0), options(nostack)) };
    value
}

pub fn write(field: Field, value: u64) {
    let has_failed: u8;
    // SAFETY: a field takes effect only at an entry, whose caller vouches for all of them.
    unsafe {
        asm!("vmwrite {}, {}", "setna {}", in(reg) u64::from(field.0), in(reg) value, lateout(reg_byte) has_failed, options(nostack));
    }
    assert!(has_failed == 0, "the CPU refuses the field {:#x}", field.0);
}

/// A control register of the guest's. The bits that VT-x needs stay set, and the guest sees its own.
pub struct Shadowed {
    real: Field,
    mask: Field,
    shadow: Field,
}

pub const CR0: Shadowed = Shadowed {
    real: Field(0x6800),
    mask: Field(0x6000),
    shadow: Field(0x6004),
};
pub const CR4: Shadowed = Shadowed {
    real: Field(0x6804),
    mask: Field(0x6002),
    shadow: Field(0x6006),
};

impl Shadowed {
    fn reset(&self, value: u64, fixed: u64) {
        write(self.real, value | fixed);
        write(self.mask, fixed);
        self.show(value);
    }

    pub fn get(&self) -> u64 {
        let mask = read(self.mask);
        read(self.real) & !mask | read(self.shadow) & mask
    }

    /// From now on the guest reads the fixed bits as they are in `value`, and may write them so.
    pub fn show(&self, value: u64) {
        write(self.shadow, value);
    }
}

/// The guest's segment registers, in the order of their fields.
#[derive(Clone, Copy)]
pub enum Register {
    Es,
    Cs,
    Ss,
    Ds,
    Fs,
    Gs,
    Ldt,
    Task,
}

impl Register {
    /// Its selector, limit, access rights and base.
    fn fields(self) -> [Field; 4] {
        [0x800, 0x4800, 0x4814, 0x6806].map(|first| Field(first + 2 * self as u32))
    }

    pub fn get(self) -> Segment {
        let [selector, limit, rights, base] = self.fields().map(read);
        Segment {
            selector: selector as u16,
            attributes: match rights & UNUSABLE {
                0 => (rights & 0xff | rights >> 4 & 0xf00) as u16,
                _ => 0,
            },
            limit: limit as u32,
            base,
        }
    }

    fn set(self, segment: Segment) {
        let attributes = u64::from(segment.attributes);
        let rights = match segment.attributes & PRESENT {
            0 => UNUSABLE,
            _ => attributes & 0xff | (attributes & 0xf00) << 4 | ACCESSED,
        };
        let values = [
            segment.selector.into(),
            segment.limit.into(),
            rights,
            segment.base,
        ];
        (self.fields().into_iter().zip(values)).for_each(|(field, value)| write(field, value));
    }
}

/// Has every exit come back to this CPU as it runs now.
pub fn set_host(host: &Host) {
    let (code, data) = (host::CODE_64.into(), host::DATA.into());
    let selectors = [data, code, data, data, 0, 0, HOST_TASK_SELECTOR];
    for (at, selector) in (0..).zip(selectors) {
        write(Field(field::HOST_SELECTORS.0 + 2 * at), selector);
    }
    write(field::HOST_EFER, read_msr(EFER));
    write(field::HOST_CR0, read_register!("cr0"));
    write(field::HOST_CR3, host.root);
    write(field::HOST_CR4, read_register!("cr4"));
    write(field::HOST_GDT, host.gdt.base);
    write(field::HOST_IDT, host.idt.base);
    for field in field::HOST_UNUSED.into_iter().chain(field::UNUSED_CONTROLS) {
        write(field, 0);
    }
}

/// Sets the guest's registers. Neither firmware nor a CPU that starts has a use for the others.
pub fn set_guest(guest: &State) {
    let task = Segment {
        attributes: BUSY_TASK,
        limit: 0xffff,
        ..Segment::default()
    };
    for (register, segment) in [
        (Register::Es, guest.es),
        (Register::Cs, guest.cs),
        (Register::Ss, guest.ss),
        (Register::Ds, guest.ds),
        (Register::Fs, guest.ds),
        (Register::Gs, guest.ds),
        (Register::Ldt, Segment::default()),
        (Register::Task, task),
    ] {
        register.set(segment);
    }
    CR0.reset(
        guest.cr0,
        read_msr(CR0_FIXED) & !(CR0_PROTECTED | CR0_PAGING),
    );
    CR4.reset(guest.cr4, read_msr(CR4_FIXED));
    for (field, value) in [
        (field::GDT_BASE, guest.gdt.base),
        (field::GDT_LIMIT, guest.gdt.limit.into()),
        (field::IDT_BASE, guest.idt.base),
        (field::IDT_LIMIT, guest.idt.limit.into()),
        (field::EFER, guest.efer),
        (field::CR3, guest.cr3),
        (field::DR7, guest.dr7),
        (field::FLAGS, guest.flags),
        (field::RIP, guest.rip),
        (field::LINK, u64::MAX),
        (field::DEBUG_CONTROL, 0),
        (field::PENDING_DEBUG, 0),
        (field::BLOCKING, 0),
        (field::ACTIVITY, 0),
        (field::EVENT, 0),
        (field::EVENT_ERROR_CODE, 0),
    ] {
        write(field, value);
    }
    field::SYSENTER.into_iter().for_each(|it| write(it, 0));
}

/// The guest's registers, as the guest sees them.
pub fn guest() -> State {
    let table = |base, limit| Segment {
        base: read(base),
        limit: read(limit) as u32,
        ..Segment::default()
    };
    State {
        es: Register::Es.get(),
        cs: Register::Cs.get(),
        ss: Register::Ss.get(),
        ds: Register::Ds.get(),
        gdt: table(field::GDT_BASE, field::GDT_LIMIT),
        idt: table(field::IDT_BASE, field::IDT_LIMIT),
        efer: read(field::EFER),
        cr0: CR0.get(),
        // An exit leaves these two loaded.
        cr2: read_register!("cr2"),
        dr6: read_register!("dr6"),
        cr3: read(field::CR3),
        cr4: CR4.get(),
        dr7: read(field::DR7),
        flags: read(field::FLAGS),
        rip: read(field::RIP),
        rsp: read(field::RSP),
    }
}
