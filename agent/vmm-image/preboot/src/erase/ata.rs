//! SANITIZE (ACS-4, 7.32) and SECURITY ERASE UNIT (7.35).

use core::time::Duration;

use falsework_orders::EraseMethod;
use falsework_vmm_devices::ata::{Command, Identity, Sanitize, Security, opcode};
use falsework_vmm_disk::DiskError;

use super::{ERASE_LIMIT, await_drive};

const COMMAND_LIMIT: Duration = Duration::from_secs(30);
/// An erase needs a password, and clears it. This one is fixed and published, so that a drive left
/// locked by a power cut can be opened again.
const PASSWORD: &[u8] = b"falsework";

/// In the count of a sanitize command: a failure may be cleared without another sanitize.
const SANITIZE_MAY_FAIL: u16 = 1 << 4;
const SANITIZE_SUCCEEDED: u16 = 1 << 15;
const SANITIZE_IN_PROGRESS: u16 = 1 << 14;
const SANITIZE_CLEAR_FAILURE: u16 = 1;
const ERASE_ENHANCED: u8 = 1 << 1;

/// A way to send any command to a drive.
pub trait AtaPort {
    /// Runs a command that sends `sector` or nothing, and returns the count field of its result.
    fn run(
        &mut self,
        command: Command,
        sector: Option<&[u8; 512]>,
        limit: Duration,
    ) -> Result<u16, DiskError>;
}

/// Has an ATA drive erase itself. `None` if it cannot, or failed to.
pub fn erase_ata(
    port: &mut impl AtaPort,
    drive: &Identity,
    pause: &mut dyn FnMut(Duration),
) -> Option<EraseMethod> {
    let security = drive.security().filter(|security| !security.frozen);
    if security.is_some_and(|security| security.enabled) {
        // If the password is someone else's, the overwrite will fail and say so.
        remove_password(port).ok()?;
    }
    if drive
        .sanitize()
        .is_some_and(|kind| sanitize(port, kind, pause).is_ok())
    {
        return Some(EraseMethod::Sanitize);
    }
    secure_erase(port, security?)
        .ok()
        .map(|()| EraseMethod::SecureErase)
}

fn sanitize(
    port: &mut impl AtaPort,
    kind: Sanitize,
    pause: &mut dyn FnMut(Duration),
) -> Result<(), DiskError> {
    let mut run = |feature, lba, count| {
        let command = Command {
            opcode: opcode::SANITIZE_DEVICE,
            feature,
            lba,
            count,
            ..Command::default()
        };
        port.run(command, None, COMMAND_LIMIT)
    };
    let (feature, key, passes) = match kind {
        Sanitize::CryptoScramble => (0x11, u64::from(u32::from_be_bytes(*b"Cryp")), 0),
        Sanitize::BlockErase => (0x12, u64::from(u32::from_be_bytes(*b"BkEr")), 0),
        // The pattern, in the low half of the address, is zero.
        Sanitize::Overwrite => (0x14, u64::from(u16::from_be_bytes(*b"OW")) << 32, 1),
    };
    // A sanitize outlasts a power cut, and until it ends the drive takes no other command.
    if run(feature, key, SANITIZE_MAY_FAIL | passes).is_err()
        && run(0, 0, 0)? & SANITIZE_IN_PROGRESS == 0
    {
        return Err(DiskError);
    }
    let outcome = await_drive(pause, || match run(0, 0, 0)? {
        status if status & SANITIZE_IN_PROGRESS != 0 => Ok(false),
        status if status & SANITIZE_SUCCEEDED != 0 => Ok(true),
        _ => Err(DiskError),
    });
    if outcome.is_err() {
        run(0, 0, SANITIZE_CLEAR_FAILURE)?;
    }
    outcome
}

fn secure_erase(port: &mut impl AtaPort, security: Security) -> Result<(), DiskError> {
    with_password(port, opcode::SECURITY_SET_PASSWORD, 0, COMMAND_LIMIT)?;
    let flags = if security.enhanced_erase {
        ERASE_ENHANCED
    } else {
        0
    };
    let limit = security
        .erase_time
        .map_or(ERASE_LIMIT, |estimate| 2 * estimate);
    let outcome = port
        .run(
            Command {
                opcode: opcode::SECURITY_ERASE_PREPARE,
                ..Command::default()
            },
            None,
            COMMAND_LIMIT,
        )
        .and_then(|_| with_password(port, opcode::SECURITY_ERASE_UNIT, flags, limit));
    if outcome.is_err() {
        remove_password(port)?;
    }
    outcome
}

fn remove_password(port: &mut impl AtaPort) -> Result<(), DiskError> {
    with_password(port, opcode::SECURITY_UNLOCK, 0, COMMAND_LIMIT)?;
    with_password(port, opcode::SECURITY_DISABLE_PASSWORD, 0, COMMAND_LIMIT)
}

fn with_password(
    port: &mut impl AtaPort,
    opcode: u8,
    flags: u8,
    limit: Duration,
) -> Result<(), DiskError> {
    let mut sector = [0; 512];
    sector[0] = flags;
    sector[2..2 + PASSWORD.len()].copy_from_slice(PASSWORD);
    port.run(
        Command {
            opcode,
            count: 1,
            ..Command::default()
        },
        Some(&sector),
        limit,
    )
    .map(drop)
}
