//! One CPU's loop: run the guest, and see why it stopped.

use falsework_vmm_guest::paging::PAGE_BYTES;

use super::{
    instructions::{park, run_guest, take_held_events, turn_off, turn_on},
    permissions::Permissions,
    vmcb::{EFER_SVM, Vmcb, event, exit, intercepts},
};
use crate::{
    cpu::{
        departure::{self, Gangway},
        instructions::{PAT, read_msr, triple_fault},
        state::{FLAGS_INTERRUPTS, State},
    },
    exits::{Core, NO_LOADER, RAX, RSP},
    machine::{Idle, cpus::Presence},
};

/// Not without end: an alarm that rang just as it was silenced sends no NMI.
const LOOKS_FOR_ALARM: usize = 1000;
const FLUSH_EVERYTHING: u32 = 1;

/// The guest may use SVM itself once it is on bare metal. Until then these instructions fault.
const NESTED_SVM: u64 = intercepts(&[
    exit::VMRUN,
    exit::VMMCALL,
    exit::VMLOAD,
    exit::VMSAVE,
    exit::STGI,
    exit::CLGI,
    exit::SKINIT,
    exit::INVLPGA,
]);
const ALWAYS: u64 = NESTED_SVM
    | intercepts(&[
        exit::PORT,
        exit::MSR,
        exit::SMI,
        exit::SHUTDOWN,
        exit::MWAIT,
    ]);
const INTERRUPT: u64 = intercepts(&[exit::INTERRUPT]);
const NMI: u64 = intercepts(&[exit::NMI]);
const IRET: u64 = intercepts(&[exit::IRET]);
const HLT: u64 = intercepts(&[exit::HLT]);

/// The pages that are one CPU's alone. All zeros is a valid value.
#[repr(C)]
pub struct Frames {
    pub vmcb: Vmcb,
    host_save_area: [u8; PAGE_BYTES as usize],
    gangway: Gangway,
}

/// What the guest is doing about interrupts. They stay pending across an exit and the guest takes
/// them itself, so the VMM must look away each time to let one through.
#[derive(Clone, Copy)]
enum Activity {
    Running,
    /// Taking an interrupt, until its next IRET.
    Handling,
    /// Taking an NMI, until its next IRET. The alarm is silent meanwhile.
    HandlingNmi,
    /// Waiting for an interrupt, at the HLT at this address. The VMM keeps it there and works meanwhile.
    Waiting(u64),
    /// The same, but the VMM has no work either, so the HLT is let through.
    Sleeping(u64),
}

pub struct Vcpu {
    pub core: Core,
    pub permissions: &'static Permissions,
    pub frames: &'static mut Frames,
    /// What the guest believes of EFER.SVME and of its host save area.
    pub guest_svm: u64,
    pub guest_save_area: u64,
    activity: Activity,
}

impl Vcpu {
    pub fn new(
        core: Core,
        permissions: &'static Permissions,
        frames: &'static mut Frames,
        guest: &State,
    ) -> Self {
        let vmcb = &mut frames.vmcb;
        vmcb.reset(guest);
        vmcb.pat = read_msr(PAT);
        vmcb.port_permissions = permissions.port_map;
        vmcb.msr_permissions = permissions.msr_map;
        (vmcb.nested_paging, vmcb.nested_root) = (1, permissions.nested_root);
        (vmcb.address_space, vmcb.flush_tlb) = (1, FLUSH_EVERYTHING);
        Self {
            core,
            permissions,
            frames,
            guest_svm: 0,
            guest_save_area: 0,
            activity: Activity::Running,
        }
    }

    pub fn run(mut self) -> ! {
        // SAFETY: the page is in this CPU's frames.
        unsafe { turn_on(self.frames.host_save_area.as_mut_ptr() as u64) };
        self.core.cpu.set(Presence::Running);
        self.core.machine.start_alarm_once(self.core.cpu);
        loop {
            self.enter();
            self.handle_exit();
        }
    }

    /// Gives the guest an exception or an NMI, from [`event`].
    pub fn inject(&mut self, event: u64) {
        self.frames.vmcb.injected_event = event;
    }

    fn enter(&mut self) {
        let may_look_away = self.core.machine.may_look_away(self.core.cpu);
        let for_turns = match self.activity {
            Activity::Running | Activity::Handling if may_look_away => NMI | HLT,
            Activity::Running | Activity::Waiting(_) => NMI | HLT | INTERRUPT,
            Activity::Handling => NMI | HLT | IRET,
            Activity::HandlingNmi => HLT | IRET,
            Activity::Sleeping(_) => NMI | INTERRUPT,
        };
        let for_leaving = match self.core.machine.may_leave() {
            true => const { intercepts(&[exit::RDTSC, exit::RDTSCP]) },
            false => 0,
        };
        let vmcb = &mut self.frames.vmcb;
        if self.core.cpu.take_stale_mark() {
            vmcb.flush_tlb = FLUSH_EVERYTHING;
        }
        vmcb.set_intercepts(ALWAYS | for_turns | for_leaving);
        (vmcb.rax, vmcb.rsp) = (self.core.registers[RAX], self.core.registers[RSP]);
        // SAFETY: SVM is on, and the nested tables hide the VMM.
        unsafe { run_guest(&mut self.core.registers, vmcb) };
        (self.core.registers[RAX], self.core.registers[RSP]) = (vmcb.rax, vmcb.rsp);
        vmcb.flush_tlb = 0;

        // An INT instruction runs again by itself. Any other event that was cut short must be repeated.
        let cut_short = vmcb.interrupted_event;
        let is_owed =
            cut_short & event::VALID != 0 && cut_short & event::KIND != event::KIND_SOFTWARE;
        vmcb.injected_event = if is_owed { cut_short } else { 0 };
    }

