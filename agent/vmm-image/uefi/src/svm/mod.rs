//! AMD's Secure Virtual Machine (AMD64 manual, volume 2, chapter 15).
//!
//! The guest owns the interrupt controllers, the timers and every device but one network card.
//! Exits come only from what [`permissions`] traps, and from the intercepts that give the VMM its turns.

mod accesses;
mod instructions;
mod permissions;
mod vcpu;
mod vmcb;

use alloc::vec::Vec;
use core::arch::asm;

use spin::Once;

use self::{
    permissions::Permissions,
    vcpu::{Frames, Vcpu},
};
use crate::{
    console,
    cpu::{
        features,
        instructions::{read_msr, read_register},
        state::{CR4_FIVE_LEVELS, State},
        trampoline,
    },
    heap, machine,
};

const VM_CR: u32 = 0xc001_0114;
const VM_CR_DISABLED: u64 = 1 << 4;
/// In RAX at a VMMCALL: the original found no boot loader.
const NO_LOADER: u64 = u64::from_le_bytes(*b"NoLoader");

static SHARED: Once<Shared> = Once::new();

struct Shared {
    permissions: Permissions,
    /// The address of each CPU's [`Frames`].
    frames: Vec<u64>,
}

/// The way into the resident copy, which takes the guest's first RIP and RSP.
#[derive(Clone, Copy)]
pub struct Launch(extern "sysv64" fn(u64, u64) -> !);

/// Why SVM cannot be used, if it cannot.
pub fn check() -> Result<(), &'static str> {
    if !features::has_svm() {
        Err("the CPU has no AMD SVM")
    } else if read_msr(VM_CR) & VM_CR_DISABLED != 0 {
        Err("AMD SVM is turned off in the firmware's settings")
    } else if !features::has_nested_paging() || !features::has_gigabyte_pages() {
        Err("the CPU's SVM has no nested paging with 1 GiB pages")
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
    accesses::prepare_decoder();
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
    unsafe { asm!("vmmcall", in("rax") NO_LOADER) };
}

extern "sysv64" fn start_first_cpu(rip: u64, rsp: u64) -> ! {
    extern "sysv64" fn on_own_stack(guest: &State) -> ! {
        let machine = machine::get();
        SHARED.call_once(|| Shared {
            permissions: Permissions::new(machine),
            frames: machine
                .cpus
                .all()
                .iter()
                .map(|_| heap::pages(size_of::<Frames>()))
                .collect(),
        });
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
    let (machine, shared) = (machine::get(), SHARED.wait());
    let number = machine.cpus.own_number();
    // SAFETY: the frames are this CPU's alone, and whatever used them before was ended by an INIT.
    let frames = unsafe { &mut *(shared.frames[number] as *mut Frames) };
    Vcpu::new(
        machine,
        &machine.cpus.all()[number],
        &shared.permissions,
        frames,
        guest,
    )
    .run()
}
