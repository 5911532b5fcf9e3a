//! What ATA and NVMe drives have in common: sectors, and an erase that may go wrong.

use std::time::Duration;

use falsework_orders::EraseMethod;
use falsework_vmm_disk::{BlockDevice, DiskError, Geometry};
use falsework_vmm_preboot::erase::{self, Erasable, EraseError, Watcher};

const TENANTS: u8 = 0x7e;

/// What comes of a drive's own erase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Outcome {
    #[default]
    Works,
    /// It is not begun.
    Refused,
    Fails,
    /// It reports success, and leaves the last sector.
    Lies,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sanitizing {
    Never,
    /// It ends after its status has been asked for this many more times.
    Running(u32),
    Succeeded,
    Failed,
}

pub struct Medium {
    pub data: Vec<u8>,
    pub sector_size: u32,
    pub sanitize: Outcome,
    pub sanitizing: Sanitizing,
    pub secure_erase: Outcome,
    pub is_locked: bool,
    /// Writes to this byte fail.
    pub bad_byte: Option<u64>,
    /// Writes succeed, and change nothing.
    pub drops_writes: bool,
    pub has_unflushed_writes: bool,
}

impl Medium {
    pub fn new(sectors: usize, sector_size: u32) -> Self {
        Self {
            data: vec![TENANTS; sectors * sector_size as usize],
            sector_size,
            sanitize: Outcome::Works,
            sanitizing: Sanitizing::Never,
            secure_erase: Outcome::Works,
            is_locked: false,
            bad_byte: None,
            drops_writes: false,
            has_unflushed_writes: false,
        }
    }

    pub fn check_ready(&self) -> Result<(), DiskError> {
        match self.sanitizing {
            Sanitizing::Running(_) | Sanitizing::Failed => Err(DiskError),
            _ => Ok(()),
        }
    }

    pub fn start_sanitize(&mut self) -> Result<(), DiskError> {
        self.check_ready()?;
        if self.sanitize == Outcome::Refused || self.is_locked {
            return Err(DiskError);
        }
        self.sanitizing = Sanitizing::Running(3);
        Ok(())
    }

    pub fn sanitize_status(&mut self) -> Sanitizing {
        let before = self.sanitizing;
        self.sanitizing = match before {
            Sanitizing::Running(0) if self.wipe(self.sanitize).is_ok() => Sanitizing::Succeeded,
            Sanitizing::Running(0) => Sanitizing::Failed,
            Sanitizing::Running(left) => Sanitizing::Running(left - 1),
            ended => ended,
        };
        self.sanitizing
    }

    /// What is left is not zeros, as after a change of key.
    pub fn wipe(&mut self, outcome: Outcome) -> Result<(), DiskError> {
        let end = match outcome {
            Outcome::Works => self.data.len(),
            Outcome::Lies => self.data.len() - self.sector_size as usize,
            Outcome::Refused | Outcome::Fails => return Err(DiskError),
        };
        self.data[..end].fill(0xa5);
        Ok(())
    }

    fn sectors(&mut self, offset: u64, length: usize) -> Result<&mut [u8], DiskError> {
        self.check_ready()?;
        let is_whole = |bytes: usize| bytes.is_multiple_of(self.sector_size as usize);
        assert!(is_whole(offset as usize) && is_whole(length));
        let sectors = &mut self.data[offset as usize..][..length];
        (!self.is_locked).then_some(sectors).ok_or(DiskError)
    }
}

/// A drive's command set.
pub trait Drive {
    fn medium(&mut self) -> &mut Medium;
    fn erase_itself(&mut self, pause: &mut dyn FnMut(Duration)) -> Option<EraseMethod>;
}

struct Attached<'a, D>(&'a mut D, Geometry);

impl<D: Drive> BlockDevice for Attached<'_, D> {
    fn geometry(&self) -> Geometry {
        self.1
    }

    fn read(&mut self, offset: u64, into: &mut [u8]) -> Result<(), DiskError> {
        into.copy_from_slice(self.0.medium().sectors(offset, into.len())?);
        Ok(())
    }

    fn write(&mut self, offset: u64, data: &[u8]) -> Result<(), DiskError> {
        let (medium, bytes) = (self.0.medium(), offset..offset + data.len() as u64);
        if medium.bad_byte.is_some_and(|bad| bytes.contains(&bad)) {
            return Err(DiskError);
        }
        if !medium.drops_writes {
            medium.sectors(offset, data.len())?.copy_from_slice(data);
        }
        medium.has_unflushed_writes = true;
        Ok(())
    }

    fn flush(&mut self) -> Result<(), DiskError> {
        self.0.medium().has_unflushed_writes = false;
        Ok(())
    }
}

impl<D: Drive> Erasable for Attached<'_, D> {
    fn erase_itself(&mut self, pause: &mut dyn FnMut(Duration)) -> Option<EraseMethod> {
        self.0.erase_itself(pause)
    }
}

#[derive(Default)]
pub struct Log {
    pub progress: Vec<u64>,
    pub paused: Duration,
}

impl Watcher for Log {
    fn progress(&mut self, bytes: u64) {
        self.progress.push(bytes);
    }

    fn pause(&mut self, duration: Duration) {
        self.paused += duration;
    }
}

/// Erases a drive. If that is said to have worked, checks that it has.
pub fn erase(drive: &mut impl Drive, log: &mut Log) -> Result<EraseMethod, EraseError> {
    let geometry = Geometry {
        size_bytes: drive.medium().data.len() as u64,
        sector_size: drive.medium().sector_size,
    };
    let method = erase::erase(&mut Attached(drive, geometry), log)?;
    let medium = drive.medium();
    assert!(!medium.data.contains(&TENANTS) && !medium.has_unflushed_writes);
    assert!(method != EraseMethod::Overwrite || medium.data.iter().all(|&byte| byte == 0));
    Ok(method)
}

/// What each pair of outcomes, of a sanitize and of a secure erase, must lead to.
pub const FALLBACKS: [(Outcome, Outcome, EraseMethod); 6] = [
    (Outcome::Works, Outcome::Fails, EraseMethod::Sanitize),
    (Outcome::Refused, Outcome::Works, EraseMethod::SecureErase),
    (Outcome::Fails, Outcome::Works, EraseMethod::SecureErase),
    (Outcome::Fails, Outcome::Fails, EraseMethod::Overwrite),
    (Outcome::Lies, Outcome::Works, EraseMethod::Overwrite),
    (Outcome::Refused, Outcome::Lies, EraseMethod::Overwrite),
];
