//! The guest's accesses to trapped ports.

use falsework_vmm_guest::instruction::mask;

use super::{
    Machine,
    apic_trap::CMOS_INDEX_PORT,
    attachment::{CONFIGURATION_PORTS, selected},
};
use crate::{
    console::say,
    cpu::instructions::{port_read, port_write},
};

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
