//! Gives the guest's programs the service's network, as a tunnel device.
//!
//! The guest's kernel talks only to this process, which ends each connection and passes its bytes
//! on. No packet from outside reaches the guest, and none of the guest's leaves it.

mod packets;
mod stack;
mod tunnel;

use std::time::Duration;
use std::{io, mem};

use falsework_link::relay::Relay;
use falsework_link::wire::Greeting;
use falsework_link::wire::sockets::Message;
use falsework_link::{Link, Side, Sidecore, State};
use parking_lot::Mutex;

use self::packets::Packet;
use self::stack::Local;
use self::tunnel::Tunnel;

const PACKETS_A_TURN: usize = 32;

/// Returns only with an error. `state` is for people.
pub fn run(mut link: Link, mut sidecore: Sidecore, state: &Mutex<String>) -> io::Result<()> {
    let tunnel = Tunnel::open()?;
    sidecore.watch_input(&tunnel, 0)?;
    let (mut local, mut relay) = (Local::new(&tunnel), Relay::new(Side::Client));
    let (mut buffer, mut is_greeted, mut settings) = (vec![0; tunnel::MTU], false, None);
    // It begins as true, and after that only the kernel's word makes it so.
    let mut has_packets = true;
    loop {
        if link.look() != State::Up && mem::take(&mut is_greeted) {
            relay.clear(&mut local);
            *state.lock() = "it waits for its service".into();
        }
        if !is_greeted && let Some((greeting, _)) = link.receive(&mut buffer) {
            let Greeting::Network {
                addresses,
                dns_servers,
            } = &greeting
            else {
                link.cut();
                continue;
            };
            if settings.as_ref() != Some(&greeting) {
                tunnel.configure(addresses, dns_servers)?;
            }
            *state.lock() = Vec::from_iter(addresses.iter().map(|it| it.to_string())).join(" ");
            (is_greeted, settings) = (true, Some(greeting));
        }
        for _ in 0..if has_packets { PACKETS_A_TURN } else { 0 } {
            let Some(bytes) = tunnel.receive(&mut buffer) else {
                has_packets = false;
                break;
            };
            match Packet::parse(bytes) {
                // The guest tries again, as it would on any network.
                Some(Packet::Opening { .. } | Packet::Datagram { .. }) if !is_greeted => {}
                Some(Packet::Opening { from, to }) => local.open(&mut relay, from, to, bytes),
                Some(Packet::Segment { from, to }) => local.deliver(&mut relay, from, to, bytes),
                Some(Packet::Datagram { from, to, payload }) => {
                    link.send(&Message::Datagram { from, to }, payload);
                }
                None => {}
            }
        }
        let has_more = is_greeted && relay.turn(&mut link, &mut local);
        let timer = local.transmit();
        let patience = if has_more || has_packets {
            Duration::ZERO
        } else {
            timer
        };
        has_packets |= !sidecore.wait(&mut [&mut link], patience).is_empty();
    }
}
