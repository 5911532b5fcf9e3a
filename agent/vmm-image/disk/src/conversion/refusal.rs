//! Why a conversion cannot begin or go on.

use falsework_orders::{Failure, FailureCode};

use crate::DiskError;

/// Only a disk error may have changed a sector of the guest's.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the disk has no partition table, or a damaged one")]
    NoTable,
    #[error("the disk has no 256 KiB of zeros before its first partition, and {0}")]
    NoRoom(&'static str),
    #[error("the disk holds the journal of a conversion that has not ended")]
    Midway,
    #[error("the journal's place does not fit the disk")]
    Misfit,
    #[error("the conversion's journal is not on the disk")]
    Absent,
    #[error("the journal's copy of the unit at byte {0} is damaged")]
    Damaged(u64),
    #[error("the disk failed a command while the journal was being read or written")]
    Disk,
}

impl From<DiskError> for Refusal {
    fn from(_: DiskError) -> Self {
        Self::Disk
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::NoTable | Refusal::NoRoom(_) => FailureCode::NoRoom,
            Refusal::Misfit => FailureCode::BadOrders,
            Refusal::Midway | Refusal::Absent | Refusal::Damaged(_) => FailureCode::StateMissing,
            Refusal::Disk => FailureCode::DiskError,
        };
        Self::new(code, refusal)
    }
}
