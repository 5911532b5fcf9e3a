//! The guest's accesses to trapped ports.

use core::ops::Range;

use falsework_vmm_guest::instruction::mask;

use super::{Attachment, Machine, apic_trap::CMOS_INDEX_PORT};
use crate::{
    console::say,
    cpu::instructions::{port_read, port_write},
};

/// The window through which PCI configuration space is reached without ECAM.
const CONFIGURATION_PORTS: Range<u16> = 0xcfc..0xd00;
const CONFIGURATION_ADDRESS_PORT: u16 = 0xcf8;
const CONFIGURATION_ENABLED: u32 = 1 << 31;
/// The keyboard controller's data, whose reads tell that somebody is at the machine.
const INPUT_PORT: u16 = 0x60;

impl Machine {
    /// Where every access must exit.
    pub fn trapped_ports(&self) -> impl Iterator<Item = u16> {
        CONFIGURATION_PORTS
            .chain([INPUT_PORT])
            .chain(self.startup_port())
            .chain(self.sleep_gates.iter().map(|gate| gate.port))
            .chain(self.mediated_ports.iter().cloned().flatten())
    }

    pub fn read_port(&self, port: u16, bytes: usize) -> u32 {
        if port == INPUT_PORT {
            self.note_input();
        }
        if self.is_mediated(port, bytes) {
            self.access_controller(|engine| engine.mediator.read_port(port, bytes))
        } else if let Some(offset) = selected(&self.layout.card, port) {
            match self.layout.card.leads_siblings() {
                true => (self.layout.card.placeholder(offset) & mask(bytes)) as u32,
                false => mask(bytes) as u32,
            }
        } else {
            // SAFETY: the port is not the VMM's, and the guest asked for this access.
            unsafe { port_read(port, bytes) }
        }
    }

    pub fn write_port(&self, port: u16, bytes: usize, value: u32) {
        // SAFETY: as above.
        let write = || unsafe { port_write(port, bytes, value) };
        let controller = &self.layout.controller;
        if port == CMOS_INDEX_PORT {
            self.select_in_cmos(value);
        }
        if self.is_mediated(port, bytes) {
            self.access_controller(|engine| engine.mediator.write_port(port, bytes, value));
        } else if selected(controller, port).is_some_and(|at| controller.is_decoding_register(at)) {
            self.reconfigure_controller(write);
        } else if (self.sleep_gates.iter()).any(|gate| gate.refuses(port, bytes, value)) {
            say!("the OS may not suspend to RAM");
        } else if selected(&self.layout.card, port).is_none() {
            write();
        }
    }

    fn is_mediated(&self, port: u16, bytes: usize) -> bool {
        let last = port.saturating_add(bytes as u16 - 1);
        (self.mediated_ports.iter()).any(|ports| ports.start <= last && port < ports.end)
    }
}

/// The offset in a function's configuration space that `port` now stands for, if it does.
fn selected(function: &Attachment, port: u16) -> Option<u64> {
    if !CONFIGURATION_PORTS.contains(&port) {
        return None;
    }
    // SAFETY: reading the address register changes nothing.
    let selection = unsafe { port_read(CONFIGURATION_ADDRESS_PORT, 4) };
    let is_selected = selection & CONFIGURATION_ENABLED != 0
        && function.legacy_id == Some((selection >> 8) as u16);
    // AMD keeps the offset's high bits in bits 24 to 27, and others ignore those.
    is_selected.then_some((selection & 0xfc | u32::from(port % 4)).into())
}

/// Runs `access` on the port that stands for a word of a function's configuration space.
/// No other CPU may be using these ports.
pub(super) fn with_selected<T>(
    function: &Attachment,
    offset: u64,
    access: impl FnOnce(u16) -> T,
) -> T {
    let id = function.legacy_id.expect("ports or memory reach it");
    let selection = CONFIGURATION_ENABLED | u32::from(id) << 8 | offset as u32;
    // SAFETY: selecting changes nothing, and the guest's selection is put back.
    unsafe {
        let guests = port_read(CONFIGURATION_ADDRESS_PORT, 4);
        port_write(CONFIGURATION_ADDRESS_PORT, 4, selection);
        let result = access(CONFIGURATION_PORTS.start);
        port_write(CONFIGURATION_ADDRESS_PORT, 4, guests);
        result
    }
}
