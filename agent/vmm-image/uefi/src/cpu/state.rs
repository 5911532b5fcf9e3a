//! The registers that a hypervisor swaps at each entry and exit.

use core::arch::asm;

use falsework_vmm_guest::paging::PAGE_BYTES;

use super::instructions::{EFER, read_msr, read_register};

pub const CR0_PROTECTED: u64 = 1;
pub const CR0_PAGING: u64 = 1 << 31;
pub const CR4_GLOBAL_PAGES: u64 = 1 << 7;
pub const CR4_FIVE_LEVELS: u64 = 1 << 12;
pub const CR4_PCID: u64 = 1 << 17;
pub const CR4_XSAVE: u64 = 1 << 18;
pub const CR4_PROTECTION_KEYS: u64 = 1 << 22;
pub const CR4_CET: u64 = 1 << 23;
pub const EFER_LONG_MODE_ACTIVE: u64 = 1 << 10;
pub const FLAGS_TRAP: u64 = 1 << 8;
pub const FLAGS_INTERRUPTS: u64 = 1 << 9;
pub const FLAGS_DOWNWARD: u64 = 1 << 10;

const CR0_AFTER_INIT: u64 = 1 << 4;
const FLAGS_AFTER_INIT: u64 = 1 << 1;
const DR6_AFTER_INIT: u64 = 0xffff_0ff0;
const DR7_AFTER_INIT: u64 = 0x400;

const REAL_CODE: u16 = 0x9b;
const REAL_DATA: u16 = 0x93;
const SELECTOR_RING: u16 = 3;
const SELECTOR_IN_LDT: u16 = 4;
const SEGMENT_64_BITS: u16 = 1 << 9;
const SEGMENT_32_BITS: u16 = 1 << 10;
const SEGMENT_IN_PAGES: u16 = 1 << 11;

/// A segment or descriptor table register, laid out as SVM has it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Segment {
    pub selector: u16,
    /// Bits 40 to 47 and 52 to 55 of the descriptor.
    pub attributes: u16,
    pub limit: u32,
    pub base: u64,
}

/// The operand of `lgdt` and `lidt`.
#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
pub struct TablePointer {
    pub limit: u16,
    pub base: u64,
}

impl Segment {
    /// Its descriptor, or the first half of a system segment's.
    pub fn descriptor(self) -> u64 {
        let (attributes, base) = (u64::from(self.attributes), self.base);
        let limit = u64::from(match self.attributes & SEGMENT_IN_PAGES {
            0 => self.limit,
            _ => self.limit >> 12,
        });
        limit & 0xffff
            | (base & 0xff_ffff) << 16
            | (attributes & 0xff) << 40
            | (limit >> 16 & 0xf) << 48
            | (attributes >> 8 & 0xf) << 52
            | (base >> 24 & 0xff) << 56
    }

    /// Whether its descriptor, even one of 16 bytes, lies in the GDT's first page.
    pub fn is_early_in_gdt(self) -> bool {
        u64::from(self.selector) < PAGE_BYTES - 8 && self.selector & SELECTOR_IN_LDT == 0
    }

    pub fn pointer(self) -> TablePointer {
        TablePointer {
            limit: self.limit as u16,
            base: self.base,
        }
    }

    fn table(pointer: TablePointer) -> Self {
        Self {
            limit: pointer.limit.into(),
            base: pointer.base,
            ..Self::default()
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct State {
    pub es: Segment,
    pub cs: Segment,
    pub ss: Segment,
    pub ds: Segment,
    pub gdt: Segment,
    pub idt: Segment,
    pub efer: u64,
    pub cr0: u64,
    pub cr2: u64,
    pub cr3: u64,
    pub cr4: u64,
    pub dr6: u64,
    pub dr7: u64,
    pub flags: u64,
    pub rip: u64,
    pub rsp: u64,
}

impl State {
    /// This CPU as it runs now, but at `rip` and `rsp` and with interrupts off.
    pub fn current(rip: u64, rsp: u64) -> Self {
        let (mut gdt, mut idt) = (TablePointer::default(), TablePointer::default());
        // SAFETY: each instruction writes one pointer.
        unsafe { asm!("sgdt [{}]", "sidt [{}]", in(reg) &mut gdt, in(reg) &mut idt) };
        let segment = |selector: u64| {
            // SAFETY: a selector that is loaded lies inside the GDT.
            let descriptor =
                unsafe { ((gdt.base + (selector & 0xfff8)) as *const u64).read_unaligned() };
            Segment {
                selector: selector as u16,
                attributes: (descriptor >> 40 & 0xff | descriptor >> 44 & 0xf00) as u16,
                limit: u32::MAX,
                base: 0,
            }
        };
        Self {
            es: segment(read_register!("es")),
            cs: segment(read_register!("cs")),
            ss: segment(read_register!("ss")),
            ds: segment(read_register!("ds")),
            gdt: Segment::table(gdt),
            idt: Segment::table(idt),
            efer: read_msr(EFER),
            cr0: read_register!("cr0"),
            cr2: read_register!("cr2"),
            cr3: read_register!("cr3"),
            cr4: read_register!("cr4"),
            dr6: read_register!("dr6"),
            dr7: read_register!("dr7"),
            flags: FLAGS_AFTER_INIT,
            rip,
            rsp,
        }
    }

    /// A CPU that has had an INIT, and then a startup at `page` (AMD64 manual, volume 2, 14.1.3).
    pub fn started_at(page: u8) -> Self {
        let table = Segment {
            limit: 0xffff,
            ..Segment::default()
        };
        let data = Segment {
            attributes: REAL_DATA,
            ..table
        };
        Self {
            cs: Segment {
                selector: u16::from(page) << 8,
                attributes: REAL_CODE,
                base: u64::from(page) << 12,
                ..table
            },
            es: data,
            ss: data,
            ds: data,
            gdt: table,
            idt: table,
            cr0: CR0_AFTER_INIT,
            dr6: DR6_AFTER_INIT,
            dr7: DR7_AFTER_INIT,
            flags: FLAGS_AFTER_INIT,
            ..Self::default()
        }
    }

    /// How wide the code segment is.
    pub fn code_bits(&self) -> u32 {
        let has = |attribute| self.cs.attributes & attribute != 0;
        match self.efer & EFER_LONG_MODE_ACTIVE != 0 && has(SEGMENT_64_BITS) {
            true => 64,
            false if has(SEGMENT_32_BITS) => 32,
            false => 16,
        }
    }

    pub fn is_64_bit_kernel(&self) -> bool {
        self.code_bits() == 64 && self.cs.selector & SELECTOR_RING == 0
    }

    /// How deep the page tables are. `None` for 32-bit paging, which no UEFI x86-64 OS stays in.
    pub fn paging_levels(&self) -> Option<u32> {
        match (
            self.cr0 & CR0_PAGING != 0,
            self.efer & EFER_LONG_MODE_ACTIVE != 0,
        ) {
            (false, _) => Some(0),
            (true, false) => None,
            (true, true) => Some(if self.cr4 & CR4_FIVE_LEVELS == 0 {
                4
            } else {
                5
            }),
        }
    }

    /// The linear address of the next instruction.
    pub fn code_address(&self) -> u64 {
        match self.code_bits() {
            64 => self.rip,
            _ => self.cs.base.wrapping_add(self.rip) & u64::from(u32::MAX),
        }
    }
}
