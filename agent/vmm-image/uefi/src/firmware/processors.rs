//! The CPUs that firmware has started.

use alloc::{vec, vec::Vec};

use uefi::proto::pi::mp::MpServices;

use super::service;
use crate::cpu::features;

/// How many there are. This allocates nothing.
pub fn count() -> usize {
    let counted = service::<MpServices>().and_then(|cpus| cpus.get_number_of_processors().ok());
    counted.map_or(1, |count| count.enabled)
}

/// Their APIC ids. `None` if firmware does not tell, when there may be any number of them.
pub fn apic_ids() -> Option<Vec<u32>> {
    let cpus = service::<MpServices>()?;
    let mut ids = vec![features::apic_id()];
    for number in 0..cpus.get_number_of_processors().ok()?.total {
        let cpu = cpus.get_processor_info(number).ok()?;
        if cpu.is_enabled() && !cpu.is_bsp() {
            ids.push(cpu.processor_id as u32);
        }
    }
    Some(ids)
}
