//! A list of the VMM's own commands, given to the disk one at a time until all have succeeded.

use alloc::vec::Vec;
use core::time::Duration;

use crate::{
    BlockDevice, Controller, DiskError, Io,
    errand::{Errands, Owner},
    trouble::{Retries, Trouble},
};

pub struct Script {
    steps: Vec<Io>,
    position: usize,
    in_flight: bool,
    errands: Errands,
    retries: Retries,
}

impl Script {
    pub fn new(owner: Owner) -> Self {
        Self {
            steps: Vec::new(),
            position: 0,
            in_flight: false,
            errands: Errands::new(owner),
            retries: Retries::default(),
        }
    }

    /// Takes new steps. None is at the disk.
    pub fn load(&mut self, steps: Vec<Io>) {
        (self.steps, self.position) = (steps, 0);
        self.retries.succeed();
    }

    /// Whether the disk has just failed a step too often.
    pub fn is_resting(&self, now: Duration) -> bool {
        self.retries.is_resting(now)
    }

    /// Whether it has a command at the disk, or one to start.
    pub fn is_working(&self, now: Duration) -> bool {
        self.position < self.steps.len() && !self.is_resting(now)
    }

    /// Whether the step at the disk is a flush.
    pub fn is_flushing(&self) -> bool {
        self.in_flight && is_flush(&self.steps[self.position])
    }

    pub fn advance(&mut self, controller: &mut impl Controller, now: Duration) {
        if !self.in_flight && self.is_working(now) {
            self.in_flight = true;
            let io = self.steps[self.position].clone();
            self.errands.start(controller, io);
        }
    }

    /// Gives the last step's data once that is over, or `trouble` if a step keeps failing.
    pub fn completed(
        &mut self,
        result: Result<Vec<u8>, DiskError>,
        trouble: Trouble,
        now: Duration,
    ) -> Result<Option<Vec<u8>>, Trouble> {
        self.in_flight = false;
        let Ok(data) = result else {
            // A flush that failed may have dropped the writes before it, so they are repeated.
            self.rewind();
            return self.retries.fail(now, trouble).map(|()| None);
        };
        if is_flush(&self.steps[self.position]) {
            self.retries.succeed();
        }
        self.position += 1;
        Ok((self.position == self.steps.len()).then_some(data))
    }

    /// The step at the disk is over, and is to go again with all since the flush before it.
    pub fn rewind(&mut self) {
        let flushed = self.steps[..self.position].iter().rposition(is_flush);
        (self.position, self.in_flight) = (flushed.map_or(0, |at| at + 1), false);
    }
}

/// Carries out writes and flushes before the guest starts.
pub fn run(steps: Vec<Io>, disk: &mut impl BlockDevice) -> Result<(), DiskError> {
    steps.into_iter().try_for_each(|step| match step {
        Io::Write { offset, data } => disk.write(offset, &data),
        Io::Flush => disk.flush(),
        Io::Read(_) | Io::Zero(_) => unreachable!("only a running VMM has scripts with these"),
    })
}

fn is_flush(io: &Io) -> bool {
    *io == Io::Flush
}
