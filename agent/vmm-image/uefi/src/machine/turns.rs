//! When the engine runs. The VMM has no CPU of its own, so it works in the guest's exits: without
//! limit while a CPU has nothing else to do, and otherwise a little at each interrupt.
//!
//! Exits cost the guest time, so interrupts are watched only while there is work that is due. SVM
//! has no timer that would bring the VMM back afterwards. The network card's serves, as an NMI,
//! if it has one. VT-x has a timer, and needs neither.

use core::{
    sync::atomic::{
        AtomicBool, AtomicU8, AtomicU32, AtomicU64,
        Ordering::{Relaxed, SeqCst},
    },
    time::Duration,
};

use falsework_orders::FailureCode;
use falsework_vmm_disk::{Activity, Guest, Need};
use spin::{Mutex, MutexGuard, Once};

use super::{
    Engine, Machine,
    cpus::{Cpu, Presence},
    engine::Stage,
};
use crate::{
    clock::{self, Deadline},
    cpu::instructions::halt_for_ever,
};

/// How long an interrupt may be kept waiting while a command of the guest's is held.
const INTERRUPT_SLICE: Duration = Duration::from_millis(2);
/// How long an idle CPU works before it looks for an interrupt.
const IDLE_SLICE: Duration = Duration::from_micros(250);
/// After each ring, QEMU's card flushes its delayed interrupts once more, within `ECHO`. An alarm
/// that is set again at once rings again, hundreds of times a second. So one that has rung `EARLY`
/// waits for the echo.
const ECHO: Duration = Duration::from_micros(400);
const EARLY: Duration = Duration::from_millis(5);
/// How long a CPU that has failed waits for the others to stop working.
const LAST_TURN: Duration = Duration::from_secs(1);
const NOBODY: u32 = u32::MAX;

/// What an idle CPU is to do next.
#[derive(PartialEq, Eq)]
pub enum Idle {
    /// Look for an interrupt, and come back.
    Work,
    /// Sleep until the next interrupt.
    Sleep,
}

pub struct Turns {
    engine: Mutex<Engine>,
    /// A CPU needs the engine to go on with the guest, so the others are to let go of it.
    is_wanted: AtomicBool,
    /// The APIC id of the one idle CPU that works. More would only fight over the lock.
    worker: AtomicU32,
    /// The engine's stage, for those who do not hold it.
    stage: AtomicU8,
    wants_interrupts: AtomicBool,
    is_steady: AtomicBool,
    has_failed: AtomicBool,
    /// How many interrupts have been seen, and how many reads of the keyboard controller.
    interrupts: AtomicU64,
    inputs: AtomicU64,
    /// The APIC id of the CPU that the alarm rings on.
    alarmed: Once<Option<u32>>,
}

impl Turns {
    pub fn new(engine: Engine) -> Self {
        Self {
            stage: AtomicU8::new(engine.stage() as u8),
            engine: Mutex::new(engine),
            is_wanted: AtomicBool::new(false),
            worker: AtomicU32::new(NOBODY),
            wants_interrupts: AtomicBool::new(true),
            is_steady: AtomicBool::new(false),
            has_failed: AtomicBool::new(false),
            interrupts: AtomicU64::new(0),
            inputs: AtomicU64::new(0),
            alarmed: Once::new(),
        }
    }

    /// Waits for the engine. The lock has no queue, since an INIT may take any waiter away.
    pub fn lock(&self) -> MutexGuard<'_, Engine> {
        loop {
            self.halt_if_failed();
            if let Some(engine) = self.engine.try_lock() {
                self.is_wanted.store(false, Relaxed);
                return engine;
            }
            self.is_wanted.store(true, Relaxed);
            core::hint::spin_loop();
        }
    }

    /// Stops all work for good, and takes the engine whoever holds it. None if the card is stopped.
    pub fn seize(&self) -> Option<MutexGuard<'_, Engine>> {
        self.has_failed.store(true, SeqCst);
        Deadline::after(LAST_TURN).wait();
        // SAFETY: nobody takes the lock any more. A holder is this CPU, or has halted in `poll`, or
        // waits on the disk controller and will halt before it reaches the card.
        unsafe { self.engine.force_unlock() };
        (self.engine.try_lock()).filter(|_| !self.is_at(Stage::Dismissed))
    }

    fn lock_if_unwanted(&self) -> Option<MutexGuard<'_, Engine>> {
        self.halt_if_failed();
        (!self.is_wanted.load(Relaxed)).then(|| self.engine.try_lock())?
    }

    fn halt_if_failed(&self) {
        if self.has_failed.load(SeqCst) {
            halt_for_ever();
        }
    }

    pub fn is_at(&self, stage: Stage) -> bool {
        self.stage.load(SeqCst) == stage as u8
    }

    pub fn release_worker(&self, cpu: &Cpu) {
        let _ = self
            .worker
            .compare_exchange(cpu.apic_id, NOBODY, Relaxed, Relaxed);
    }
}

impl Machine {
    /// The guest has touched the disk controller, and may have issued a command.
    pub(super) fn access_controller<T>(&self, access: impl FnOnce(&mut Engine) -> T) -> T {
        let mut engine = self.turns.lock();
        let result = access(&mut engine);
        self.poll(&mut engine, Guest::Busy);
        while engine.mediator.is_guest_spinning() {
            self.poll(&mut engine, Guest::Busy);
        }
        result
    }

