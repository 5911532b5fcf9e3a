//! What an NVMe drive says about itself (NVM Express 2.0, 5.17).

use alloc::{format, string::String, vec, vec::Vec};
use core::time::Duration;

use falsework_vmm_devices::printable;
use falsework_vmm_disk::DiskError;

pub(crate) const COMMAND_LIMIT: Duration = Duration::from_secs(30);
const IDENTIFY: u8 = 0x06;
const SANITIZE_ONE_PASS: u32 = 1 << 4;

/// A way to send admin commands to a drive.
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
    pub(crate) fn sanitize_action(&self) -> Option<u32> {
        let actions = [(1, 2), (0, 4), (2, 3 | SANITIZE_ONE_PASS)];
        actions
            .into_iter()
            .find_map(|(bit, action)| (self.controller[328] >> bit & 1 != 0).then_some(action))
    }

    /// The namespace's present format, from FLBAS and DPS, as Format NVM takes it. `None` if OACS
    /// lacks that command.
    pub(crate) fn format(&self) -> Option<u32> {
        let (size, protection) = (u32::from(self.namespace[26]), u32::from(self.namespace[29]));
        (self.controller[256] & 2 != 0)
            .then_some(size & 0x1f | (size >> 5 & 3) << 12 | (protection & 0xf) << 5)
    }
}
