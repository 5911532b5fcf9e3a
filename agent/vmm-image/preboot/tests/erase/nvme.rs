//! A drive with the Sanitize and Format NVM commands of NVM Express 2.0.

use std::time::Duration;

use falsework_orders::EraseMethod;
use falsework_vmm_disk::DiskError;
use falsework_vmm_preboot::{
    erase::erase_nvme,
    nvme::{NvmeAdmin, NvmeIdentity},
};

use crate::medium::{Drive, FALLBACKS, Log, Medium, Sanitizing, erase};

// The bits of SANICAP.
const CRYPTO_ERASE: u8 = 1;
const BLOCK_ERASE: u8 = 2;
const OVERWRITE: u8 = 4;

struct Nvme {
    medium: Medium,
    sanitizes: u8,
    formats: bool,
}

impl Nvme {
    fn new(sanitizes: u8, formats: bool) -> Self {
        Self {
            medium: Medium::new(300, 4096),
            sanitizes,
            formats,
        }
    }
}

impl NvmeAdmin for Nvme {
    fn run(
        &mut self,
        opcode: u8,
        on_namespace: bool,
        dword10: u32,
        reply: &mut [u8],
        _: Duration,
    ) -> Result<(), DiskError> {
        match (opcode, on_namespace, dword10) {
            (0x06, false, 1) => {
                reply[4..10].copy_from_slice(b"S4EV  ");
                reply[24..34].copy_from_slice(b"Model\n 970");
                [reply[256], reply[328]] = [u8::from(self.formats) << 1, self.sanitizes];
            }
            // Format 0x13, with its metadata in line and protection of type 2 at the start of that.
            (0x06, true, 0) => {
                [reply[26], reply[29], reply[121], reply[127]] = [0x33, 0x0a, 0x25, 1]
            }
            (0x80, true, format) if self.formats => {
                assert_eq!(format, 0x1353, "the namespace changed its format");
                self.medium.check_ready()?;
                self.medium.wipe(self.medium.secure_erase)?;
            }
            (0x02, false, 0x7f_0081) => {
                reply[2] = match self.medium.sanitize_status() {
                    Sanitizing::Never => 0,
                    Sanitizing::Succeeded => 1,
                    Sanitizing::Running(_) => 2,
                    Sanitizing::Failed => 3,
                };
            }
            (0x84, false, 1) => self.medium.sanitizing = Sanitizing::Never,
            (0x84, false, 0x0a) if self.sanitizes & BLOCK_ERASE != 0 => {
                self.medium.start_sanitize()?
            }
            (0x84, false, 0x1b) if self.sanitizes & OVERWRITE != 0 => {
                self.medium.start_sanitize()?
            }
            (0x84, false, 0x0c) if self.sanitizes & CRYPTO_ERASE != 0 => {
                self.medium.start_sanitize()?
            }
            command => panic!("the drive does not have {command:x?}"),
        }
        Ok(())
    }
}

impl Drive for Nvme {
    fn medium(&mut self) -> &mut Medium {
        &mut self.medium
    }

    fn erase_itself(&mut self, pause: &mut dyn FnMut(Duration)) -> Option<EraseMethod> {
        let identity = NvmeIdentity::read(self).ok()?;
        erase_nvme(self, &identity, pause)
    }
}

#[test]
fn an_identity_gives_names() {
    let identity = NvmeIdentity::read(&mut Nvme::new(0, false)).unwrap();
    assert_eq!(
        (identity.serial(), identity.model()),
        ("S4EV".into(), "Model 970".into())
    );
    assert_eq!(identity.wwn().unwrap(), "0x0025000000000001");
}

#[test]
fn the_best_way_that_the_drive_has_is_taken() {
    for (mut drive, method) in [
        (Nvme::new(CRYPTO_ERASE, true), EraseMethod::Sanitize),
        (Nvme::new(BLOCK_ERASE, true), EraseMethod::Sanitize),
        (Nvme::new(OVERWRITE, false), EraseMethod::Sanitize),
        (Nvme::new(0, true), EraseMethod::SecureErase),
        (Nvme::new(0, false), EraseMethod::Overwrite),
    ] {
        assert_eq!(erase(&mut drive, &mut Log::default()), Ok(method));
    }
}

#[test]
fn a_way_that_fails_gives_way_to_the_next() {
    for (sanitize, secure_erase, method) in FALLBACKS {
        let mut drive = Nvme::new(BLOCK_ERASE, true);
        (drive.medium.sanitize, drive.medium.secure_erase) = (sanitize, secure_erase);
        drive.medium.sanitizing = Sanitizing::Succeeded;
        assert_eq!(erase(&mut drive, &mut Log::default()), Ok(method));
    }
}

#[test]
fn a_sanitize_that_a_power_cut_left_running_is_waited_for() {
    let mut drive = Nvme::new(OVERWRITE, true);
    drive.medium.sanitizing = Sanitizing::Running(100);
    assert!(erase(&mut drive, &mut Log::default()).is_ok());
}
