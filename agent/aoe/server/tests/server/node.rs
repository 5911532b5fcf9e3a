//! The VMM's own client, on the wire.

use std::{collections::HashMap, time::Instant};

use falsework_aoe_wire::{Call, Client, Mac, Priority, Reply, Ticket};
use falsework_disk_tree as tree;
use serde_json::Value;

use crate::{
    segment::{Port, wait_for},
    services::Image,
};

pub struct Node {
    pub client: Client,
    pub port: Port,
    pub replies: HashMap<Ticket, Reply>,
    started: Instant,
}

impl Node {
    pub fn boot(server_key: [u8; 32], mac: Mac, token: u8) -> Self {
        let seed = std::array::from_fn(|_| fastrand::u8(..));
        Self {
            client: Client::new(server_key, [token; 32], seed),
            port: Port::open(mac),
            replies: HashMap::new(),
            started: Instant::now(),
        }
    }

    pub fn poll(&mut self) {
        while self.client.poll(&mut self.port, self.started.elapsed()) {}
        self.replies
            .extend(std::iter::from_fn(|| self.client.next_reply()));
    }

    pub fn poll_until(&mut self, what: &str, mut done: impl FnMut(&Self) -> bool) {
        wait_for(what, || {
            self.poll();
            done(self).then_some(())
        });
    }

    pub fn reply(&mut self, ticket: Ticket) -> Reply {
        self.poll_until("a reply", |node| node.replies.contains_key(&ticket));
        self.replies.remove(&ticket).unwrap()
    }

    pub fn put(&mut self, call: Call, document: &Value) -> Ticket {
        self.client.call(call, document.to_string().into())
    }

    pub fn call(&mut self, call: Call, document: &Value) -> Value {
        let ticket = self.put(call, document);
        serde_json::from_slice(&self.reply(ticket).body).unwrap()
    }

    /// Asks for every object of an image, at both priorities.
    pub fn fetch_all(&mut self, image: &Image) -> Vec<(Ticket, Vec<u8>)> {
        let fetches = image.objects.iter().map(|(&(level, index), content)| {
            let priority = if index % 5 == 0 {
                Priority::Demand
            } else {
                Priority::Background
            };
            (
                self.client.fetch(image.root, level, index, priority),
                content.clone(),
            )
        });
        fetches.collect()
    }

    pub fn check(&mut self, fetches: Vec<(Ticket, Vec<u8>)>) {
        for (ticket, content) in fetches {
            let Reply { codec, body } = self.reply(ticket);
            assert!(
                tree::decode(codec.try_into().unwrap(), body, content.len()).unwrap() == content
            );
        }
    }

    pub fn copy(&mut self, image: &Image) {
        let fetches = self.fetch_all(image);
        self.check(fetches);
    }
}
