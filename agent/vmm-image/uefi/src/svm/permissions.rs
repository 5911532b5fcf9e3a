//! Which of the guest's accesses to memory, ports and model-specific registers exit.

use core::ops::Range;

use super::instructions::HOST_SAVE_AREA;
use crate::{
    cpu::instructions::{EFER, PAT, try_read_msr},
    exits::traps,
    heap,
    machine::Machine,
};

const MSR_MAP_BYTES: usize = 8 << 10;
/// The map covers 0x2000 registers from each of these. All others always exit.
const MSR_MAP_RANGES: [u32; 3] = [0, 0xc000_0000, 0xc001_0000];
const READS: u8 = 1;
const WRITES: u8 = 2;

/// Holds the first of the ports that put a core to sleep when they are read.
const SLEEP_PORTS_MSR: u32 = 0xc001_0073;
const SLEEP_PORT_COUNT: u16 = 8;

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
        Self {
            nested_root: traps::movable_root(machine),
            port_map: traps::port_map(machine, sleep_ports.clone()),
            msr_map: msr_map(machine).as_ptr() as u64,
            sleep_ports,
        }
    }
}

fn msr_map(machine: &Machine) -> &'static [u8] {
    let map = heap::buffer(MSR_MAP_BYTES);
    let emulated = [
        (EFER, READS | WRITES),
        (HOST_SAVE_AREA, READS | WRITES),
        (PAT, WRITES),
    ];
    let watched = traps::written_msrs(machine).map(|number| (number, WRITES));
    for (number, accesses) in emulated.into_iter().chain(watched) {
        let range = MSR_MAP_RANGES
            .iter()
            .rposition(|&first| first <= number)
            .expect("the first range starts at zero");
        let place = range * 0x2000 + (number - MSR_MAP_RANGES[range]) as usize;
        map[place / 4] |= accesses << (place % 4 * 2);
    }
    map
}
