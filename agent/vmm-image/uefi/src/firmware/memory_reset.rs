//! Has firmware clear memory after a reset (TCG Platform Reset Attack Mitigation, 1.10), so that
//! the next OS does not find a key in it.

use uefi::{
    cstr16, guid,
    runtime::{self, VariableVendor},
};

use super::LASTING;

const CONTROL: VariableVendor = VariableVendor(guid!("e20939be-32d4-41be-a150-897f85d49829"));
const LOCK: VariableVendor = VariableVendor(guid!("bb983ccf-151d-40e1-a07b-4a17be168292"));
/// Clear it, even if the OS seems to have shut down in order: no OS knows of the VMM's memory.
const ALWAYS_CLEAR: u8 = 0x11;
const LOCKED_UNTIL_RESET: u8 = 1;

/// Firmware that honours the request makes its lock's variable at each boot.
pub fn is_offered() -> bool {
    runtime::variable_exists(cstr16!("MemoryOverwriteRequestControlLock"), &LOCK).unwrap_or(false)
}

/// Makes the request, and keeps the guest from withdrawing it. Firmware may ignore both.
pub fn request() {
    let set = |name, vendor, value| _ = runtime::set_variable(name, vendor, LASTING, &[value]);
    set(
        cstr16!("MemoryOverwriteRequestControl"),
        &CONTROL,
        ALWAYS_CLEAR,
    );
    if is_offered() {
        set(
            cstr16!("MemoryOverwriteRequestControlLock"),
            &LOCK,
            LOCKED_UNTIL_RESET,
        );
    }
}
