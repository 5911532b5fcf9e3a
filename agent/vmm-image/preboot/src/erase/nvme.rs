//! Sanitize and Format NVM (NVM Express 2.0, 5.24 and 5.14).

use core::time::Duration;

use falsework_orders::EraseMethod;
use falsework_vmm_disk::DiskError;

use super::{ERASE_LIMIT, await_drive};
use crate::nvme::{COMMAND_LIMIT, NvmeAdmin, NvmeIdentity};

const GET_LOG_PAGE: u8 = 0x02;
const FORMAT: u8 = 0x80;
const SANITIZE: u8 = 0x84;

const SANITIZE_LOG: u32 = 0x81;
const SANITIZE_LOG_BYTES: usize = 512;
const SANITIZE_EXIT_FAILURE: u32 = 1;
/// A failure may be cleared without another sanitize.
const SANITIZE_MAY_FAIL: u32 = 1 << 3;
const FORMAT_ERASE_USER_DATA: u32 = 1 << 9;

/// Has an NVMe drive erase itself. `None` if it cannot, or failed to.
pub fn erase_nvme(
    admin: &mut impl NvmeAdmin,
    drive: &NvmeIdentity,
    pause: &mut dyn FnMut(Duration),
) -> Option<EraseMethod> {
    if drive
        .sanitize_action()
        .is_some_and(|action| sanitize(admin, action, pause).is_ok())
    {
        return Some(EraseMethod::Sanitize);
    }
    admin
        .run(
            FORMAT,
            true,
            drive.format()? | FORMAT_ERASE_USER_DATA,
            &mut [],
            ERASE_LIMIT,
        )
        .ok()?;
    Some(EraseMethod::SecureErase)
}

fn sanitize(
    admin: &mut impl NvmeAdmin,
    action: u32,
    pause: &mut dyn FnMut(Duration),
) -> Result<(), DiskError> {
    let started = admin.run(
        SANITIZE,
        false,
        action | SANITIZE_MAY_FAIL,
        &mut [],
        COMMAND_LIMIT,
    );
    // A sanitize outlasts a power cut, and until it ends the drive takes no other command.
    if started.is_err() && is_sanitized(admin) != Ok(false) {
        return Err(DiskError);
    }
    let outcome = await_drive(pause, || is_sanitized(admin));
    if outcome.is_err() {
        admin.run(
            SANITIZE,
            false,
            SANITIZE_EXIT_FAILURE,
            &mut [],
            COMMAND_LIMIT,
        )?;
    }
    outcome
}

/// False while a sanitize is in progress, and an error if the last one failed or there was none.
fn is_sanitized(admin: &mut impl NvmeAdmin) -> Result<bool, DiskError> {
    let mut log = [0; SANITIZE_LOG_BYTES];
    let page = ((SANITIZE_LOG_BYTES / 4 - 1) as u32) << 16 | SANITIZE_LOG;
    admin.run(GET_LOG_PAGE, false, page, &mut log, COMMAND_LIMIT)?;
    match log[2] & 7 {
        1 | 4 => Ok(true),
        2 => Ok(false),
        _ => Err(DiskError),
    }
}
