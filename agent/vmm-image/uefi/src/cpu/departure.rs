//! How a CPU leaves the VMM for good, without changing a byte of the guest's memory.
//!
//! The last step must load the guest's CR3, and then the next instruction is fetched from the
//! guest's address space. So a private page table maps a page of the VMM's where the guest's code
//! is, with that step just before the guest's next instruction. The step needs a register, so the
//! guest must be about to overwrite RAX. RDTSC does, and every OS runs it in its timer interrupt.

use core::arch::naked_asm;

use falsework_vmm_guest::{
    instruction::Registers,
    paging::{PAGE_BYTES, PRESENT, WRITABLE, index},
};

use super::{
    host::{self, Host},
    instructions::write_register,
    state::{
        CR4_CET, CR4_GLOBAL_PAGES, CR4_PCID, FLAGS_INTERRUPTS, FLAGS_TRAP, Segment, State,
        TablePointer,
    },
    tables::Table,
};

const CR3_PCID: u64 = 0xfff;

/// The last steps, which end where the guest's next instruction begins.
#[repr(C, packed)]
struct Stub {
    gdt: TablePointer,
    idt: TablePointer,
    code: [u8; STUB_CODE.len()],
}

#[rustfmt::skip]
const STUB_CODE: [u8; 17] = [
    0x0f, 0x01, 0x15, 0xe5, 0xff, 0xff, 0xff, // lgdt [rip - 27]
    0x0f, 0x01, 0x1d, 0xe8, 0xff, 0xff, 0xff, // lidt [rip - 24]
    0x0f, 0x22, 0xd8,                         // mov cr3, rax
];

/// The memory that one CPU leaves through. All zeros is a valid value.
#[repr(C, align(4096))]
pub struct Gangway {
    /// One table for each level, the lowest first.
    tables: [Table; 5],
    code: [u8; PAGE_BYTES as usize],
    /// The guest's own GDT is out of reach until its CR3 is loaded.
    gdt: [u64; 512],
}

/// What [`leap`] takes from its stack, in order.
#[repr(C)]
struct Leap {
    gdt: TablePointer,
    ds: u64,
    es: u64,
    registers: Registers,
    interrupt_frame: [u64; 5],
}

/// Whether a CPU can leave in this state: in an OS's kernel, which lies in the upper half and so
/// clear of the VMM, and where no interrupt can strike between the steps.
pub fn is_possible(guest: &State) -> bool {
    let segments = [guest.cs, guest.ss, guest.ds, guest.es];
    guest.is_64_bit_kernel()
        && guest.flags & (FLAGS_INTERRUPTS | FLAGS_TRAP) == 0
        && guest.rip.cast_signed() < 0
        && guest.rip % PAGE_BYTES >= size_of::<Stub>() as u64
        && segments.into_iter().all(Segment::is_early_in_gdt)
}

/// Becomes the guest. `turn_off` ends the CPU's virtualization, and loads the guest's EFER.
///
/// # Safety
/// [`is_possible`] must hold, the guest's next instruction must overwrite RAX without reading it,
/// and the CPU must be on the host's tables.
pub unsafe fn depart(
    guest: &State,
    registers: &Registers,
    host: &Host,
    gangway: &mut Gangway,
    turn_off: impl FnOnce(),
) -> ! {
    let root = gangway.build(guest, host);
    let gdt = TablePointer {
        limit: size_of_val(&gangway.gdt) as u16 - 1,
        base: gangway.gdt.as_ptr() as u64,
    };
    let selector = |segment: Segment| u64::from(segment.selector);
    let mut last = Leap {
        gdt,
        ds: selector(guest.ds),
        es: selector(guest.es),
        registers: *registers,
        interrupt_frame: [
            guest.rip - STUB_CODE.len() as u64,
            selector(guest.cs),
            guest.flags,
            guest.rsp,
            selector(guest.ss),
        ],
    };
    last.registers[0] = guest.cr3;

    let pcid = if guest.cr4 & CR4_PCID == 0 {
        0
    } else {
        guest.cr3 & CR3_PCID
    };
    // SAFETY: the new tables map the VMM as the host's did, so it runs on under the guest's modes.
    unsafe {
        switch_paging(
            root,
            guest.cr0,
            guest.cr4 & !(CR4_PCID | CR4_GLOBAL_PAGES | CR4_CET),
        );
        write_register!("cr4", guest.cr4);
        // Under the guest's PCID, so that its own CR3 flushes the stub's page from the TLB.
        write_register!("cr3", root | pcid);
        write_register!("cr2", guest.cr2);
        write_register!("dr6", guest.dr6);
        write_register!("dr7", guest.dr7);
        turn_off();
        leap(&last)
    }
}

