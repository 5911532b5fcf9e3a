//! Admin commands of the VMM's, in the moment between the guest's enabling the controller and its
//! seeing that it is ready.
//!
//! There is only one admin queue pair, and it is the guest's. So the VMM's commands are followed
//! by idle ones until both queues have gone round, and stand as if they had never been used.

use core::time::Duration;

use super::{
    entry::{COMPLETION_BYTES, Entry, feature},
    hardware::Hardware,
    queues::{ADMIN, Completions, Ring, Submissions},
};
use crate::Platform;

/// As long as Linux waits.
const COMMAND_LIMIT: Duration = Duration::from_secs(60);
/// Queues of equal sizes need at most half of this. Linux's need 64.
const LONGEST_LAP: u32 = 16 << 10;

pub struct Lap<'a, P> {
    hardware: &'a Hardware<P>,
    submissions: Submissions,
    completions: Completions,
    completion_ring: Ring,
    length: u32,
    done: u32,
}

impl<'a, P: Platform> Lap<'a, P> {
    /// None if the queues' sizes would take too long to meet again.
    pub fn begin(hardware: &'a Hardware<P>, submissions: Ring, completions: Ring) -> Option<Self> {
        // The phase is as it was after every second round.
        let mut lengths = (0..=LONGEST_LAP).step_by(2 * completions.size as usize);
        let lap = Self {
            hardware,
            submissions: Submissions::new(ADMIN, submissions, ADMIN),
            completions: Completions::new(ADMIN, completions, true),
            completion_ring: completions,
            length: lengths
                .find(|&length| length > 0 && length.is_multiple_of(submissions.size))?,
            done: 0,
        };
        lap.clear();
        Some(lap)
    }

    /// Runs a command that moves no data, and gives its result. None if it fails.
    pub fn run(&mut self, entry: Entry) -> Option<u32> {
        let (platform, mut completion) = (&self.hardware.platform, None);
        self.submissions.submit(self.hardware, entry);
        self.completions.awaited = 1;
        platform.wait(COMMAND_LIMIT, || {
            completion = self.completions.take(platform);
            completion.is_some()
        });
        self.completions.free_all(self.hardware);
        self.done += 1;
        completion
            .filter(|it| it.is_success())
            .map(|it| it.result())
    }

    pub fn finish(mut self) -> Option<()> {
        while !self.done.is_multiple_of(self.length) {
            self.run(Entry::get_feature(feature::ARBITRATION))?;
        }
        self.clear();
        Some(())
    }

    fn clear(&self) {
        for index in 0..self.completion_ring.size {
            let address = self.completion_ring.entry(index);
            (self.hardware.platform).write_guest(address, &[0; COMPLETION_BYTES]);
        }
    }
}
