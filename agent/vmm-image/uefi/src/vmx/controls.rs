//! What the CPU's VT-x can do (appendix A), and what the VMM asks of it (25.6 to 25.8).

use core::time::Duration;

use falsework_vmm_guest::{memory_types::MemoryTypes, paging::PAGE_BYTES};

use super::vmcs::{self, Field, field};
use crate::{
    clock,
    cpu::{
        instructions::read_msr,
        state::{EFER_LONG_MODE_ACTIVE, State},
    },
    exits::traps,
    heap,
    machine::Machine,
};

pub const FEATURE_CONTROL: u32 = 0x3a;
pub const FEATURES_LOCKED: u64 = 1;
pub const FEATURE_VMX: u64 = 1 << 2;
pub const BASIC: u32 = 0x480;
const BASIC_HAS_TRUE_CONTROLS: u64 = 1 << 55;
const MISCELLANEOUS: u32 = 0x485;
const TIMER_SHIFT: u64 = 0x1f;
const CAN_HALT: u64 = 1 << 6;
const EPT_CAPABILITIES: u32 = 0x48c;
/// Four levels, tables in write-back memory, and pages of 2 MiB and 1 GiB.
const EPT_NEEDED: u64 = 1 << 6 | 1 << 14 | 3 << 16;
const EPT_FOUR_LEVELS_WRITE_BACK: u64 = 3 << 3 | 6;
const EPT_TYPE_SHIFT: u32 = 3;

/// The map covers 0x2000 registers from each of these. All others always exit.
const MSR_MAP_RANGES: [u32; 2] = [0, 0xc000_0000];
const MSR_MAP_WRITES: usize = 2048;

const INTERRUPT_EXITS: u32 = 1;
const TIMER: u32 = 1 << 6;
const HLT_EXITS: u32 = 1 << 7;
const MWAIT_EXITS: u32 = 1 << 10;
const RDTSC_EXITS: u32 = 1 << 12;
const PORT_AND_MSR_MAPS: u32 = 1 << 25 | 1 << 28;
const HAS_SECONDARY: u32 = 1 << 31;
const EPT: u32 = 1 << 1;
const TAGGED_TLB: u32 = 1 << 5;
const REAL_MODE: u32 = 1 << 7;
const XSAVES: u32 = 1 << 20;
const PCONFIG: u32 = 1 << 27;
/// RDTSCP, INVPCID and TPAUSE too. Each would fault in the guest, unless it is turned on.
const INSTRUCTIONS: u32 = 1 << 3 | 1 << 12 | 1 << 26 | XSAVES | PCONFIG;
const DEBUG_REGISTERS: u32 = 1 << 2;
const LONG_MODE: u32 = 1 << 9;
const SWAP_EFER_AT_EXIT: u32 = 3 << 20;
const LOAD_EFER_AT_ENTRY: u32 = 1 << 15;

/// A word of controls.
struct Word {
    field: Field,
    /// The register that says which bits must be set, and which may be.
    capabilities: u32,
    always: u32,
    /// What the VMM sets at times.
    at_times: u32,
}

const PIN: Word = Word::new(0x4000, 0x48d, TIMER, INTERRUPT_EXITS);
const PRIMARY: Word = Word::new(
    0x4002,
    0x48e,
    HLT_EXITS | PORT_AND_MSR_MAPS | HAS_SECONDARY,
    MWAIT_EXITS | RDTSC_EXITS,
);
const SECONDARY: Word = Word::new(0x401e, 0x48b, EPT | REAL_MODE, 0);
const EXIT: Word = Word::new(
    0x400c,
    0x48f,
    DEBUG_REGISTERS | LONG_MODE | SWAP_EFER_AT_EXIT,
    0,
);
const ENTRY: Word = Word::new(
    0x4012,
    0x490,
    DEBUG_REGISTERS | LOAD_EFER_AT_ENTRY,
    LONG_MODE,
);

impl Word {
    const fn new(field: u32, capabilities: u32, always: u32, at_times: u32) -> Self {
        Self {
            field: Field(field),
            capabilities,
            always,
            at_times,
        }
    }

    fn allowed(&self) -> u32 {
        (read_msr(self.capabilities) >> 32) as u32
    }

    fn is_offered(&self) -> bool {
        (self.always | self.at_times) & !self.allowed() == 0
    }

    fn least(&self) -> u32 {
        read_msr(self.capabilities) as u32 | self.always
    }
}

