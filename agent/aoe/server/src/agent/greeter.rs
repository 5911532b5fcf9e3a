//! Handshakes. Anyone can make the server do one, so they are rationed and have their own thread.

use std::time::{Duration, Instant};

use falsework_aoe_wire::server::ServerKey;

use super::{Agent, queue::Queue, served::Served};
use crate::{
    key,
    port::{Congestion, Outgoing, Socket, mac_text},
    rate::{RateLimit, complain},
};

/// More than a hello holds. The rest of a longer frame is padding.
const MAX_HELLO_BYTES: usize = 256;

pub struct Greeter {
    key: ServerKey,
    hellos: Queue<Vec<u8>, 1024>,
    /// For addresses that have no export. Each export has a ration of its own, which a flood from
    /// other addresses cannot use up.
    strangers: RateLimit,
}

impl Greeter {
    pub fn new(key: ServerKey) -> Self {
        Self {
            key,
            hellos: Queue::default(),
            strangers: RateLimit::new(Duration::from_millis(5), 100),
        }
    }

    /// Queues a hello if its sender's ration allows.
    pub fn offer(&self, frame: &[u8], export: Option<&Served>, now: Instant) {
        if export
            .map_or(&self.strangers, |served| &served.hellos)
            .allows(now)
        {
            self.hellos
                .offer(frame[..frame.len().min(MAX_HELLO_BYTES)].to_vec());
        }
    }
}

/// The greeter's thread.
pub fn greet(agent: &Agent, socket: &Socket) {
    let mut outgoing = Outgoing::default();
    loop {
        let frame = agent.greeter.hellos.take();
        let Some(hello) = agent.greeter.key.open_hello(&frame, key::random()) else {
            complain!(
                "a hello was not made for this server's key: is FALSEWORK_AOE_PUBLIC_KEY right?"
            );
            continue;
        };
        let sender = mac_text(hello.mac());
        let Some(served) = agent.catalog.of_token(hello.token()) else {
            complain!("{sender} has a token that names no export");
            continue;
        };
        if hello.mac() != served.node {
            complain!(
                "{sender} is not answered: export {} is for {}",
                served.id,
                mac_text(served.node)
            );
        }
        served.welcome(hello, agent, &mut outgoing);
        socket.send(&mut outgoing, Congestion::Drop);
    }
}
