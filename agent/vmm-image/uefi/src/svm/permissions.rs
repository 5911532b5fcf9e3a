//! Which of the guest's accesses to memory, ports and model-specific registers exit.

use core::ops::Range;

use falsework_vmm_guest::{
    msr::PINNED,
    paging::{PAGE_BYTES, PRESENT, USER, WRITABLE},
};

use super::instructions::HOST_SAVE_AREA;
use crate::{
    cpu::{
        apic,
        instructions::{EFER, PAT, try_read_msr},
        tables::PageTables,
    },
    heap,
    machine::{CONFIGURATION_PORTS, Machine},
};

const PORT_MAP_BYTES: usize = 12 << 10;
const MSR_MAP_BYTES: usize = 8 << 10;
/// The map covers 0x2000 registers from each of these. All others always exit.
const MSR_MAP_RANGES: [u32; 3] = [0, 0xc000_0000, 0xc001_0000];
const READS: u8 = 1;
const WRITES: u8 = 2;

/// Holds the first of the ports that put a core to sleep when they are read.
const SLEEP_PORTS_MSR: u32 = 0xc001_0073;
const SLEEP_PORT_COUNT: u16 = 8;

/// The keyboard controller's data, whose reads tell that somebody is at the machine.
pub const INPUT_PORT: u16 = 0x60;

/// The tables that every CPU's control block points at.
pub struct Permissions {
    pub nested_root: u64,
    pub port_map: u64,
    pub msr_map: u64,
    /// An OS may idle by these in place of HLT.
    pub sleep_ports: Range<u16>,
}

impl Permissions {
    /// The CPU must be on the host's tables.
    pub fn new(machine: &Machine) -> Self {
        let sleep_ports = match try_read_msr(SLEEP_PORTS_MSR).unwrap_or(0) as u16 {
            0 => 0..0,
            first => first..first.saturating_add(SLEEP_PORT_COUNT),
        };
        let port_map = heap::buffer(PORT_MAP_BYTES);
        for port in CONFIGURATION_PORTS
            .chain(sleep_ports.clone())
            .chain([INPUT_PORT])
            .chain(machine.sleep_gates.iter().map(|gate| gate.port))
            .map(usize::from)
        {
            port_map[port / 8] |= 1 << (port % 8);
        }
        Self {
            nested_root: nested_tables(machine).root(),
            port_map: port_map.as_ptr() as u64,
            msr_map: msr_map(machine).as_ptr() as u64,
            sleep_ports,
        }
    }
}

fn nested_tables(machine: &Machine) -> PageTables {
    let pages = |range: Range<u64>| {
        (range.start & !(PAGE_BYTES - 1)..range.end).step_by(PAGE_BYTES as usize)
    };
    let mut tables = PageTables::identity(USER);
    // A crash dump or a memory scan may read anything, by any instruction, and must not fault.
    let decoy = heap::pages(PAGE_BYTES as usize);
    for page in machine.layout.hidden().into_iter().flat_map(pages) {
        *tables.page(page) = decoy | PRESENT | WRITABLE | USER;
    }
    for page in machine.trapped().into_iter().flat_map(pages) {
        *tables.page(page) = 0;
    }
    if let Some(page) = machine.write_trapped() {
        *tables.page(page) &= !WRITABLE;
    }
    tables
}

fn msr_map(machine: &Machine) -> &'static [u8] {
    let map = heap::buffer(MSR_MAP_BYTES);
    let interrupt_commands = if machine.write_trapped().is_some() {
        WRITES
    } else {
        0
    };
    let emulated = [
        (EFER, READS | WRITES),
        (HOST_SAVE_AREA, READS | WRITES),
        (PAT, WRITES),
        (apic::COMMAND_MSR, interrupt_commands),
    ];
    let pinned = PINNED.map(|(number, _)| (number, WRITES));
    for (number, accesses) in emulated.into_iter().chain(pinned) {
        let range = MSR_MAP_RANGES
            .iter()
            .rposition(|&first| first <= number)
            .expect("the first range starts at zero");
        let place = range * 0x2000 + (number - MSR_MAP_RANGES[range]) as usize;
        map[place / 4] |= accesses << (place % 4 * 2);
    }
    map
}
