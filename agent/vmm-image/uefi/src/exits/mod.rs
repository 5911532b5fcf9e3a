//! What SVM and VT-x share: which of the guest's accesses exit, and how they are carried out.

mod accesses;
pub mod traps;

use alloc::vec::Vec;
use core::marker::PhantomData;

use falsework_vmm_guest::instruction::Registers;

pub use self::accesses::{PortAccess, prepare_decoder};
use crate::{
    cpu::{
        instructions::{read_msr, timestamp},
        state::State,
    },
    heap,
    machine::{Machine, cpus::Cpu},
};

pub const RAX: usize = 0;
pub const RCX: usize = 1;
pub const RDX: usize = 2;
pub const RBX: usize = 3;
pub const RSP: usize = 4;
const RSI: usize = 6;
const RDI: usize = 7;

/// In RAX at a call of the VMM: the original found no boot loader.
pub const NO_LOADER: u64 = u64::from_le_bytes(*b"NoLoader");
const TSC_AUX: u32 = 0xc000_0103;

/// One CPU, with the guest's general registers.
pub struct Core {
    pub machine: &'static Machine,
    pub cpu: &'static Cpu,
    pub registers: Registers,
}

impl Core {
    /// The CPU that calls.
    pub fn new(machine: &'static Machine, guest: &State) -> Self {
        let mut registers = [0; _];
        registers[RSP] = guest.rsp;
        Self {
            machine,
            cpu: &machine.cpus.all()[machine.cpus.own_number()],
            registers,
        }
    }

    /// Puts a value in EDX and EAX.
    pub fn set_halves(&mut self, value: u64) {
        (self.registers[RDX], self.registers[RAX]) = (value >> 32, value & u64::from(u32::MAX));
    }

    /// Carries out RDTSC or RDTSCP.
    pub fn read_timestamp(&mut self, is_rdtscp: bool) {
        self.set_halves(timestamp());
        if is_rdtscp {
            self.registers[RCX] = read_msr(TSC_AUX);
        }
    }

    /// The guest idles by an instruction that may end at any time, and here ends at once.
    pub fn idle_briefly(&self) {
        self.machine.idle(self.cpu);
        self.machine.woke(self.cpu);
    }
}

/// Zeroed pages for each CPU. The first CPU allocates them all, since an INIT could leave the heap locked.
pub struct PerCpu<T>(Vec<u64>, PhantomData<T>);

impl<T> PerCpu<T> {
    pub fn new(machine: &Machine) -> Self {
        let cpus = machine.cpus.all().iter();
        Self(
            cpus.map(|_| heap::pages(size_of::<T>())).collect(),
            PhantomData,
        )
    }

    /// Those of the CPU that calls.
    ///
    /// # Safety
    /// All zeros must be a valid `T`, and whatever took them before must have been ended by an INIT.
    pub unsafe fn take(&self, machine: &Machine) -> &'static mut T {
        // SAFETY: the pages are this CPU's alone, and are never freed.
        unsafe { &mut *(self.0[machine.cpus.own_number()] as *mut T) }
    }
}
