//! One CPU's loop: run the guest, and see why it stopped.

use core::{
    arch::{asm, x86_64::__cpuid_count},
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use falsework_vmm_guest::ipi::Ipi;

use super::{
    controls::{Controls, Watch},
    departure::Belongings,
    instructions::{Regions, run_guest},
    vmcs::{self, CR0, CR4, event, exit, field},
};
use crate::{
    clock,
    cpu::{
        apic,
        departure::{self, Gangway},
        host::OWED_NMIS,
        instructions::{
            EFER, Refused, halt, halt_for_ever, timestamp, triple_fault, try_read_msr,
            try_write_xcr, write_msr,
        },
        state::{CR0_PROTECTED, CR4_PROTECTION_KEYS, CR4_XSAVE, FLAGS_INTERRUPTS, State},
        tables::Table,
    },
    exits::{Core, NO_LOADER, PortAccess, RAX, RBX, RCX, RDX, RSP},
    machine::{Idle, cpus::Presence},
};

/// How long the guest runs between turns while work is due, and while none is.
const BUSY_PERIOD: Duration = Duration::from_millis(1);
const CALM_PERIOD: Duration = Duration::from_millis(50);

const ACTIVE: u64 = 0;
const HALTED: u64 = 1;
/// By STI and by a load of SS, for one instruction.
const BLOCKED_BRIEFLY: u64 = 3;
/// In ECX at an MWAIT: an interrupt ends it even if interrupts are off.
const MWAIT_HEEDS_INTERRUPTS: u64 = 1;

/// In a port exit's qualification (28.2.1).
const PORT_IS_READ: u64 = 1 << 3;
const PORT_IS_STRING: u64 = 1 << 4;
const PORT_IS_REPEATED: u64 = 1 << 5;

/// The pages that are one CPU's alone. All zeros is a valid value.
#[repr(C)]
pub struct Frames {
    regions: Regions,
    gangway: Gangway,
    gdt: Table,
}

/// Unless the guest is running, an interrupt exits. It stays pending, and the guest takes it itself.
#[derive(PartialEq, Eq)]
enum Activity {
    Running,
    /// After a HLT. The VMM has work, or has none.
    Halted(Idle),
    /// An exit disarms the monitor, so the guest's MWAIT has ended. Its next one is let through.
    Dozing,
}

pub struct Vcpu {
    core: Core,
    controls: &'static Controls,
    frames: &'static mut Frames,
    activity: Activity,
    is_launched: bool,
    /// The time stamp counter at the end of the VMM's last turn.
    turn_ended: u64,
}

impl Vcpu {
    pub fn start(
        core: Core,
        controls: &'static Controls,
        frames: &'static mut Frames,
        guest: &State,
    ) -> Self {
        let mut vcpu = Self {
            core,
            controls,
            frames,
            activity: Activity::Running,
            is_launched: false,
            turn_ended: timestamp(),
        };
        vcpu.owed_nmi().store(false, SeqCst);
        vcpu.turn_on();
        vmcs::set_host(&vcpu.core.machine.host);
        vmcs::set_guest(guest);
        controls.install(guest);
        vcpu
    }

    pub fn run(mut self) -> ! {
        loop {
            self.enter();
            self.handle_exit();
            if self.core.cpu.owes_reset() {
                self.reset();
            }
            // After any exit, since each entry starts the timer anew.
            if self.activity == Activity::Running && self.until_turn() == 0 {
                self.core.machine.take_turn();
                self.turn_ended = timestamp();
            }
        }
    }

    fn turn_on(&mut self) {
        self.core.cpu.defer_init(true);
        // SAFETY: the CPU has just started or has been parked, and the pages are in its frames.
        unsafe { self.frames.regions.turn_on() };
        self.is_launched = false;
        self.core.cpu.set(Presence::Running);
    }

    fn turn_off(&mut self) {
        self.core.cpu.set(Presence::Absent);
        self.core.cpu.defer_init(false);
        // SAFETY: each caller halts, leaves, or turns it on again.
        unsafe { self.frames.regions.turn_off() };
    }

    /// An exit uses its INIT up, so this sends another. The CPU then awaits its startup as any other
    /// does, and no startup ever exits.
    fn reset(&mut self) -> ! {
        self.core.machine.woke(self.core.cpu);
        self.turn_off();
        apic::send(Ipi::init(self.core.cpu.apic_id));
        halt_for_ever()
    }

    fn owed_nmi(&self) -> &'static AtomicBool {
        &OWED_NMIS[self.core.cpu.apic_id as usize]
    }

    /// In ticks of the time stamp counter.
    fn until_turn(&self) -> u64 {
        let period = match self.core.machine.wants_turns() {
            true => BUSY_PERIOD,
            false => CALM_PERIOD,
        };
        clock::ticks(period).saturating_sub(timestamp().wrapping_sub(self.turn_ended))
    }

    fn enter(&mut self) {
        let mut timer = match self.activity {
            Activity::Running => self.until_turn(),
            Activity::Halted(Idle::Work) => 0,
            Activity::Halted(Idle::Sleep) | Activity::Dozing => clock::ticks(CALM_PERIOD),
        };
        if self.owed_nmi().load(SeqCst) {
            if vmcs::read(field::BLOCKING) == 0 && vmcs::read(field::EVENT) & event::VALID == 0 {
                self.owed_nmi().store(false, SeqCst);
                vmcs::write(field::EVENT, event::NMI);
            } else {
                timer = 0;
            }
        }
        self.controls.watch(Watch {
            interrupts: self.activity != Activity::Running,
            mwait: self.activity != Activity::Dozing,
            timestamps: self.core.machine.may_leave(),
            timer,
        });
        vmcs::write(field::RSP, self.core.registers[RSP]);
        // SAFETY: VT-x is on, and the nested tables hide the VMM.
        let has_run = unsafe { run_guest(&mut self.core.registers, self.is_launched) };
        assert!(has_run, "the entry's error {}", vmcs::read(field::ERROR));
        self.is_launched = true;
        self.core.registers[RSP] = vmcs::read(field::RSP);
    }

    fn handle_exit(&mut self) {
        let (machine, cpu) = (self.core.machine, self.core.cpu);
        let reason = vmcs::read(field::EXIT_REASON);
        if self.activity != Activity::Running {
            if reason == exit::TIMER && vmcs::read(field::ACTIVITY) == HALTED {
                self.activity = Activity::Halted(machine.idle(cpu));
                return;
            }
            vmcs::write(field::ACTIVITY, ACTIVE);
            self.activity = Activity::Running;
            machine.woke(cpu);
        }
        match reason {
            exit::TIMER => {}
            exit::INTERRUPT => {
                machine.interrupted();
                self.turn_ended = timestamp();
            }
            exit::EPT_VIOLATION => {
                let address = vmcs::read(field::PHYSICAL_ADDRESS);
                match self.core.access_memory(&vmcs::guest(), address) {
                    Ok(length) => advance(length as u64),
                    Err(Refused) => conclude(Err(Refused)),
                }
            }
            exit::PORT => self.access_port(),
            exit::RDMSR => {
                let value = try_read_msr(self.core.numbered_value().0);
                conclude(value.map(|value| self.core.set_halves(value)));
            }
            exit::WRMSR => {
                let (number, value) = self.core.numbered_value();
                conclude(self.core.write_msr(number, value));
            }
            exit::XSETBV => {
                let (number, value) = self.core.numbered_value();
                conclude(try_write_xcr(number, value));
            }
            exit::CPUID => self.identify(),
            exit::CONTROL_REGISTER => self.write_control_register(),
            exit::HLT => self.halt(),
            exit::MWAIT => self.await_write(),
            exit::RDTSC | exit::RDTSCP => {
                self.leave_if_possible();
                self.core.read_timestamp(reason == exit::RDTSCP);
                skip();
            }
            // They exit along with RDTSC, and may end at any time.
            exit::UMWAIT | exit::TPAUSE => skip(),
            exit::INVD => {
                // SAFETY: this empties the caches too, and keeps what the VMM has written.
                unsafe { asm!("wbinvd") };
                skip();
            }
            exit::VMCALL
                if self.core.registers[RAX] == NO_LOADER && vmcs::guest().is_64_bit_kernel() =>
            {
                machine.report_no_loader();
                skip();
            }
            // The guest may use VT-x itself once it is on bare metal.
            exit::VMCALL..=exit::VMXON
            | exit::INVEPT
            | exit::INVVPID
            | exit::GETSEC
            | exit::SEAMCALL
            | exit::TDCALL => vmcs::write(field::EVENT, event::INVALID_OPCODE),
            exit::INIT => self.reset(),
            exit::TRIPLE_FAULT => {
                // A chipset answers with an INIT or a reset.
                self.turn_off();
                triple_fault()
            }
            _ => panic!(
                "the exit {reason:#x} with {:#x} at {:#x}",
                vmcs::read(field::QUALIFICATION),
                vmcs::read(field::RIP)
            ),
        }
    }

    fn access_port(&mut self) {
        let info = vmcs::read(field::QUALIFICATION);
        let access = PortAccess {
            port: (info >> 16) as u16,
            bytes: (info & 7) as usize + 1,
            is_read: info & PORT_IS_READ != 0,
            is_string: info & PORT_IS_STRING != 0,
            is_repeated: info & PORT_IS_REPEATED != 0,
        };
        match self.core.access_port(access, vmcs::guest) {
            Ok(false) => {}
            outcome => conclude(outcome.map(drop)),
        }
    }

    /// CPUID always exits. Two of its bits mirror CR4, which must be the guest's.
    fn identify(&mut self) {
        let registers = &mut self.core.registers;
        let (leaf, subleaf) = (registers[RAX] as u32, registers[RCX] as u32);
        let mut answer = __cpuid_count(leaf, subleaf);
        let mirrored = match (leaf, subleaf) {
            (1, _) => Some((27, CR4_XSAVE)),
            (7, 0) => Some((4, CR4_PROTECTION_KEYS)),
            _ => None,
        };
        if let Some((bit, in_cr4)) = mirrored {
            answer.ecx = answer.ecx & !(1 << bit) | u32::from(CR4.get() & in_cr4 != 0) << bit;
        }
        for (register, value) in [
            (RAX, answer.eax),
            (RBX, answer.ebx),
            (RCX, answer.ecx),
            (RDX, answer.edx),
        ] {
            registers[register] = value.into();
        }
        skip();
    }

    /// The guest changes a bit that VT-x needs. Once it is shown so, the instruction runs again, and does not exit.
    fn write_control_register(&self) {
        let info = vmcs::read(field::QUALIFICATION);
        let register = if info & 0xf == 0 { CR0 } else { CR4 };
        register.show(self.core.registers[(info >> 8 & 0xf) as usize]);
    }

    fn halt(&mut self) {
        skip();
        if vmcs::read(field::FLAGS) & FLAGS_INTERRUPTS == 0 {
            return self.park();
        }
        vmcs::write(field::ACTIVITY, HALTED);
        self.activity = Activity::Halted(self.core.machine.idle(self.core.cpu));
    }

    fn await_write(&mut self) {
        skip();
        let (machine, cpu) = (self.core.machine, self.core.cpu);
        let heeds_interrupts = vmcs::read(field::FLAGS) & FLAGS_INTERRUPTS != 0
            || self.core.registers[RCX] & MWAIT_HEEDS_INTERRUPTS != 0;
        match heeds_interrupts {
            true if machine.idle(cpu) == Idle::Sleep => self.activity = Activity::Dozing,
            true => machine.woke(cpu),
            // The CPU is offline, and would never come to an RDTSC.
            false if machine.try_leave(cpu) => self.park(),
            // The timer stands still in deep sleep, and then nothing would bring the VMM back.
            false => self.core.idle_briefly(),
        }
    }

    /// Halts with VT-x off, as a CPU that was never virtualized would, until an NMI comes. An INIT
    /// ends the wait too, and then this never returns.
    fn park(&mut self) {
        self.turn_off();
        while !self.owed_nmi().load(SeqCst) {
            halt();
        }
        self.turn_on();
    }

    /// The guest's next instruction must be RDTSC or RDTSCP.
    fn leave_if_possible(&mut self) {
        let (guest, machine) = (vmcs::guest(), self.core.machine);
        // The last steps have an IRET, which would end the blocking of NMIs.
        if departure::is_possible(&guest)
            && vmcs::read(field::BLOCKING) == 0
            && !self.owed_nmi().load(SeqCst)
            && let Some(belongings) = Belongings::gather()
            && machine.try_leave(self.core.cpu)
        {
            self.turn_off();
            let Frames { gangway, gdt, .. } = self.frames;
            // SAFETY: departure is possible, and both instructions overwrite RAX.
            unsafe {
                belongings.give_back(gdt, &machine.host);
                departure::depart(&guest, &self.core.registers, &machine.host, gangway, || {
                    write_msr(EFER, guest.efer)
                })
            }
        }
    }
}

/// Moves past an instruction that the VMM has carried out.
fn advance(length: u64) {
    vmcs::write(field::RIP, vmcs::read(field::RIP).wrapping_add(length));
    let blocking = vmcs::read(field::BLOCKING);
    vmcs::write(field::BLOCKING, blocking & !BLOCKED_BRIEFLY);
}

/// The same, after an exit that tells the instruction's length.
fn skip() {
    advance(vmcs::read(field::INSTRUCTION_LENGTH));
}

/// The same, or makes the instruction fault.
fn conclude(outcome: Result<(), Refused>) {
    match outcome {
        Ok(()) => skip(),
        Err(Refused) if CR0.get() & CR0_PROTECTED == 0 => {
            vmcs::write(field::EVENT, event::GENERAL_PROTECTION)
        }
        Err(Refused) => vmcs::write(
            field::EVENT,
            event::GENERAL_PROTECTION | event::HAS_ERROR_CODE,
        ),
    }
}
