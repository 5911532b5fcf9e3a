//! Which of the guest's accesses to memory, ports and model-specific registers exit.
//!
//! Both makers lay out the map of ports alike. So they do nested page tables, if EPT's bits for
//! reading, writing and executing are taken for present, writable and user.

use alloc::boxed::Box;
use core::ops::Range;

use falsework_vmm_guest::{
    msr::PINNED,
    paging::{PAGE_BYTES, PRESENT, USER, WRITABLE},
};
use spin::Mutex;

use crate::{
    cpu::{apic, tables::PageTables},
    heap,
    machine::Machine,
};

/// A bit for each port, and the page more that SVM wants.
const PORT_MAP_BYTES: usize = 12 << 10;

/// The root of the nested tables. `page_flags` is as for [`PageTables::identity`].
pub fn nested_root(machine: &Machine, page_flags: impl Fn(u64, u64) -> Option<u64>) -> u64 {
    nested_tables(machine, page_flags).root()
}

/// The same for SVM, whose MTRRs still give each page its memory type. The machine may change these.
pub fn movable_root(machine: &Machine) -> u64 {
    let tables = nested_tables(machine, |_, _| Some(0));
    let root = tables.root();
    let tables: &Mutex<_> = Box::leak(Box::new(Mutex::new(tables)));
    if let Some(page) = machine.write_trapped() {
        machine.lift_apic_trap_by(Box::new(move |is_lifted| {
            let writable = if is_lifted { WRITABLE } else { 0 };
            *tables.lock().page(page) = page | PRESENT | USER | writable;
        }));
    }
    machine.follow_moves_by(Box::new(move |from, to| {
        let mut tables = tables.lock();
        pages(from).for_each(|page| *tables.page(page) = page | PRESENT | WRITABLE | USER);
        pages(to).for_each(|page| *tables.page(page) = 0);
    }));
    root
}

fn pages(range: Range<u64>) -> impl Iterator<Item = u64> {
    (range.start & !(PAGE_BYTES - 1)..range.end).step_by(PAGE_BYTES as usize)
}

fn nested_tables(machine: &Machine, page_flags: impl Fn(u64, u64) -> Option<u64>) -> PageTables {
    let mut tables = PageTables::identity(USER, &page_flags);
    // A crash dump or a memory scan may read anything, by any instruction, and must not fault.
    let decoy = heap::pages(PAGE_BYTES as usize);
    let flags = PRESENT | WRITABLE | USER | page_flags(decoy, PAGE_BYTES).unwrap_or(0);
    for page in machine.layout.hidden().into_iter().flat_map(pages) {
        *tables.page(page) = decoy | flags;
    }
    for page in machine.trapped().flat_map(pages) {
        *tables.page(page) = 0;
    }
    if let Some(page) = machine.write_trapped() {
        *tables.page(page) &= !WRITABLE;
    }
    tables
}

/// The address of a map of the machine's trapped ports, and of `more`.
pub fn port_map(machine: &Machine, more: Range<u16>) -> u64 {
    let map = heap::buffer(PORT_MAP_BYTES);
    for port in machine.trapped_ports().chain(more).map(usize::from) {
        map[port / 8] |= 1 << (port % 8);
    }
    map.as_ptr() as u64
}

/// The registers whose writes must exit.
pub fn written_msrs(machine: &Machine) -> impl Iterator<Item = u32> {
    let interrupt_commands = machine.write_trapped().map(|_| apic::COMMAND_MSR);
    (PINNED.into_iter().map(|(number, _)| number)).chain(interrupt_commands)
}