/// Why a CPU that has VT-x cannot use it, if it cannot.
pub fn check() -> Result<(), &'static str> {
    if read_msr(FEATURE_CONTROL) & (FEATURES_LOCKED | FEATURE_VMX) == FEATURES_LOCKED {
        return Err("Intel VT-x is turned off in the firmware's settings");
    }
    // In this order, each register is read only once it is known to be there.
    let is_enough = read_msr(BASIC) & BASIC_HAS_TRUE_CONTROLS != 0
        && ([PIN, PRIMARY, SECONDARY, EXIT, ENTRY].iter()).all(Word::is_offered)
        && read_msr(EPT_CAPABILITIES) & EPT_NEEDED == EPT_NEEDED
        && read_msr(MISCELLANEOUS) & CAN_HALT != 0;
    is_enough.then_some(()).ok_or(
        "the CPU's VT-x lacks EPT with 1 GiB pages, unrestricted guests or the preemption timer",
    )
}

/// What is to end the guest's next run, beside the traps.
pub struct Watch {
    pub interrupts: bool,
    pub mwait: bool,
    pub timestamps: bool,
    /// In ticks of the time stamp counter.
    pub timer: u64,
}

/// What is the same for every CPU.
pub struct Controls {
    ept_root: u64,
    port_map: u64,
    msr_map: u64,
    pin: u32,
    primary: u32,
    timer_shift: u64,
    least_timer: u64,
}

impl Controls {
    /// The timer runs during an entry and outranks interrupts. Any less could keep them out for ever.
    const GLANCE: Duration = Duration::from_micros(20);

    pub fn new(machine: &Machine) -> Self {
        // Beneath EPT the CPU ignores the MTRRs, by which firmware keeps devices out of the cache.
        let types = MemoryTypes::read(read_msr);
        let page_flags =
            |address, bytes| Some(u64::from(types.of(address, bytes)?) << EPT_TYPE_SHIFT);
        Self {
            ept_root: traps::nested_root(machine, page_flags),
            port_map: traps::port_map(machine, 0..0),
            msr_map: msr_map(machine),
            pin: PIN.least(),
            primary: PRIMARY.least(),
            timer_shift: read_msr(MISCELLANEOUS) & TIMER_SHIFT,
            least_timer: clock::ticks(Self::GLANCE),
        }
    }

    /// Sets those that never change.
    pub fn install(&self, guest: &State) {
        let optional = SECONDARY.allowed() & (INSTRUCTIONS | TAGGED_TLB);
        let is_long = guest.efer & EFER_LONG_MODE_ACTIVE != 0;
        // From here on, each exit keeps that bit true.
        let mode = if is_long { LONG_MODE } else { 0 };
        for (word, more) in [(SECONDARY, optional), (EXIT, 0), (ENTRY, mode)] {
            vmcs::write(word.field, (word.least() | more).into());
        }
        for (control, field, value) in [
            (TAGGED_TLB, field::TLB_TAG, 1),
            (XSAVES, field::XSAVES_EXITS, 0),
            (PCONFIG, field::PCONFIG_EXITS, 0),
        ] {
            if optional & control != 0 {
                vmcs::write(field, value);
            }
        }
        vmcs::write(field::EPT, self.ept_root | EPT_FOUR_LEVELS_WRITE_BACK);
        vmcs::write(field::LOW_PORTS, self.port_map);
        vmcs::write(field::HIGH_PORTS, self.port_map + PAGE_BYTES);
        vmcs::write(field::MSR_MAP, self.msr_map);
    }

    pub fn watch(&self, watch: Watch) {
        let bit = |is_set, bit| if is_set { bit } else { 0 };
        let pin = self.pin | bit(watch.interrupts, INTERRUPT_EXITS);
        let primary =
            self.primary | bit(watch.mwait, MWAIT_EXITS) | bit(watch.timestamps, RDTSC_EXITS);
        let timer = watch.timer.max(self.least_timer) >> self.timer_shift;
        vmcs::write(PIN.field, pin.into());
        vmcs::write(PRIMARY.field, primary.into());
        // Some CPUs mishandle a timer of 1.
        vmcs::write(field::TIMER, timer.clamp(2, u32::MAX.into()));
    }
}

fn msr_map(machine: &Machine) -> u64 {
    let map = heap::buffer(PAGE_BYTES as usize);
    for number in traps::written_msrs(machine) {
        if let Some(range) = MSR_MAP_RANGES
            .iter()
            .position(|&first| number & !0x1fff == first)
        {
            let place = range * 0x2000 + (number & 0x1fff) as usize;
            map[MSR_MAP_WRITES + place / 8] |= 1 << (place % 8);
        }
    }
    map.as_ptr() as u64
}
