//! The session with the AoE server, before the guest starts. Every call waits for as long as it takes.

use alloc::vec::Vec;
use core::time::Duration;

use falsework_aoe_wire::{Call, Client, Link};
use falsework_orders::{Failure, Report, encode};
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

pub struct Session<L = Port> {
    pub client: Client,
    pub link: L,
    is_server_silent: bool,
}

impl Session {
    /// Finds the card on which a server knows this node.
    pub fn connect(arguments: &Arguments, cards: &[Card]) -> Self {
        let seed = entropy::seed();
        let open = |card: &Card| match card.open() {
            Ok(port) => Some(Self::new(
                Client::new(arguments.server_key, arguments.token, seed),
                port,
            )),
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
        let mut attempts: Vec<Self> = unopened.by_ref().find_map(open).into_iter().collect();
        if attempts.is_empty() {
            say!("firmware drives no network card, so there is no way to ask for orders");
            firmware::wait_for_ever();
        }
        let head_start = Deadline::after(HEAD_START);
        loop {
            attempts.iter_mut().for_each(Self::poll);
            if let Some(found) = attempts.iter().position(|each| each.client.is_connected()) {
                return attempts.swap_remove(found);
            }
            if head_start.has_passed() {
                attempts.extend(unopened.by_ref().filter_map(open));
            }
        }
    }
}

impl<L: Link> Session<L> {
    pub fn new(client: Client, link: L) -> Self {
        Self {
            client,
            link,
            is_server_silent: false,
        }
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
        loop {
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