    fn handle_exit(&mut self) {
        let vmcb = &self.frames.vmcb;
        match vmcb.exit_code {
            exit::NESTED_PAGE_FAULT => self.access_memory(),
            exit::PORT => self.access_port(),
            exit::MSR => self.access_msr(),
            exit::INTERRUPT => {
                self.wake();
                self.activity = Activity::Handling;
                self.core.machine.note_cpu_is_up(self.core.cpu);
                self.core.machine.interrupted();
            }
            exit::IRET => {
                if let Activity::HandlingNmi = self.activity {
                    self.core.machine.set_alarm(self.core.cpu);
                }
                self.activity = Activity::Running;
            }
            exit::NMI => self.take_nmi(),
            // Firmware's handler knows nothing of guests, so it is run on top of the host.
            exit::SMI => _ = self.pass_held_events(),
            exit::HLT => self.halt(),
            exit::MWAIT => {
                self.core.idle_briefly();
                self.frames.vmcb.skip(3);
            }
            exit::RDTSC | exit::RDTSCP => self.read_timestamp(),
            exit::VMMCALL if vmcb.ring == 0 && vmcb.rax == NO_LOADER => {
                self.core.machine.report_no_loader();
                self.frames.vmcb.skip(3);
            }
            exit::VMRUN..=exit::SKINIT | exit::INVLPGA => self.inject(event::INVALID_OPCODE),
            exit::SHUTDOWN => triple_fault(),
            code => panic!(
                "the exit {code:#x} with {:x?} at {:#x}",
                vmcb.exit_info, vmcb.rip
            ),
        }
    }

    fn halt(&mut self) {
        if self.frames.vmcb.flags & FLAGS_INTERRUPTS == 0 {
            // The guest has taken this CPU offline, so the VMM need not wait for it to leave.
            self.drain_alarm();
            self.core.machine.expect_startups();
            self.core.cpu.set(Presence::Absent);
            park();
            self.core.cpu.set(Presence::Running);
            self.frames.vmcb.skip(1);
            return self.inject_nmi();
        }
        // An interrupt must be able to strike before the HLT runs again.
        let vmcb = &mut self.frames.vmcb;
        vmcb.interrupt_shadow = 0;
        self.activity = match self.core.machine.idle(self.core.cpu) {
            Idle::Work => Activity::Waiting(vmcb.rip),
            Idle::Sleep => Activity::Sleeping(vmcb.rip),
        };
    }

    /// Keeps the alarm from the guest, and leaves any other NMI pending for it.
    fn take_nmi(&mut self) {
        if !self.drain_alarm() {
            self.wake();
            self.activity = Activity::HandlingNmi;
            return;
        }
        match self.activity {
            Activity::Waiting(at) | Activity::Sleeping(at) => {
                self.frames.vmcb.rip = at;
                self.activity = Activity::Waiting(at);
            }
            _ => self.core.machine.interrupted(),
        }
        self.core.machine.set_alarm(self.core.cpu);
    }

    /// Silences the alarm, and takes its NMI if it has rung.
    fn drain_alarm(&self) -> bool {
        let has_rung = self.core.machine.silence_alarm(self.core.cpu);
        // The card's word that it has rung can overtake the NMI, which the guest would then get.
        if has_rung && (0..LOOKS_FOR_ALARM).any(|_| take_held_events()) {
            while take_held_events() {}
        }
        has_rung
    }

    /// Takes a pending SMI. True if an NMI of the guest's came in with it, and has been passed on.
    fn pass_held_events(&mut self) -> bool {
        self.drain_alarm();
        self.wake();
        let had_nmi = take_held_events();
        match self.activity {
            _ if had_nmi => self.inject_nmi(),
            Activity::HandlingNmi => {}
            _ => self.core.machine.set_alarm(self.core.cpu),
        }
        had_nmi
    }

    fn inject_nmi(&mut self) {
        self.inject(event::NMI);
        self.activity = Activity::HandlingNmi;
    }

    /// Ends the guest's HLT, if it is in one.
    fn wake(&mut self) {
        if let Activity::Waiting(at) | Activity::Sleeping(at) = self.activity {
            if self.frames.vmcb.rip == at {
                self.frames.vmcb.skip(1);
            }
            self.activity = Activity::Running;
            self.core.machine.woke(self.core.cpu);
        }
    }

    /// Leaves here if that can be done, and otherwise carries the instruction out.
    fn read_timestamp(&mut self) {
        let guest = self.frames.vmcb.state();
        if departure::is_possible(&guest) {
            // An NMI that came during this exit would strike in the midst of the last steps.
            if self.pass_held_events() {
                return;
            }
            if self.core.machine.try_leave(self.core.cpu) {
                let (efer, save_area) = (
                    guest.efer & !EFER_SVM | self.guest_svm,
                    self.guest_save_area,
                );
                let (host, gangway) = (&self.core.machine.host, &mut self.frames.gangway);
                // SAFETY: departure is possible, and RDTSC and RDTSCP overwrite RAX.
                unsafe {
                    departure::depart(&guest, &self.core.registers, host, gangway, || {
                        turn_off(efer, save_area)
                    })
                }
            }
        }
        let is_rdtscp = self.frames.vmcb.exit_code == exit::RDTSCP;
        self.core.read_timestamp(is_rdtscp);
        self.frames.vmcb.skip(if is_rdtscp { 3 } else { 2 });
    }
}
