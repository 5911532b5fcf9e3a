//! This CPU's local APIC, which is the guest's to program.

use falsework_vmm_guest::{
    ipi::{COMMAND, Ipi},
    msr::APIC_BASE,
    paging::ADDRESS,
};

use super::instructions::{read_msr, write_msr};

/// The interrupt command register of an x2APIC.
pub const COMMAND_MSR: u32 = msr(COMMAND);

const DESTINATION: u64 = 0x310;
const TIMER: u64 = 0x320;
const COMMAND_IS_PENDING: u32 = 1 << 12;
const BASE_IS_X2APIC: u64 = 1 << 10;
/// The vectors below this are exceptions.
const FIRST_INTERRUPT: u8 = 32;

const fn msr(register: u64) -> u32 {
    0x800 + register as u32 / 16
}

/// Where an xAPIC's registers are.
pub fn page() -> u64 {
    read_msr(APIC_BASE) & ADDRESS
}

/// The command that writing `command` to an xAPIC would send.
pub fn pending(command: u32) -> Ipi {
    Ipi::from_xapic(command, read(DESTINATION))
}

/// The vector of the guest's timer, if it has set one.
pub fn timer_vector() -> Option<u8> {
    Some(read(TIMER) as u8).filter(|&vector| vector >= FIRST_INTERRUPT)
}

/// Sends an interrupt. The guest may be halfway through sending one of its own.
pub fn send(ipi: Ipi) {
    if is_x2apic() {
        // SAFETY: no CPU takes interrupts while it runs the VMM.
        return unsafe {
            write_msr(
                COMMAND_MSR,
                u64::from(ipi.destination) << 32 | u64::from(ipi.command),
            )
        };
    }
    let await_delivery = || {
        while read(COMMAND) & COMMAND_IS_PENDING != 0 {
            core::hint::spin_loop();
        }
    };
    // SAFETY: as above, and these are registers of the APIC.
    let write =
        |register, value| unsafe { ((page() + register) as *mut u32).write_volatile(value) };
    let guests_destination = read(DESTINATION);
    await_delivery();
    write(DESTINATION, ipi.destination << 24);
    write(COMMAND, ipi.command);
    await_delivery();
    write(DESTINATION, guests_destination);
}

fn is_x2apic() -> bool {
    read_msr(APIC_BASE) & BASE_IS_X2APIC != 0
}

fn read(register: u64) -> u32 {
    match is_x2apic() {
        true => read_msr(msr(register)) as u32,
        // SAFETY: the APIC's page is mapped, and reading it changes nothing.
        false => unsafe { ((page() + register) as *const u32).read_volatile() },
    }
}
