//! The network service. Each client has a network namespace, which holds its card and its sockets.

mod firewall;
mod namespace;
mod sockets;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use falsework_link::relay::Relay;
use falsework_link::wire::Greeting;
use falsework_link::wire::control::{Presence, Seat, Status};
use falsework_link::{Link, Side, Sidecore, State};

pub use self::namespace::Usher;
use self::sockets::{Room, Socket, Token};
use crate::{Seats, Service};

#[derive(Default)]
pub struct NetworkService {
    /// By their slots.
    clients: BTreeMap<u8, Client>,
}

struct Client {
    seat: Seat,
    link: Link,
    relay: Relay<Socket>,
    room: Room,
}

impl Service for NetworkService {
    type Room = Room;

    fn follow(&mut self, sidecore: &Sidecore, seats: Seats<Room>) -> io::Result<()> {
        let is_gone = |slot: &u8| seats.iter().all(|(seat, _)| seat.slot != *slot);
        for slot in Vec::from_iter(self.clients.keys().copied().filter(is_gone)) {
            if let Some(mut client) = self.clients.remove(&slot) {
                client.relay.clear(&mut client.room.stack(sidecore));
            }
        }
        for (seat, new) in seats {
            if let Some((link, room)) = new {
                room.watch(sidecore)?;
                let relay = Relay::new(Side::Service);
                self.clients.insert(
                    seat.slot,
                    Client {
                        seat,
                        link,
                        relay,
                        room,
                    },
                );
            }
        }
        Ok(())
    }

    fn turn(&mut self, sidecore: &Sidecore, tokens: &[u64]) -> Duration {
        for Token { slot, stream } in tokens.iter().copied().map(Token::from) {
            match (self.clients.get_mut(&slot), stream) {
                (Some(client), Some(stream)) => client.relay.stir(stream),
                (Some(client), None) => client.room.has_arrivals = true,
                (None, _) => {}
            }
        }
        let busy = self.clients.values_mut().map(|it| it.turn(sidecore));
        match busy.filter(|has_more| *has_more).count() {
            0 => Duration::MAX,
            _ => Duration::ZERO,
        }
    }

    fn links(&mut self) -> Vec<&mut Link> {
        self.clients.values_mut().map(|it| &mut it.link).collect()
    }

    fn status(&mut self) -> Status {
        let presence = |it: &Client| Presence::of(&it.seat, &it.link, it.relay.received);
        Status {
            clients: self.clients.values().map(presence).collect(),
            ..Status::default()
        }
    }
}

impl Client {
    /// Returns whether there may be more to do.
    fn turn(&mut self, sidecore: &Sidecore) -> bool {
        let state = self.link.look();
        if state != State::Up {
            self.relay.clear(&mut self.room.stack(sidecore));
        }
        if state == State::Fresh {
            let card = &self.room.card;
            let (addresses, dns_servers) = (card.addresses.clone(), card.dns_servers.clone());
            self.link.send(
                &Greeting::Network {
                    addresses,
                    dns_servers,
                },
                &[],
            );
        }
        self.room
            .stack(sidecore)
            .pass_arrivals(&mut self.link, &mut self.relay);
        self.relay
            .turn(&mut self.link, &mut self.room.stack(sidecore))
            || self.room.has_arrivals
    }
}
