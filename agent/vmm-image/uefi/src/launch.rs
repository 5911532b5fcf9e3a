//! Puts each CPU under the virtualization that it has: [`svm`] or [`vmx`].
//!
//! The guest owns the interrupt controllers, the timers and every device but one network card.

use core::arch::asm;

use crate::{
    console,
    cpu::{
        features,
        instructions::read_register,
        state::{CR4_FIVE_LEVELS, State},
        trampoline,
    },
    exits::{self, Core, NO_LOADER},
    machine, svm, vmx,
};

/// The way into the resident copy, which takes the guest's first RIP and RSP.
#[derive(Clone, Copy)]
pub struct Launch(extern "sysv64" fn(u64, u64) -> !);

/// Why the CPU's virtualization cannot be used, if it cannot.
pub fn check() -> Result<(), &'static str> {
    if features::has_vmx() {
        vmx::check()?;
    } else if features::has_svm() {
        svm::check()?;
    } else {
        return Err("the CPU has neither AMD SVM nor Intel VT-x");
    }
    if !features::has_gigabyte_pages() {
        Err("the CPU has no 1 GiB pages")
    } else if read_register!("cr4") & CR4_FIVE_LEVELS != 0 {
        Err("firmware runs with 5-level paging")
    } else {
        Ok(())
    }
}

/// Readies the assembled machine's CPUs to be started.
pub fn prepare() -> Launch {
    let machine = machine::get();
    let stack_of = |id| {
        Some(
            machine
                .cpus
                .all()
                .iter()
                .find(|cpu| cpu.apic_id == id)?
                .stack_top,
        )
    };
    // SAFETY: the page was reserved for this.
    unsafe {
        trampoline::install(
            machine.layout.trampoline,
            &machine.host,
            start_other_cpu,
            stack_of,
        )
    };
    exits::prepare_decoder();
    console::leave_firmware();
    Launch(start_first_cpu)
}

/// Returns as the guest. The original calls this, since the guest cannot see the copy.
pub fn become_guest(launch: Launch) {
    // SAFETY: the guest resumes at the label with this stack, and with all other registers lost.
    unsafe {
        asm!(
            "push rbx",
            "push rbp",
            "pushfq",
            "cli",
            "lea rdi, [rip + 2f]",
            "mov rsi, rsp",
            "and rsp, -16",
            "call rax",
            "2:",
            "popfq",
            "pop rbp",
            "pop rbx",
            in("rax") launch.0,
            out("r12") _, out("r13") _, out("r14") _, out("r15") _,
            clobber_abi("sysv64"),
        );
    }
}

/// Has the VMM tell the control plane. Only a guest may call this.
pub fn report_no_loader() {
    // SAFETY: the VMM changes no register.
    unsafe {
        match features::has_vmx() {
            true => asm!("vmcall", in("rax") NO_LOADER),
            false => asm!("vmmcall", in("rax") NO_LOADER),
        }
    }
}

extern "sysv64" fn start_first_cpu(rip: u64, rsp: u64) -> ! {
    extern "sysv64" fn on_own_stack(guest: &State) -> ! {
        run(guest)
    }
    let (guest, machine) = (State::current(rip, rsp), machine::get());
    let stack = machine.cpus.all()[machine.cpus.own_number()].stack_top;
    // SAFETY: interrupts are off, and firmware goes on only as the guest. `guest` stays where it
    // is on firmware's stack until then.
    unsafe {
        machine.host.adopt();
        asm!("mov rsp, {}", "call {}", in(reg) stack, sym on_own_stack, in("rdi") &guest, options(noreturn))
    }
}

extern "sysv64" fn start_other_cpu() -> ! {
    let machine = machine::get();
    // SAFETY: the CPU has just been reset.
    unsafe { machine.host.adopt() };
    let cpu = &machine.cpus.all()[machine.cpus.own_number()];
    run(&State::started_at(cpu.startup_page()))
}

fn run(guest: &State) -> ! {
    let core = Core::new(machine::get(), guest);
    match features::has_vmx() {
        true => vmx::run(core, guest),
        false => svm::run(core, guest),
    }
}
