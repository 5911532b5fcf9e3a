//! What follows when the disk fails a command of the VMM's: who is told, and when it is tried again.

use core::time::Duration;

use falsework_orders::{Failure, FailureCode};

/// How often something may fail before the guest and the control plane are told.
pub const ATTEMPTS: u8 = 3;

/// The disk has failed a flush, or another step [`ATTEMPTS`] times in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Trouble {
    #[error("the disk failed a flush, and may have lost recent writes of the image or of the OS")]
    Flush,
    #[error("the disk keeps failing to write the image, at byte {0}")]
    Fill(u64),
    #[error("the disk keeps failing to write or flush the fill map")]
    Commit,
    #[error("the disk keeps failing a command at byte {0}")]
    Carry(u64),
    #[error("the disk keeps failing to take its partition table, or to clear the state area")]
    Finish,
    #[error("the disk keeps failing while it is converted, at byte {0}")]
    Convert(u64),
}

impl From<Trouble> for Failure {
    fn from(trouble: Trouble) -> Self {
        Self::new(FailureCode::DiskError, trouble)
    }
}

/// Tries again at once a few times, then after a rest. It never gives up: a disk may come back.
#[derive(Default)]
pub struct Retries {
    failures: u8,
    rest_until: Duration,
}

impl Retries {
    const REST: Duration = Duration::from_secs(1);

    pub fn is_resting(&self, now: Duration) -> bool {
        now < self.rest_until
    }

    pub fn succeed(&mut self) {
        self.failures = 0;
    }

    /// Counts a failure, which is `trouble` if it was the last of its attempts.
    pub fn fail(&mut self, now: Duration, trouble: Trouble) -> Result<(), Trouble> {
        self.failures += 1;
        if self.failures < ATTEMPTS {
            return Ok(());
        }
        (self.failures, self.rest_until) = (0, now + Self::REST);
        Err(trouble)
    }
}

/// A drive tells of a lost write once, by failing a flush. If that flush was the VMM's, the write may
/// have been the guest's, whose flushes must then fail until its driver has stopped trying again.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwedFailures(u8);

impl OwedFailures {
    /// Linux tries a flush this often.
    pub const ATTEMPTS: u8 = 6;

    pub fn incur_if(&mut self, has_lost_writes: bool) {
        if has_lost_writes {
            self.0 = Self::ATTEMPTS;
        }
    }

    /// True if a flush of the guest's must fail.
    pub fn pay(&mut self) -> bool {
        self.0.checked_sub(1).map(|left| self.0 = left).is_some()
    }
}
