//! A guest that queues commands at random. Each has its own habits, and lacks some altogether,
//! since a guest that flushes all the time hides what another would find.

use fastrand::Rng;

use super::{deployment::unique_sector, machine::Machine, pick};
use crate::{Extent, Request, Tag, command::extents, layout};

#[derive(Clone, Copy, Debug)]
enum Act {
    Read,
    Write,
    DurableWrite,
    WriteZeros,
    Trim,
    Flush,
    ResetPort,
}

#[derive(Clone, Copy, Debug)]
enum Target {
    Anywhere,
    /// Near the command before.
    Nearby,
    WholeChunks,
    Table,
    Lba0,
    /// From far before the state area, or from LBA 0, into it or past it.
    Wide,
}

/// What becomes of a write to the state area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateWrites {
    MustFail,
    MayLand,
    Avoided,
}

pub struct Workload {
    acts: Vec<Act>,
    targets: Vec<Target>,
    depth: usize,
    last_lba: u64,
    /// What it writes to LBA 0 is no boot record.
    spoils_signatures: bool,
    /// The writes that must fail.
    pub forbidden: Vec<Tag>,
}

impl Workload {
    pub fn random(rng: &mut Rng) -> Self {
        use {Act::*, Target::*};
        fn habits<T: Copy>(rng: &mut Rng, always: T, usual: &[(T, usize)]) -> Vec<T> {
            let some = |&(habit, weight)| vec![habit; weight * rng.usize(..3)];
            usual.iter().flat_map(some).chain([always]).collect()
        }
        let acts = [
            (Read, 8),
            (Write, 8),
            (DurableWrite, 3),
            (WriteZeros, 1),
            (Trim, 3),
            (Flush, 3),
            (ResetPort, 1),
        ];
        let targets = [
            (Nearby, 6),
            (WholeChunks, 6),
            (Table, 3),
            (Lba0, 1),
            (Wide, 1),
        ];
        Self {
            acts: habits(rng, Read, &acts),
            targets: habits(rng, Anywhere, &targets),
            depth: pick(rng, &[1, 2, 4, 32]),
            last_lba: 0,
            spoils_signatures: rng.bool(),
            forbidden: Vec::new(),
        }
    }

    /// Perhaps issues a command. As in any OS, none overlaps a write that is still queued.
    pub fn act(&mut self, machine: &mut Machine, state_writes: StateWrites, rng: &mut Rng) {
        let act = pick(rng, &self.acts);
        if machine.queued().len() >= self.depth && rng.u8(..16) > 0 {
            return;
        }
        let extent = self.extent(machine, rng);
        let request = match act {
            Act::ResetPort => return machine.reset_port(),
            Act::Read => Request::Read(extent),
            Act::Flush => Request::Flush,
            Act::Trim if rng.bool() => Request::Trim(vec![extent]),
            Act::Trim => Request::Trim(vec![extent, self.extent(machine, rng)]),
            Act::Write | Act::WriteZeros | Act::DurableWrite => {
                let durable = matches!(act, Act::DurableWrite);
                Request::Write { extent, durable }
            }
        };
        if machine.queued().len() == 32 || machine.queued().any(|other| clash(&request, other)) {
            return;
        }
        let (state, sector_bytes) = (machine.deployment.orders.state, machine.disk.sector_bytes);
        let in_state = extents(&request)
            .iter()
            .any(|at| at.intersection(state).is_some());
        let mut data = match act {
            Act::Write | Act::DurableWrite => Vec::from_iter(
                (machine.deployment.lbas(extent)).map(|_| unique_sector(rng, sector_bytes as u64)),
            )
            .concat(),
            _ => vec![0; extent.length as usize],
        };
        if self.spoils_signatures {
            data[510] = 0;
        }
        match (&request, in_state, state_writes) {
            (Request::Write { .. } | Request::Trim(_), true, StateWrites::Avoided) => {}
            (Request::Write { .. }, true, StateWrites::MustFail) => {
                self.forbidden.push(machine.issue_unexpected(request, data));
            }
            _ => _ = machine.issue(request, data),
        }
    }

    fn extent(&mut self, machine: &Machine, rng: &mut Rng) -> Extent {
        let (plan, end) = (machine.deployment.plan, machine.disk.visible.len() as u64);
        let short = rng.u64(1..=3 * plan.chunk_sectors);
        let (start, count) = match pick(rng, &self.targets) {
            Target::Anywhere => (rng.u64(..end), short),
            Target::Nearby => ((self.last_lba + rng.u64(..8)).saturating_sub(4), short),
            Target::WholeChunks => {
                let start = rng.u64(..end / plan.chunk_sectors) * plan.chunk_sectors;
                (start, rng.u64(1..8) * plan.chunk_sectors)
            }
            Target::Table => (pick(rng, &[0, 1, 3, end - 3, end - 1]), short),
            Target::Lba0 => (0, 1),
            Target::Wide => (pick(rng, &[0, end.saturating_sub(60)]), rng.u64(1..300)),
        };
        self.last_lba = start.min(end - 1);
        let end = end.min(self.last_lba + count);
        layout::extent(self.last_lba * plan.sector_bytes..end * plan.sector_bytes)
    }
}

fn clash(a: &Request, b: &Request) -> bool {
    let overlaps = |&a: &Extent| extents(b).iter().any(|b| b.intersection(a).is_some());
    !matches!((a, b), (Request::Read(_), Request::Read(_))) && extents(a).iter().any(overlaps)
}
