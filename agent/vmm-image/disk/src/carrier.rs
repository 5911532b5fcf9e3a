//! Carries out, piece by piece, the guest's reads and writes that cannot pass as they are.

use alloc::{vec, vec::Vec};

use falsework_orders::Extent;

use crate::{
    Controller, DiskError, Io, Tag, Verdict,
    errand::{Errands, Owner},
    trouble::{ATTEMPTS, Trouble},
};

/// Which way a command's data goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write { durable: bool },
}

struct Job {
    tag: Tag,
    extent: Extent,
    direction: Direction,
    done_bytes: u64,
    failures: u8,
}

enum Step {
    /// This part of the guest's extent.
    Piece(Extent, Direction),
    Flush,
}

/// Carries one command at a time, which bounds the memory.
pub struct Carrier {
    piece_bytes: u64,
    job: Option<Job>,
    /// What is at the disk. It outlasts a job that is withdrawn.
    step: Option<Step>,
    errands: Errands,
}

impl Carrier {
    pub fn new(owner: Owner, piece_bytes: u64) -> Self {
        Self {
            piece_bytes,
            job: None,
            step: None,
            errands: Errands::new(owner),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.job.is_none() && self.step.is_none()
    }

    pub fn is_flushing(&self) -> bool {
        matches!(self.step, Some(Step::Flush))
    }

    /// Where a write that the guest has withdrawn may yet land, on top of whatever it writes next.
    pub fn stray_write(&self) -> Option<Extent> {
        self.writing().filter(|_| self.job.is_none())
    }

    /// The part of the guest's extent whose write is at the disk.
    pub fn writing(&self) -> Option<Extent> {
        match &self.step {
            Some(Step::Piece(piece, Direction::Write { .. })) => Some(*piece),
            _ => None,
        }
    }

    /// Takes on a command. The carrier is idle.
    pub fn take(&mut self, tag: Tag, extent: Extent, direction: Direction) {
        self.job = Some(Job {
            tag,
            extent,
            direction,
            done_bytes: 0,
            failures: 0,
        });
    }

    pub fn withdraw(&mut self, tag: Tag) {
        self.job.take_if(|job| job.tag == tag);
    }

    /// Starts the next piece, or answers the command. True if it did either. `locate` gives the
    /// longest start of an extent that is kept in one place, and where; or nowhere, if it reads as zeros.
    pub fn advance(
        &mut self,
        controller: &mut impl Controller,
        locate: impl FnOnce(Extent) -> (Extent, Option<u64>),
    ) -> bool {
        let (Some(job), None) = (&mut self.job, &self.step) else {
            return false;
        };
        let rest = Extent {
            offset: job.extent.offset + job.done_bytes,
            length: (job.extent.length - job.done_bytes).min(self.piece_bytes),
        };
        if rest.length == 0 {
            if job.direction == (Direction::Write { durable: true }) {
                self.step = Some(Step::Flush);
                self.errands.start(controller, Io::Flush);
            } else {
                self.answer(controller, Verdict::Done);
            }
            return true;
        }
        let (piece, place) = locate(rest);
        let zeros = || vec![0; piece.length as usize];
        let Some(offset) = place else {
            // Only a read comes here: such a write has been failed.
            controller.copy_to_guest(job.tag, job.done_bytes, &zeros());
            job.done_bytes += piece.length;
            return true;
        };
        let io = if job.direction == Direction::Read {
            Io::Read(Extent { offset, ..piece })
        } else {
            let mut data = zeros();
            if !controller.copy_from_guest(job.tag, job.done_bytes, &mut data) {
                self.job = None;
                return true;
            }
            Io::Write { offset, data }
        };
        self.step = Some(Step::Piece(piece, job.direction));
        self.errands.start(controller, io);
        true
    }

    pub fn completed(
        &mut self,
        controller: &mut impl Controller,
        result: Result<Vec<u8>, DiskError>,
    ) -> Result<(), Trouble> {
        let (Some(job), Some(step)) = (&mut self.job, self.step.take()) else {
            return Ok(());
        };
        match (step, result) {
            (Step::Flush, Ok(_)) => self.answer(controller, Verdict::Done),
            (Step::Piece(piece, direction), Ok(data)) => {
                if direction == Direction::Read {
                    controller.copy_to_guest(job.tag, job.done_bytes, &data);
                }
                job.done_bytes += piece.length;
            }
            (step, Err(DiskError)) => {
                if let Step::Flush = step {
                    // It may have dropped the pieces before it.
                    job.done_bytes = 0;
                }
                job.failures += 1;
                if job.failures == ATTEMPTS {
                    let trouble = Trouble::Carry(job.extent.offset + job.done_bytes);
                    self.answer(controller, Verdict::Fail);
                    return Err(trouble);
                }
            }
        }
        Ok(())
    }

    fn answer(&mut self, controller: &mut impl Controller, verdict: Verdict) {
        if let Some(job) = self.job.take() {
            controller.answer(job.tag, verdict);
        }
    }
}