impl Gangway {
    /// Returns the root of tables that map the VMM, and the stub at the guest's RIP.
    fn build(&mut self, guest: &State, host: &Host) -> u64 {
        let levels = guest.paging_levels().expect("the guest is in long mode");
        let mut below = self.code.as_ptr() as u64;
        for (table, level) in self.tables.iter_mut().zip(1..=levels) {
            table.fill(0);
            table[index(guest.rip, level)] = below | PRESENT | WRITABLE;
            below = table.as_ptr() as u64;
        }
        self.tables[levels as usize - 1][0] = match levels {
            // SAFETY: the host's root is a table, which no longer changes.
            4 => unsafe { *(host.root as *const u64) },
            _ => host.root | PRESENT | WRITABLE,
        };

        let stub = Stub {
            gdt: guest.gdt.pointer(),
            idt: guest.idt.pointer(),
            code: STUB_CODE,
        };
        let end = (guest.rip % PAGE_BYTES) as usize;
        let place = &mut self.code[end - size_of::<Stub>()..end];
        // SAFETY: the place has the stub's size, and the stub needs no alignment.
        unsafe { place.as_mut_ptr().cast::<Stub>().write(stub) };

        for segment in [guest.es, guest.ds, guest.ss, guest.cs] {
            self.gdt[usize::from(segment.selector / 8)] = segment.descriptor();
        }
        below
    }
}

/// Loads CR3, CR0 and CR4 with paging off, as a change between four and five levels demands.
/// That takes a hop through 32-bit code, and empties the TLB.
#[unsafe(naked)]
unsafe extern "sysv64" fn switch_paging(root: u64, cr0: u64, cr4: u64) {
    naked_asm!(
        // Only the low halves of the first eight registers are sure to survive.
        ".irp name, rbx, rbp, r12, r13, r14, r15", "push \\name", ".endr",
        "lea rcx, [rip + 3f]",
        "lea rax, [rip + 2f]",
        "push {code_32}",
        "push rax",
        "retfq",
        ".code32",
        "2:",
        "mov eax, cr0",
        "btr eax, 31",
        "mov cr0, eax",
        "mov cr4, edx",
        "mov cr3, edi",
        "mov cr0, esi",
        "push {code_64}",
        "push ecx",
        "retf",
        ".code64",
        "3:",
        "mov esp, esp",
        ".irp name, r15, r14, r13, r12, rbp, rbx", "pop \\name", ".endr",
        "ret",
        code_32 = const host::CODE_32,
        code_64 = const host::CODE_64,
    )
}

#[unsafe(naked)]
unsafe extern "sysv64" fn leap(last: &Leap) -> ! {
    naked_asm!(
        "lgdt [rdi]",
        "lea rsp, [rdi + {selectors}]",
        "pop rax",
        "mov ds, eax",
        "pop rax",
        "mov es, eax",
        // RSP's place is popped into RBP, which is loaded next.
        ".irp name, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        "pop \\name",
        ".endr",
        "iretq",
        selectors = const core::mem::offset_of!(Leap, ds),
    )
}