    /// Has the alarm ring on `cpu` if that is the first to run. It must be holding NMIs off.
    pub fn start_alarm_once(&self, cpu: &Cpu) {
        self.turns.alarmed.call_once(|| {
            let mut engine = self.turns.lock();
            let alarm = engine.alarm()?;
            self.layout.card.interrupt_by_nmi(cpu.apic_id).then(|| {
                alarm.set();
                cpu.apic_id
            })
        });
    }

    /// True if the alarm has rung on `cpu`, whose pending NMI is then not the guest's.
    pub fn silence_alarm(&self, cpu: &Cpu) -> bool {
        self.is_alarmed(cpu) && self.turns.lock().alarm().is_some_and(|it| it.silence())
    }

    pub fn set_alarm(&self, cpu: &Cpu) {
        if !self.is_alarmed(cpu) {
            return;
        }
        let mut engine = self.turns.lock();
        if clock::now() < engine.alarm_set_at + EARLY {
            Deadline::after(ECHO).wait();
        }
        if let Some(alarm) = engine.alarm() {
            alarm.set();
        }
        engine.alarm_set_at = clock::now();
    }

    /// Whether `cpu` may let interrupts pass unseen. One with no alarm might never exit again, and
    /// would not learn that it is time to leave, unless that time never comes.
    pub fn may_look_away(&self, cpu: &Cpu) -> bool {
        (self.is_alarmed(cpu) || self.turns.is_steady.load(Relaxed)) && !self.wants_turns()
    }

    fn is_alarmed(&self, cpu: &Cpu) -> bool {
        self.turns.alarmed.get() == Some(&Some(cpu.apic_id))
    }

    /// The guest reads a key or a move of the mouse.
    pub fn note_input(&self) {
        self.turns.inputs.fetch_add(1, Relaxed);
    }

    /// An interrupt is about to reach the guest, or the alarm has rung.
    pub fn interrupted(&self) {
        self.turns.interrupts.fetch_add(1, Relaxed);
        self.take_turn();
    }

    /// Whether there is work that is due.
    pub fn wants_turns(&self) -> bool {
        self.turns.wants_interrupts.load(Relaxed)
    }

    /// Does a little work, on a CPU that the guest is using.
    pub fn take_turn(&self) {
        if let Some(mut engine) = self.turns.lock_if_unwanted() {
            let slice = Deadline::after(INTERRUPT_SLICE);
            while self.poll(&mut engine, Guest::Busy) == Need::Urgent && !self.must_stop(slice) {}
        }
    }

    /// The guest has nothing for `cpu` to do until its next interrupt.
    pub fn idle(&self, cpu: &Cpu) -> Idle {
        // First, so that a change of stage is either seen below or rouses this CPU.
        cpu.set(Presence::Idle);
        if self.may_leave() {
            cpu.rouse();
            return Idle::Sleep;
        }
        let claim = self
            .turns
            .worker
            .compare_exchange(NOBODY, cpu.apic_id, Relaxed, Relaxed);
        if claim.is_err_and(|worker| worker != cpu.apic_id) {
            return Idle::Sleep;
        }
        let Some(mut engine) = self.turns.lock_if_unwanted() else {
            return Idle::Work;
        };
        let slice = Deadline::after(IDLE_SLICE);
        while self.poll(&mut engine, Guest::Idle) != Need::Nothing {
            if self.must_stop(slice) {
                return Idle::Work;
            }
        }
        self.turns.release_worker(cpu);
        Idle::Sleep
    }

    /// `cpu` has work of the guest's again.
    pub fn woke(&self, cpu: &Cpu) {
        cpu.set(Presence::Running);
        self.turns.release_worker(cpu);
    }

    /// Whether a CPU should look for a chance to leave.
    pub fn may_leave(&self) -> bool {
        self.turns.is_at(Stage::Dismissed)
            || (self.turns.is_at(Stage::Leaving) && self.cpus.present() > 1)
    }

    /// Strikes `cpu` off, unless it has meanwhile become the one that must stay.
    pub fn try_leave(&self, cpu: &Cpu) -> bool {
        let _engine = self.turns.lock();
        let may_leave = self.may_leave();
        if may_leave {
            cpu.set(Presence::Absent);
            self.cpus.rouse_idle();
        }
        may_leave
    }

    pub fn report_no_loader(&self) {
        let message = "the image's EFI partition has no boot loader that firmware would start";
        self.turns
            .lock()
            .report_failure(FailureCode::NoLoader, message);
    }

    fn must_stop(&self, slice: Deadline) -> bool {
        slice.has_passed() || self.turns.is_wanted.load(Relaxed)
    }

    fn poll(&self, engine: &mut Engine, guest: Guest) -> Need {
        self.turns.halt_if_failed();
        let before = engine.stage();
        if before == Stage::Leaving && self.cpus.present() == 1 {
            engine.say_farewell();
        }
        engine.observe(Activity {
            interrupts: self.turns.interrupts.load(Relaxed) / self.cpus.all().len() as u64,
            inputs: self.turns.inputs.load(Relaxed),
        });
        let need = engine.poll(guest);
        self.turns.is_steady.store(engine.is_steady(), Relaxed);
        self.turns
            .wants_interrupts
            .store(engine.wants_interrupts(need), Relaxed);
        if engine.stage() != before {
            self.turns.stage.store(engine.stage() as u8, SeqCst);
            self.cpus.rouse_idle();
        }
        need
    }
}
