//! Sanitize and Format NVM (NVM Express 2.0, 5.24 and 5.14).

use alloc::{format, string::String, vec, vec::Vec};
use core::time::Duration;

use falsework_orders::EraseMethod;
use falsework_vmm_devices::ata::printable;
use falsework_vmm_disk::DiskError;

use super::{ERASE_LIMIT, await_drive};

const COMMAND_LIMIT: Duration = Duration::from_secs(30);
const GET_LOG_PAGE: u8 = 0x02;
const IDENTIFY: u8 = 0x06;
const FORMAT: u8 = 0x80;
const SANITIZE: u8 = 0x84;

const SANITIZE_LOG: u32 = 0x81;
const SANITIZE_LOG_BYTES: usize = 512;
const SANITIZE_EXIT_FAILURE: u32 = 1;
/// A failure may be cleared without another sanitize.
const SANITIZE_MAY_FAIL: u32 = 1 << 3;
const SANITIZE_ONE_PASS: u32 = 1 << 4;
const FORMAT_ERASE_USER_DATA: u32 = 1 << 9;

/// What an admin command addresses.
pub trait NvmeAdmin {
    /// Runs an admin command on the disk's namespace, or on its controller, and fills `reply`.
    fn run(
        &mut self,
        opcode: u8,
        on_namespace: bool,
        dword10: u32,
        reply: &mut [u8],
        limit: Duration,
    ) -> Result<(), DiskError>;
}

/// What a controller and one of its namespaces say about themselves.
pub struct NvmeIdentity {
    controller: Vec<u8>,
    namespace: Vec<u8>,
    /// NSFEAT, of what a namespace says whatever its command set. Version 2.0 brought it.
    features: u8,
}

impl NvmeIdentity {
    /// Asks the drive.
    pub fn read(admin: &mut impl NvmeAdmin) -> Result<Self, DiskError> {
        let (mut controller, mut namespace) = (vec![0; 4096], vec![0; 4096]);
        admin.run(IDENTIFY, false, 1, &mut controller, COMMAND_LIMIT)?;
        admin.run(IDENTIFY, true, 0, &mut namespace, COMMAND_LIMIT)?;
        let mut common = vec![0; 4096];
        let is_recent = controller[82] >= 2;
        if is_recent
            && admin
                .run(IDENTIFY, true, 8, &mut common, COMMAND_LIMIT)
                .is_err()
        {
            common.fill(0);
        }
        Ok(Self {
            controller,
            namespace,
            features: common[0],
        })
    }

    /// The controller's serial number.
    pub fn serial(&self) -> String {
        printable(self.controller[4..24].iter().copied())
    }

    /// The controller's model.
    pub fn model(&self) -> String {
        printable(self.controller[24..64].iter().copied())
    }

    /// The namespace's EUI-64, if it has one.
    pub fn wwn(&self) -> Option<String> {
        let name = self.namespace[120..128]
            .iter()
            .fold(0, |name, &byte| name << 8 | u64::from(byte));
        (name != 0).then(|| format!("{name:#018x}"))
    }

    /// The most that one command may move, by MDTS, with pages of 4 KiB.
    pub fn max_transfer_bytes(&self) -> usize {
        match self.controller[77] {
            pages @ 1..20 => 4096 << pages,
            _ => usize::MAX,
        }
    }

    /// Whether the controller has a volatile write cache, and the namespace does not disown it.
    pub fn has_write_cache(&self) -> bool {
        self.controller[525] & 1 != 0 && self.features & 1 << 5 == 0
    }

    /// Whether the namespace's present format keeps metadata with each sector.
    pub fn has_metadata(&self) -> bool {
        let size = usize::from(self.namespace[26]);
        let format = size & 0xf | (size >> 5 & 3) << 4;
        self.namespace[128 + 4 * format..][..2] != [0, 0]
    }

    /// The quickest sanitize action in SANICAP: block erase, crypto erase, overwrite.
    fn sanitize_action(&self) -> Option<u32> {
        let actions = [(1, 2), (0, 4), (2, 3 | SANITIZE_ONE_PASS)];
        actions
            .into_iter()
            .find_map(|(bit, action)| (self.controller[328] >> bit & 1 != 0).then_some(action))
    }

    /// The namespace's present format, from FLBAS and DPS, as Format NVM takes it. `None` if OACS
    /// lacks that command.
    fn format(&self) -> Option<u32> {
        let (size, protection) = (u32::from(self.namespace[26]), u32::from(self.namespace[29]));
        (self.controller[256] & 2 != 0)
            .then_some(size & 0x1f | (size >> 5 & 3) << 12 | (protection & 0xf) << 5)
    }
}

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
