//! The session with the AoE server, before the guest starts. Every call waits for as long as it takes.

use alloc::{boxed::Box, vec::Vec};
use core::time::Duration;

use falsework_aoe_wire::{Call, Client};
use falsework_orders::{Failure, Report, encode};
use falsework_vmm_devices::Tagged;
use falsework_vmm_preboot::arguments::Arguments;

use crate::{
    clock::{self, Deadline},
    console::say,
    cpu::instructions::halt,
    firmware::{
        self, entropy,
        network::{Card, Port},
    },
};

/// How long the card that we came through has to itself. Opening the others takes time.
const HEAD_START: Duration = Duration::from_secs(2);
/// How long each network on a card is tried, where firmware has given it VLANs.
const TURN: Duration = Duration::from_secs(3);
/// After this, the CPU halts until firmware's next tick between looks for an answer.
const EAGERNESS: Duration = Duration::from_secs(1);

pub struct Session {
    pub client: Client,
    pub link: Tagged<Port>,
    arguments: Arguments,
    is_server_silent: bool,
}

impl Session {
    /// Finds the card, and the VLAN if any, on which a server knows this node.
    pub fn connect(arguments: &Arguments, cards: &[Card]) -> Self {
        let seed = entropy::seed();
        let client = || Client::new(arguments.server_key, arguments.token, seed);
        let open = |card: &Card| match card.open() {
            Ok(port) => {
                let mut networks = (card.vlans.clone().into_iter().map(Some).chain([None])).cycle();
                let session = Self {
                    client: client(),
                    link: Tagged::new(Box::new(port), networks.next()?),
                    arguments: arguments.clone(),
                    is_server_silent: false,
                };
                Some((session, networks))
            }
            Err(error) => {
                say!(
                    "the card {} cannot be opened: {}",
                    card.mac_text(),
                    error.status()
                );
                None
            }
        };
        let mut unopened = cards.iter();
        let mut attempts = Vec::from_iter(unopened.by_ref().find_map(open));
        if attempts.is_empty() {
            say!("firmware drives no network card, so there is no way to ask for orders");
            firmware::wait_for_ever();
        }
        let (head_start, mut turn) = (Deadline::after(HEAD_START), Deadline::after(TURN));
        loop {
            attempts.iter_mut().for_each(|(each, _)| each.poll());
            if let Some(found) = attempts.iter().position(|(it, _)| it.client.is_connected()) {
                return attempts.swap_remove(found).0;
            }
            if head_start.has_passed() {
                attempts.extend(unopened.by_ref().filter_map(open));
            }
            if turn.has_passed() {
                turn = Deadline::after(TURN);
                for (session, networks) in &mut attempts {
                    let vlan = networks.next().flatten();
                    if vlan != session.link.vlan {
                        (session.link.vlan, session.client) = (vlan, client());
                    }
                }
            }
        }
    }

    /// A client that can open another session, once this one has fallen silent.
    pub fn successor(&self) -> Client {
        Client::new(
            self.arguments.server_key,
            self.arguments.token,
            entropy::seed(),
        )
    }

    pub fn poll(&mut self) {
        while self.client.poll(&mut self.link, clock::now()) {}
        let was_silent = self.is_server_silent;
        self.is_server_silent = self.client.is_server_silent(clock::now());
        if self.is_server_silent {
            if !was_silent {
                say!("no AoE server answers for this node; still asking");
            }
            halt();
        }
    }

    /// Sends a document to the control plane, and returns its answer.
    pub fn call(&mut self, call: Call, document: Vec<u8>) -> Vec<u8> {
        let ticket = self.client.call(call, document);
        let eager = Deadline::after(EAGERNESS);
        loop {
            if eager.has_passed() {
                halt();
            }
            self.poll();
            match self.client.next_reply() {
                Some((answered, reply)) if answered == ticket => return reply.body,
                _ => {}
            }
        }
    }

    pub fn report(&mut self, report: &Report) {
        self.call(Call::Report, encode(report));
    }

    /// Says why the orders cannot be carried out, on the console and to the control plane.
    pub fn fail(&mut self, failure: Failure) -> ! {
        say!("stopped: {}", failure.message);
        self.report(&Report::Failed(failure));
        firmware::wait_for_ever()
    }
}
