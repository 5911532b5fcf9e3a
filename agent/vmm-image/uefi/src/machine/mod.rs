//! The machine that the guest sees, and the work that goes on beneath it.
//!
//! Nothing here knows which maker's virtualization is in use. The exit handlers call in with what
//! the guest did: it touched a trapped address ([`bus`]) or port ([`ports`]), it was interrupted or fell idle
//! ([`turns`]), or it started a CPU ([`cpus`]).

mod apic_trap;
mod attachment;
mod bus;
pub mod cpus;
mod engine;
pub mod fence;
pub mod last_words;
mod layout;
mod moves;
mod ports;
mod registers;
mod turns;

use alloc::vec::Vec;
use core::ops::Range;

use falsework_vmm_preboot::sleep::Gate;
use spin::Once;

use self::{apic_trap::ApicTrap, cpus::Cpus, moves::Moves, turns::Turns};
pub use self::{
    attachment::Attachment, engine::Engine, layout::Layout, registers::Registers, turns::Idle,
};
use crate::cpu::{apic, host::Host};

static MACHINE: Once<Machine> = Once::new();

pub struct Machine {
    pub layout: &'static Layout,
    pub host: Host,
    pub cpus: Cpus,
    sleep_gates: Vec<Gate>,
    /// How much of the disk controller's registers the mediator must see.
    mediated_bytes: u64,
    mediated_ports: Vec<Range<u16>>,
    apic_page: u64,
    apic_trap: ApicTrap,
    holds_key: bool,
    moves: Moves,
    turns: Turns,
}

/// Puts the machine together, once.
pub fn assemble(
    layout: &'static Layout,
    apic_ids: &[u32],
    sleep_gates: Vec<Gate>,
    engine: Engine,
    holds_key: bool,
) {
    MACHINE.call_once(|| Machine {
        layout,
        host: Host::new(),
        cpus: Cpus::new(apic_ids),
        sleep_gates,
        mediated_bytes: engine.mediated_bytes(),
        mediated_ports: engine.mediator.trapped_ports(),
        apic_page: apic::page(),
        apic_trap: ApicTrap::default(),
        holds_key,
        moves: Moves::default(),
        turns: Turns::new(engine),
    });
}

pub fn get() -> &'static Machine {
    MACHINE
        .get()
        .expect("the machine is assembled before the guest starts")
}
