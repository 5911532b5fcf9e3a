//! The server, asked one thing at a time.

use alloc::vec::Vec;
use core::time::Duration;

use falsework_aoe_wire::{Client, Link, Priority, Reply, Ticket};
use falsework_disk_tree::{Hash, ROOT_LEVEL, Root, RootError};
use falsework_orders::{Progress, Report};

use crate::{
    image::{self, Checked, Image, Source},
    reporter,
};

pub struct Server<'a, L, C> {
    pub client: &'a mut Client,
    pub link: &'a mut L,
    pub clock: &'a mut C,
    pub counters: Progress,
}

impl<L: Link, C: FnMut() -> Duration> Server<'_, L, C> {
    pub fn root(&mut self, name: &Hash) -> Result<Root, RootError> {
        let mut failures = 0_u8;
        loop {
            let ticket = self.client.fetch(*name, ROOT_LEVEL, 0, Priority::Demand);
            let reply = self.wait_for(ticket);
            // A root of another version may have another length, and should be named as that.
            let length = match reply.codec {
                0 => reply.body.len(),
                _ => Root::BYTES,
            };
            if let Some(object) = image::verify(reply, length, name) {
                return Root::parse(&object);
            }
            self.counters.corrupt_objects += 1;
            let again = (self.clock)() + image::refetch_pause(failures);
            while self.poll() < again {}
            failures = failures.saturating_add(1);
        }
    }

    /// A chunk's content, which is empty for a hole.
    pub fn chunk(&mut self, image: &mut Image, chunk: u64) -> Vec<u8> {
        loop {
            if !image.join((0, chunk), Priority::Demand, self.client) {
                match image.locate(chunk, Priority::Demand, self.client) {
                    Source::Hole { .. } => return Vec::new(),
                    Source::Object(hash) => {
                        image.fetch((0, chunk), hash, Priority::Demand, self.client);
                    }
                    Source::Unknown => {}
                }
            }
            let now = self.poll();
            while let Some((ticket, reply)) = self.client.next_reply() {
                image.receive(ticket, reply);
            }
            match image.check_one(Priority::Demand, self.client, now) {
                Some(Checked::Chunk { data, .. }) => return data,
                Some(Checked::Corrupt) => self.counters.corrupt_objects += 1,
                _ => {}
            }
        }
    }

    /// Returns once the control plane has stored the report.
    pub fn report(&mut self, mut progress: Progress) {
        progress.mtu = self.client.mtu() as u32;
        progress.retransmissions = self.client.retransmissions();
        let ticket = reporter::send(self.client, &Report::Progress(progress));
        self.wait_for(ticket);
    }

    fn wait_for(&mut self, ticket: Ticket) -> Reply {
        loop {
            match self.client.next_reply() {
                Some((answered, reply)) if answered == ticket => return reply,
                Some(_) => {}
                None => _ = self.poll(),
            }
        }
    }

    fn poll(&mut self) -> Duration {
        let now = (self.clock)();
        self.client.poll(self.link, now);
        now
    }
}
