//! AMD's Secure Virtual Machine (AMD64 manual, volume 2, chapter 15).
//!
//! Exits come only from what [`permissions`] traps, and from the intercepts that give the VMM its turns.

mod accesses;
mod instructions;
mod permissions;
mod vcpu;
mod vmcb;

use spin::Once;

use self::{
    permissions::Permissions,
    vcpu::{Frames, Vcpu},
};
use crate::{
    cpu::{features, instructions::read_msr, state::State},
    exits::{Core, PerCpu},
};

const VM_CR: u32 = 0xc001_0114;
const VM_CR_DISABLED: u64 = 1 << 4;

static SHARED: Once<(Permissions, PerCpu<Frames>)> = Once::new();

/// Why a CPU that has SVM cannot use it, if it cannot.
pub fn check() -> Result<(), &'static str> {
    if read_msr(VM_CR) & VM_CR_DISABLED != 0 {
        Err("AMD SVM is turned off in the firmware's settings")
    } else if !features::has_nested_paging() {
        Err("the CPU's SVM has no nested paging")
    } else {
        Ok(())
    }
}

/// Runs the guest on a CPU that has just started, and is on the host's tables.
pub fn run(core: Core, guest: &State) -> ! {
    let machine = core.machine;
    let (permissions, frames) =
        SHARED.call_once(|| (Permissions::new(machine), PerCpu::new(machine)));
    // SAFETY: frames are all integers, and the CPU has just started.
    let frames = unsafe { frames.take(machine) };
    Vcpu::new(core, permissions, frames, guest).run()
}
