//! When writes to the local APIC exit.
//!
//! They must while the guest may start a CPU. But an OS also writes there twice for each timer tick,
//! so the trap is lifted once it takes interrupts on every CPU. It is set again when a CPU halts for
//! good, or when the guest announces a startup by the shutdown code in the CMOS (MultiProcessor
//! Specification 1.4, B.4). A guest could do neither, so under a key the trap is never lifted.

use alloc::boxed::Box;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use spin::Once;

use super::{Machine, cpus::Cpu};

pub const CMOS_INDEX_PORT: u16 = 0x70;
const CMOS_INDEX: u32 = 0x7f;
const SHUTDOWN_CODE: u32 = 0x0f;

/// Lets writes to the APIC's page through, or stops them. Only the holder of the engine calls it.
type Switch = Box<dyn Fn(bool) + Send + Sync>;

#[derive(Default)]
pub struct ApicTrap {
    switch: Once<Switch>,
    is_lifted: AtomicBool,
}

impl Machine {
    /// Without this, the trap stays. It must come before the ports are trapped, and the caller must heed [`Cpu::take_stale_mark`].
    pub fn lift_apic_trap_by(&self, switch: Switch) {
        if !self.holds_key {
            self.apic_trap.switch.call_once(|| switch);
        }
    }

    /// `cpu` is about to take an interrupt. Of firmware's CPUs only the first ever does.
    pub fn note_cpu_is_up(&self, cpu: &Cpu) {
        let trap = &self.apic_trap;
        let (true, Some(switch)) = (cpu.come_up(), trap.switch.get()) else {
            return;
        };
        let _engine = self.turns.lock();
        if self.cpus.all().iter().all(Cpu::is_up) {
            trap.is_lifted.store(true, SeqCst);
            switch(true);
        }
    }

    /// Sets the trap, until every CPU has taken another interrupt.
    pub fn expect_startups(&self) {
        let trap = &self.apic_trap;
        let _engine = self.turns.lock();
        self.cpus.all().iter().for_each(Cpu::go_down);
        let was_lifted = trap.is_lifted.swap(false, SeqCst);
        if let (true, Some(switch)) = (was_lifted, trap.switch.get()) {
            switch(false);
            self.cpus.all().iter().for_each(Cpu::mark_stale);
        }
    }

    /// [`CMOS_INDEX_PORT`], if the trap may ever be lifted.
    pub(super) fn startup_port(&self) -> Option<u16> {
        self.apic_trap.switch.get().map(|_| CMOS_INDEX_PORT)
    }

    /// The guest writes `value` to [`CMOS_INDEX_PORT`].
    pub(super) fn select_in_cmos(&self, value: u32) {
        if value & CMOS_INDEX == SHUTDOWN_CODE {
            self.expect_startups();
            // A CPU that never exits is spinning, and so is not the one that will send the startup.
            self.cpus.await_stale_ones();
        }
    }
}
