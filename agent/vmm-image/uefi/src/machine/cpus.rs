//! Which CPUs run under the VMM, and how the others are brought under it.
//!
//! A CPU that the guest started by itself would run unvirtualized, and reach the disk unmediated.
//! So every interrupt command is looked at, and a startup is pointed at the VMM's trampoline.

use alloc::vec::Vec;
use core::{
    sync::atomic::{AtomicBool, AtomicU8, Ordering::SeqCst},
    time::Duration,
};

use falsework_vmm_guest::{
    ipi::{Ipi, Kind},
    paging::PAGE_BYTES,
};

use super::{Machine, engine::Stage};
use crate::{
    clock::Deadline,
    cpu::{apic, features},
    heap,
};

/// The trampoline tells CPUs apart by eight bits, and all ones is the broadcast address.
pub const MAX_APIC_ID: u32 = 254;

const STACK_BYTES: usize = 128 << 10;
/// An OS whose timer interrupt offers no way out must not be flooded with them.
const MOST_ROUSINGS: u8 = 32;
/// A busy CPU exits at its next interrupt, or when the alarm rings.
const EXIT_LIMIT: Duration = Duration::from_secs(5);
const INIT_DELIVERY: Duration = Duration::from_micros(200);
/// A CPU that defers an INIT first ends the work that it is at.
const DEFERRED_INIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Presence {
    /// Not started, parked, or gone for good.
    Absent,
    Running,
    /// Waiting for an interrupt.
    Idle,
}

pub struct Cpu {
    pub apic_id: u32,
    pub stack_top: u64,
    presence: AtomicU8,
    /// It has taken an interrupt since a startup was last expected.
    is_up: AtomicBool,
    /// Where the guest last asked for it to start.
    startup_page: AtomicU8,
    rousings_left: AtomicU8,
    /// VT-x is on, so an INIT takes effect only once the CPU has turned it off.
    defers_init: AtomicBool,
    /// What is trapped has changed since it last entered the guest.
    is_stale: AtomicBool,
    /// It has been sent one meanwhile. Bochs forgets an INIT that comes while the VMM runs.
    owes_reset: AtomicBool,
}

impl Cpu {
    pub fn set(&self, presence: Presence) {
        self.presence.store(presence as u8, SeqCst);
    }

    /// True if it was not up.
    pub fn come_up(&self) -> bool {
        !self.is_up() && !self.is_up.swap(true, SeqCst)
    }

    pub fn go_down(&self) {
        self.is_up.store(false, SeqCst);
    }

    pub fn is_up(&self) -> bool {
        self.is_up.load(SeqCst)
    }

    pub fn defer_init(&self, defers: bool) {
        self.owes_reset.store(false, SeqCst);
        self.defers_init.store(defers, SeqCst);
    }

    pub fn owes_reset(&self) -> bool {
        self.owes_reset.load(SeqCst)
    }

    pub fn startup_page(&self) -> u8 {
        self.startup_page.load(SeqCst)
    }

    /// Makes the guest's kernel run on this CPU, which might otherwise sleep for minutes. An early
    /// timer interrupt is the one kind that every OS takes without complaint.
    pub fn rouse(&self) {
        if let Some(vector) = apic::timer_vector()
            && self
                .rousings_left
                .fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1))
                .is_ok()
        {
            apic::send(Ipi::fixed(vector, self.apic_id));
        }
    }

    pub fn mark_stale(&self) {
        self.is_stale.store(true, SeqCst);
    }

    /// True if it must empty its TLB as it enters the guest.
    pub fn take_stale_mark(&self) -> bool {
        self.is_stale.load(SeqCst) && self.is_stale.swap(false, SeqCst)
    }

    /// An idle CPU exits before it runs more of the guest.
    fn may_run_stale(&self) -> bool {
        self.is_stale.load(SeqCst) && self.is(Presence::Running)
    }

    fn is(&self, presence: Presence) -> bool {
        self.presence.load(SeqCst) == presence as u8
    }
}

pub struct Cpus(Vec<Cpu>);

impl Cpus {
    pub fn new(apic_ids: &[u32]) -> Self {
        let cpu = |&apic_id| Cpu {
            apic_id,
            stack_top: heap::pages(STACK_BYTES) + STACK_BYTES as u64,
            presence: AtomicU8::new(Presence::Absent as u8),
            is_up: AtomicBool::new(false),
            startup_page: AtomicU8::new(0),
            rousings_left: AtomicU8::new(MOST_ROUSINGS),
            defers_init: AtomicBool::new(false),
            is_stale: AtomicBool::new(false),
            owes_reset: AtomicBool::new(false),
        };
        Self(apic_ids.iter().map(cpu).collect())
    }

    pub fn all(&self) -> &[Cpu] {
        &self.0
    }

    /// The place in [`Self::all`] of the CPU that calls.
    pub fn own_number(&self) -> usize {
        let id = features::apic_id();
        self.0
            .iter()
            .position(|cpu| cpu.apic_id == id)
            .expect("only listed CPUs enter the VMM")
    }

    pub fn present(&self) -> usize {
        self.0
            .iter()
            .filter(|cpu| !cpu.is(Presence::Absent))
            .count()
    }

    /// Waits until no other CPU runs the guest with a stale TLB. False if one does not exit.
    pub fn await_stale_ones(&self) -> bool {
        let (own, deadline) = (features::apic_id(), Deadline::after(EXIT_LIMIT));
        while (self.0.iter()).any(|cpu| cpu.apic_id != own && cpu.may_run_stale()) {
            if deadline.has_passed() {
                return false;
            }
            core::hint::spin_loop();
        }
        true
    }

    pub fn rouse_idle(&self) {
        self.0
            .iter()
            .filter(|cpu| cpu.is(Presence::Idle))
            .for_each(Cpu::rouse);
    }
}

impl Machine {
    /// Has `send` carry out an interrupt command of the guest's, changed if it would start a CPU.
    pub fn send_ipi<T>(&self, sender: &Cpu, ipi: Ipi, send: impl FnOnce(u32) -> T) -> T {
        let targets = self
            .cpus
            .all()
            .iter()
            .filter(|cpu| ipi.may_reach(cpu.apic_id, sender.apic_id));
        match ipi.kind() {
            Kind::Init => {
                // QEMU lets an INIT strike inside the VMM, where it must not find the engine held.
                let engine = self.turns.lock();
                let result = send(ipi.command);
                Deadline::after(INIT_DELIVERY).wait();
                for cpu in targets.clone() {
                    cpu.set(Presence::Absent);
                    cpu.go_down();
                    self.turns.release_worker(cpu);
                }
                drop(engine);
                // A startup that came before the reset would be lost.
                let limit = Deadline::after(DEFERRED_INIT);
                for cpu in targets.filter(|cpu| cpu.apic_id != sender.apic_id) {
                    cpu.owes_reset.store(!ipi.is_logical(), SeqCst);
                    while cpu.defers_init.load(SeqCst) && !limit.has_passed() {
                        Deadline::after(INIT_DELIVERY).wait();
                    }
                }
                Deadline::after(INIT_DELIVERY).wait();
                result
            }
            Kind::Startup(page) if self.turns.is_at(Stage::Mediating) => {
                targets.for_each(|cpu| cpu.startup_page.store(page, SeqCst));
                send(
                    ipi.with_vector((self.layout.trampoline / PAGE_BYTES) as u8)
                        .command,
                )
            }
            _ => send(ipi.command),
        }
    }
}
