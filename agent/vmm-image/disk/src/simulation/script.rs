//! A node that a test leads by the hand, in fair weather, a millisecond at a time.

use std::{ops::Range, time::Duration};

use falsework_orders::{Moderation, Progress};
use fastrand::Rng;

use super::{
    deployment::{Plan, unique_sector},
    node::Node,
};
use crate::{Extent, Guest, Need, Request, Tag, layout};

pub const SECOND: Duration = Duration::from_secs(1);

impl Node {
    pub fn powered_off(plan: Plan) -> Self {
        Self::new(plan, Rng::with_seed(1))
    }

    /// A node whose guest has just started, and whose background copy fetches nothing.
    pub fn held_back(plan: Plan) -> Self {
        let mut node = Self::powered_off(plan);
        node.resume();
        node
    }

    /// Boots again, with the background copy held back.
    pub fn resume(&mut self) {
        let mut orders = self.orders();
        orders.moderation.max_bytes_per_second = Some(0);
        self.boot(orders).unwrap();
        self.network.backend.fetched.clear();
    }

    /// Sets the limit that the answer to the next report carries.
    pub fn limit_copy(&mut self, max_bytes_per_second: Option<u64>) {
        self.network.backend.moderation = Some(Moderation {
            max_bytes_per_second,
            ..Moderation::default()
        });
    }

    pub fn step(&mut self, guest: Guest) -> Need {
        let need = self.poll(guest);
        while self.machine.turn_disk() {}
        self.network.wait(Duration::from_millis(1));
        need
    }

    pub fn run_for(&mut self, time: Duration, guest: Guest) {
        (0..time.as_millis()).for_each(|_| _ = self.step(guest));
    }

    /// Idles until `is_done` holds, and returns how long that took.
    pub fn run_until(&mut self, is_done: impl Fn(&mut Self) -> bool) -> Duration {
        let began = self.network.now();
        while !is_done(self) {
            assert!(self.network.now() < began + 60 * SECOND, "it never happens");
            self.step(Guest::Idle);
        }
        self.network.now() - began
    }

    pub fn finish(&mut self) {
        self.limit_copy(None);
        self.run_until(|node| node.stream().is_complete());
        self.check_disk(|_| true);
    }

    pub fn sectors(&self, lbas: Range<u64>) -> Extent {
        let sector_bytes = self.machine.deployment.plan.sector_bytes;
        layout::extent(lbas.start * sector_bytes..lbas.end * sector_bytes)
    }

    pub fn chunks(&self, chunks: Range<u64>) -> Extent {
        let sectors = self.machine.deployment.plan.chunk_sectors;
        self.sectors(chunks.start * sectors..chunks.end * sectors)
    }

    /// Waits for a command to end. True if it ended well, and then the oracle has seen its data.
    pub fn succeeds(&mut self, tag: Tag) -> bool {
        self.run_until(|node| node.machine.outcomes.contains_key(&tag));
        self.step(Guest::Busy);
        self.machine.outcomes[&tag].1
    }

    pub fn run(&mut self, request: Request) {
        let tag = self.issue(request);
        assert!(self.succeeds(tag));
    }

    pub fn issue(&mut self, request: Request) -> Tag {
        let mut data = Vec::new();
        if let Request::Write { extent, .. } = request {
            let sector = unique_sector(&mut self.rng, self.machine.disk.sector_bytes as u64);
            data = sector.repeat(self.machine.deployment.lbas(extent).len());
        }
        self.machine.issue(request, data)
    }

    /// The chunks that the server was asked for since the boot, in order of position.
    pub fn fetched(&self) -> Vec<u64> {
        let fetched = self.network.backend.fetched.iter();
        let mut chunks = Vec::from_iter(fetched.map(|&(chunk, _)| chunk));
        chunks.sort_unstable();
        chunks
    }

    /// Waits for a report, and returns it as the control plane got it.
    pub fn next_report(&mut self) -> Progress {
        let seen = self.network.backend.reports.len();
        self.run_until(|node| node.network.backend.reports.len() > seen);
        self.network.backend.reports[seen].clone()
    }
}

pub fn write(extent: Extent) -> Request {
    let durable = false;
    Request::Write { extent, durable }
}
