//! Firmware's boot entries.

use alloc::{format, vec::Vec};

use falsework_vmm_preboot::boot_options::{
    encode_order, names_a_partition, parse_order, put_first,
};
use uefi::{
    CStr16, CString16, cstr16,
    runtime::{self, VariableVendor},
};

use super::LASTING;

const ORDER: &CStr16 = cstr16!("BootOrder");
const GLOBAL: &VariableVendor = &VariableVendor::GLOBAL_VARIABLE;

/// Puts the entry that started the VMM first, in case the guest has displaced it.
pub fn keep_this_entry_first() -> uefi::Result {
    let order = numbers(ORDER);
    match numbers(cstr16!("BootCurrent"))[..] {
        // An entry that a BMC made up for one boot is not in the order, and must stay out of it.
        [current] if order.contains(&current) => set_order(&order, &put_first(&order, current)),
        _ => Ok(()),
    }
}

/// Removes the entries that an OS made, whether or not they are in the order.
pub fn remove_stale_entries() -> uefi::Result {
    let number_of = |name: &CStr16| {
        let name = format!("{name}");
        let digits = name
            .strip_prefix("Boot")
            .filter(|digits| digits.len() == 4)?;
        u16::from_str_radix(digits, 16).ok()
    };
    let is_stale = |name: &CStr16| {
        runtime::get_variable_boxed(name, GLOBAL).is_ok_and(|(entry, _)| names_a_partition(&entry))
    };
    let stale: Vec<(u16, CString16)> = runtime::variable_keys()
        .flatten()
        .filter(|key| key.vendor == *GLOBAL)
        .filter_map(|key| Some((number_of(&key.name)?, key.name)))
        .filter(|(_, name)| is_stale(name))
        .collect();

    let order = numbers(ORDER);
    let mut kept = order.clone();
    kept.retain(|entry| stale.iter().all(|(number, _)| number != entry));
    set_order(&order, &kept)?;
    stale
        .iter()
        .try_for_each(|(_, name)| runtime::delete_variable(name, GLOBAL))
}

fn numbers(name: &CStr16) -> Vec<u16> {
    runtime::get_variable_boxed(name, GLOBAL).map_or(Vec::new(), |(value, _)| parse_order(&value))
}

/// Flash wears, so an order that stands is not written again.
fn set_order(old: &[u16], new: &[u16]) -> uefi::Result {
    if old == new {
        return Ok(());
    }
    runtime::set_variable(ORDER, GLOBAL, LASTING, &encode_order(new))
}
