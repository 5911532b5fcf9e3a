//! What an exit under VT-x takes from the guest beyond its [`State`](crate::cpu::state::State), and
//! so must be given back before a CPU leaves (28.5).

use core::arch::asm;

use super::vmcs::{self, Register, field};
use crate::cpu::{
    host::Host,
    instructions::write_msr,
    state::{Segment, TablePointer},
    tables::Table,
};

const SYSENTER_MSRS: [u32; 3] = [0x174, 0x175, 0x176];
const DEBUG_CONTROL_MSR: u32 = 0x1d9;
const FS_BASE: u32 = 0xc000_0100;
const GS_BASE: u32 = 0xc000_0101;
/// LTR takes only a task that is not busy, and then marks it.
const TASK_IS_BUSY: u16 = 1 << 1;

pub struct Belongings {
    fs: Segment,
    gs: Segment,
    ldt: Segment,
    task: Segment,
    sysenter: [u64; 3],
    debug_control: u64,
}

impl Belongings {
    /// `None` if they cannot be given back as they are now.
    pub fn gather() -> Option<Self> {
        let segments =
            [Register::Fs, Register::Gs, Register::Ldt, Register::Task].map(Register::get);
        let [fs, gs, ldt, task] = segments;
        let is_loadable =
            |it: Segment| it.is_early_in_gdt() && (it.selector < 8 || it.attributes != 0);
        (segments.into_iter().all(is_loadable) && task.selector != 0).then(|| Self {
            fs,
            gs,
            ldt,
            task,
            sysenter: field::SYSENTER.map(vmcs::read),
            debug_control: vmcs::read(field::DEBUG_CONTROL),
        })
    }

    /// The guest's own GDT is out of reach, so the segments are loaded from copies in `gdt`.
    ///
    /// # Safety
    /// The CPU must be on the host's tables, and about to leave.
    pub unsafe fn give_back(mut self, gdt: &mut Table, host: &Host) {
        self.task.attributes &= !TASK_IS_BUSY;
        let place = |segment: Segment| usize::from(segment.selector / 8);
        for segment in [self.ldt, self.task] {
            gdt[place(segment)] = segment.descriptor();
            gdt[place(segment) + 1] = segment.base >> 32;
        }
        for segment in [self.fs, self.gs] {
            gdt[place(segment)] = segment.descriptor();
        }
        let pointer = TablePointer {
            limit: size_of::<Table>() as u16 - 1,
            base: gdt.as_mut_ptr() as u64,
        };
        // SAFETY: the guest has run with these values, and the VMM uses none of these registers.
        unsafe {
            asm!(
                "lgdt [{copies}]",
                "ltr {task:x}",
                "lldt {ldt:x}",
                "mov fs, {fs:e}",
                "mov gs, {gs:e}",
                "lgdt [{own}]",
                copies = in(reg) &pointer,
                own = in(reg) &host.gdt,
                task = in(reg) self.task.selector,
                ldt = in(reg) self.ldt.selector,
                fs = in(reg) u32::from(self.fs.selector),
                gs = in(reg) u32::from(self.gs.selector),
            );
            write_msr(FS_BASE, self.fs.base);
            write_msr(GS_BASE, self.gs.base);
            for (number, value) in SYSENTER_MSRS.into_iter().zip(self.sysenter) {
                write_msr(number, value);
            }
            // The exit has cleared it.
            if self.debug_control != 0 {
                write_msr(DEBUG_CONTROL_MSR, self.debug_control);
            }
        }
    }
}
