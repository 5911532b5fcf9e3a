//! The VMM's own disk commands: whose they are, and when a failed one is tried again.

use alloc::string::ToString;
use core::time::Duration;

use falsework_orders::{Failure, FailureCode};

use crate::{Controller, Io, IoId};

/// The part of the disk logic that started a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Filler,
    Committer,
    Carrier,
    Finish,
    /// The carrier of commands that are too large to bounce.
    Porter,
    Converter,
}

impl Owner {
    const ALL: [Self; 6] = [
        Self::Filler,
        Self::Committer,
        Self::Carrier,
        Self::Finish,
        Self::Porter,
        Self::Converter,
    ];
    pub const COUNT: u64 = Self::ALL.len() as u64;

    pub fn of(id: IoId) -> Self {
        Self::ALL[((id.0 & !FLUSH) % Self::COUNT) as usize]
    }
}

/// Set in the id of a flush.
const FLUSH: u64 = 1 << 63;

pub fn is_flush(id: IoId) -> bool {
    id.0 & FLUSH != 0
}

/// A drive tells of a lost write once, by failing a flush. If that flush was the VMM's, the write may
/// have been the guest's, whose flushes must then fail until its driver has stopped trying again.
#[derive(Default)]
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

/// Starts one owner's commands, under ids that name the owner.
pub struct Errands {
    next: u64,
}

impl Errands {
    pub fn new(owner: Owner) -> Self {
        Self { next: owner as u64 }
    }

    pub fn start(&mut self, controller: &mut impl Controller, io: Io) -> IoId {
        let id = IoId(self.next | if io == Io::Flush { FLUSH } else { 0 });
        self.next += Owner::COUNT;
        controller.start(id, io);
        id
    }
}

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
        Self {
            code: FailureCode::DiskError,
            message: trouble.to_string(),
        }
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
