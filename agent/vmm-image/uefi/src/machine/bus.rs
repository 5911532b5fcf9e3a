//! The guest's accesses to trapped addresses.

use core::ops::Range;

use falsework_vmm_guest::{
    instruction::mask,
    ipi::{self, Touch},
    paging::PAGE_BYTES,
};

use super::{Machine, cpus::Cpu};
use crate::cpu::{
    apic,
    instructions::{read_device, write_device},
};

/// What lies at an address.
enum Target {
    /// A register of the disk controller's, at this offset.
    Mediated(usize),
    /// A configuration register that can move or silence the disk controller.
    ControllerDecoding,
    InterruptCommand,
    /// This offset of what stands in for the network card, so that the OS looks for its siblings.
    Placeholder(u64),
    /// Reads as ones and ignores writes, as an empty slot does.
    Nothing,
    /// A neighbour of something trapped.
    Untouched,
}

impl Machine {
    /// Where every access must exit.
    pub fn trapped(&self) -> impl Iterator<Item = Range<u64>> {
        let pages = [self.layout.controller, self.layout.card]
            .into_iter()
            .filter_map(|function| function.configuration)
            .map(|page| page..page + PAGE_BYTES);
        pages.chain(Some(self.mediated()).filter(|range| !range.is_empty()))
    }

    /// The page where writes must exit, if the guest has CPUs to start.
    pub fn write_trapped(&self) -> Option<u64> {
        (self.cpus.all().len() > 1).then_some(self.apic_page)
    }

    pub fn read(&self, address: u64, bytes: usize) -> u64 {
        match self.target(address, bytes) {
            Target::Mediated(offset) => self.access_controller(|engine| {
                let words = words(offset, bytes).rev();
                let read = |value: u128, register| {
                    value << 32 | u128::from(engine.mediator.read(register))
                };
                (words.fold(0, read) >> (offset % 4 * 8)) as u64 & mask(bytes)
            }),
            Target::Placeholder(offset) => self.layout.card.placeholder(offset) & mask(bytes),
            Target::Nothing => mask(bytes),
            // SAFETY: the address is the guest's, which asked for this access.
            _ => unsafe { read_device(address, bytes) },
        }
    }

    pub fn write(&self, cpu: &Cpu, address: u64, bytes: usize, value: u64) {
        // SAFETY: as above.
        let write = |value| unsafe { write_device(address, bytes, value) };
        match self.target(address, bytes) {
            Target::Mediated(offset) => self.access_controller(|engine| {
                let shift = offset % 4 * 8;
                let (value, mask) = (u128::from(value) << shift, u128::from(mask(bytes)) << shift);
                for (register, at) in words(offset, bytes).zip([0, 32, 64]) {
                    engine
                        .mediator
                        .write(register, (value >> at) as u32, (mask >> at) as u32);
                }
            }),
            Target::ControllerDecoding => self.reconfigure_controller(|| write(value)),
            Target::InterruptCommand => {
                self.send_ipi(cpu, apic::pending(value as u32), |command| {
                    write(command.into())
                });
            }
            Target::Placeholder(_) | Target::Nothing => {}
            Target::Untouched => write(value),
        }
    }

    pub(super) fn mediated(&self) -> Range<u64> {
        let start = self.layout.controller_registers();
        start..start + self.mediated_bytes
    }

    fn target(&self, address: u64, bytes: usize) -> Target {
        let (controller, card) = (&self.layout.controller, &self.layout.card);
        let (page, offset) = (address & !(PAGE_BYTES - 1), address % PAGE_BYTES);
        let mediated = self.mediated();
        if mediated.contains(&address) {
            Target::Mediated((address - mediated.start) as usize)
        } else if Some(page) == controller.configuration && controller.is_decoding_register(offset)
        {
            Target::ControllerDecoding
        } else if page == self.apic_page
            && let Some(touch) = ipi::touch(offset, bytes)
        {
            match touch {
                Touch::Whole => Target::InterruptCommand,
                Touch::Askew => Target::Nothing,
            }
        } else if Some(page) == card.configuration && card.leads_siblings() {
            Target::Placeholder(offset)
        } else if Some(page) == card.configuration || !self.layout.is_guest_memory(address, bytes) {
            Target::Nothing
        } else {
            Target::Untouched
        }
    }
}

/// The aligned 32-bit registers that an access touches.
fn words(offset: usize, bytes: usize) -> impl DoubleEndedIterator<Item = usize> {
    (offset / 4..(offset + bytes).div_ceil(4)).map(|word| word * 4)
}
