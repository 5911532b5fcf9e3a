//! Intel's VT-x (Intel manual, volume 3, chapters 24 to 29).
//!
//! Interrupts and NMIs go straight to a running guest. The preemption timer gives the VMM its turns.

mod controls;
mod departure;
mod instructions;
mod vcpu;
mod vmcs;

use spin::Once;

pub use self::controls::check;
use self::{
    controls::Controls,
    vcpu::{Frames, Vcpu},
};
use crate::{
    cpu::state::State,
    exits::{Core, PerCpu},
};

static SHARED: Once<(Controls, PerCpu<Frames>)> = Once::new();

/// Runs the guest on a CPU that has just started, and is on the host's tables.
pub fn run(core: Core, guest: &State) -> ! {
    let machine = core.machine;
    let (controls, frames) = SHARED.call_once(|| (Controls::new(machine), PerCpu::new(machine)));
    // SAFETY: frames are all integers, and the CPU has just started.
    let frames = unsafe { frames.take(machine) };
    Vcpu::start(core, controls, frames, guest).run()
}
