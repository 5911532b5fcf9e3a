//! A drive with the security and sanitize feature sets of ACS-4.

use std::time::Duration;

use falsework_orders::EraseMethod;
use falsework_vmm_devices::ata::{Command, Identity};
use falsework_vmm_disk::DiskError;
use falsework_vmm_preboot::erase::{AtaPort, EraseError, erase_ata};

use crate::medium::{Drive, FALLBACKS, Log, Medium, Outcome, Sanitizing, erase};

// The bits of word 59.
const CRYPTO_SCRAMBLE: u16 = 1 << 13;
const OVERWRITE: u16 = 1 << 14;
const BLOCK_ERASE: u16 = 1 << 15;

struct Ata {
    medium: Medium,
    sanitizes: u16,
    password: Option<[u8; 32]>,
    is_frozen: bool,
    is_prepared: bool,
    /// The power goes in the midst of the next secure erase.
    loses_power: bool,
}

impl Ata {
    fn new(sanitizes: u16) -> Self {
        Self {
            medium: Medium::new(1000, 512),
            sanitizes,
            password: None,
            is_frozen: false,
            is_prepared: false,
            loses_power: false,
        }
    }

    fn identity(&self) -> Identity {
        let security = [
            true,
            self.password.is_some(),
            self.medium.is_locked,
            self.is_frozen,
        ];
        let mut sector = [0; 512];
        sector[118..120].copy_from_slice(&(self.sanitizes | 1 << 12).to_le_bytes());
        sector[180] = 30;
        sector[256] = (0..4).map(|bit| u8::from(security[bit]) << bit).sum::<u8>() | 1 << 5;
        Identity::new(&sector)
    }

    fn sanitize(&mut self, command: Command) -> Result<u16, DiskError> {
        let kind = match (command.feature, command.lba, command.count) {
            (0, _, 1) if self.medium.sanitizing == Sanitizing::Failed => {
                self.medium.sanitizing = Sanitizing::Never;
                return Ok(0);
            }
            (0, ..) => {
                return match self.medium.sanitize_status() {
                    Sanitizing::Never => Ok(0),
                    Sanitizing::Running(_) => Ok(0x4000),
                    Sanitizing::Succeeded => Ok(0x8000),
                    Sanitizing::Failed => Err(DiskError),
                };
            }
            (0x11, 0x4372_7970, 0x10) => CRYPTO_SCRAMBLE,
            (0x12, 0x426b_4572, 0x10) => BLOCK_ERASE,
            (0x14, 0x4f57_0000_0000, 0x11) => OVERWRITE,
            _ => panic!("{command:x?} is malformed"),
        };
        assert_ne!(self.sanitizes & kind, 0);
        self.medium.start_sanitize().map(|()| 0)
    }
}

impl AtaPort for Ata {
    fn run(
        &mut self,
        command: Command,
        sector: Option<&[u8; 512]>,
        limit: Duration,
    ) -> Result<u16, DiskError> {
        let was_prepared = std::mem::take(&mut self.is_prepared);
        if command.opcode == 0xb4 {
            return self.sanitize(command);
        }
        self.medium.check_ready()?;
        assert!(!self.is_frozen, "a frozen drive takes no security command");
        let offered = sector.map(|sector| sector[2..34].try_into().unwrap());
        let (is_right, is_locked) = (offered == self.password, self.medium.is_locked);
        match command.opcode {
            0xf1 if !is_locked => self.password = offered,
            0xf2 if is_right && !self.loses_power => self.medium.is_locked = false,
            0xf3 => self.is_prepared = true,
            0xf4 if is_right && was_prepared => {
                assert!(sector.unwrap()[0] == 2 && limit >= Duration::from_secs(3600));
                if self.loses_power {
                    self.medium.is_locked = true;
                    return Err(DiskError);
                }
                self.medium.wipe(self.medium.secure_erase)?;
                self.password = None;
            }
            0xf6 if is_right && !is_locked => self.password = None,
            _ => return Err(DiskError),
        }
        Ok(0)
    }
}

impl Drive for Ata {
    fn medium(&mut self) -> &mut Medium {
        &mut self.medium
    }

    fn erase_itself(&mut self, pause: &mut dyn FnMut(Duration)) -> Option<EraseMethod> {
        erase_ata(self, &self.identity(), pause)
    }
}

#[test]
fn each_kind_of_sanitize_is_waited_for() {
    for kind in [CRYPTO_SCRAMBLE, OVERWRITE, BLOCK_ERASE] {
        let mut log = Log::default();
        assert_eq!(
            erase(&mut Ata::new(kind), &mut log),
            Ok(EraseMethod::Sanitize)
        );
        assert_eq!(log.paused, Duration::from_secs(3));
    }
}

#[test]
fn a_way_that_fails_gives_way_to_the_next_and_leaves_no_password() {
    for (sanitize, secure_erase, method) in FALLBACKS {
        let mut drive = Ata::new(BLOCK_ERASE);
        (drive.medium.sanitize, drive.medium.secure_erase) = (sanitize, secure_erase);
        assert_eq!(erase(&mut drive, &mut Log::default()), Ok(method));
        assert_eq!(drive.password, None);
    }
}

#[test]
fn an_earlier_sanitize_does_not_count_for_one_that_is_refused() {
    let mut drive = Ata::new(BLOCK_ERASE);
    (drive.medium.sanitizing, drive.medium.sanitize) = (Sanitizing::Succeeded, Outcome::Refused);
    assert_eq!(
        erase(&mut drive, &mut Log::default()),
        Ok(EraseMethod::SecureErase)
    );
}

#[test]
fn a_frozen_drive_is_overwritten() {
    let mut drive = Ata::new(0);
    drive.is_frozen = true;
    assert_eq!(
        erase(&mut drive, &mut Log::default()),
        Ok(EraseMethod::Overwrite)
    );
}

#[test]
fn a_drive_that_a_power_cut_left_locked_is_opened_again() {
    let mut drive = Ata::new(0);
    drive.loses_power = true;
    assert!(erase(&mut drive, &mut Log::default()).is_err() && drive.medium.is_locked);
    drive.loses_power = false;
    assert!(erase(&mut drive, &mut Log::default()).is_ok());
    assert_eq!(drive.password, None);
}

#[test]
fn a_sanitize_that_a_power_cut_left_running_is_waited_for() {
    let mut drive = Ata::new(OVERWRITE);
    drive.medium.sanitizing = Sanitizing::Running(100);
    assert!(erase(&mut drive, &mut Log::default()).is_ok());
}

#[test]
fn a_drive_that_a_tenant_locked_is_not_passed_as_erased() {
    let mut drive = Ata::new(BLOCK_ERASE);
    (drive.password, drive.medium.is_locked) = (Some([7; 32]), true);
    assert_eq!(
        erase(&mut drive, &mut Log::default()),
        Err(EraseError::Io(0))
    );
}

#[test]
fn a_sanitize_that_never_ends_is_given_up() {
    let (mut drive, mut log) = (Ata::new(OVERWRITE), Log::default());
    drive.medium.sanitizing = Sanitizing::Running(u32::MAX);
    assert_eq!(erase(&mut drive, &mut log), Err(EraseError::Io(0)));
    assert_eq!(log.paused, Duration::from_secs(48 * 3600));
}
