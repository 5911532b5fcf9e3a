//! Which of a service's clients run, and how far each is trusted.
//!
//! It asks only their keepers on this host, so trust is lost on time with the control plane away.

use std::collections::HashMap;

use falsework_link::wire::control::{Card, SLOTS, Seat, Trust};
use uuid::Uuid;

use super::plug::Plug;
use crate::documents;
use crate::folders::Folders;
use crate::machine::links;
use crate::orders::{Policy, Service};
use crate::report::{MachineReport, MachineState};

/// Each link's slot, which stays the same when the service's VM is started again.
#[derive(Default)]
pub struct Clients(HashMap<Uuid, u8>);

impl Clients {
    /// The devices and the measurement of each are from one report, and so of one boot.
    pub fn running(&mut self, folders: &Folders, service: &Service) -> Vec<(Plug, Seat)> {
        (self.0).retain(|link, _| service.clients.iter().any(|it| it.link == *link));
        let running = service.clients.iter().filter_map(|client| {
            let report: MachineReport = documents::read(&folders.report(client.machine)).ok()?;
            matches!(report.state, MachineState::Running | MachineState::Paused).then_some(())?;
            let slot = self.slot_of(client.link)?;
            let card = client.card.as_ref().map(|card| Card {
                mtu: card.port.mtu,
                addresses: card.addresses.clone(),
                routes: card.routes.clone(),
                dns_servers: card.dns_servers.clone(),
            });
            let plug = Plug {
                slot,
                bell: links::bell(folders, client.machine, report.boot, client.link),
                port: client.card.as_ref().map(|it| (it.port.id, it.port.mac)),
                card: card.clone(),
            };
            let seat = Seat {
                link: client.link,
                slot,
                views: client.views.clone(),
                trust: trust(&service.policy, report.measurement),
                card,
            };
            Some((plug, seat))
        });
        running.collect()
    }

    fn slot_of(&mut self, link: Uuid) -> Option<u8> {
        let is_free = |slot: &u8| self.0.values().all(|taken| taken != slot);
        let slot = self
            .0
            .get(&link)
            .copied()
            .or_else(|| SLOTS.clone().find(is_free))?;
        Some(*self.0.entry(link).or_insert(slot))
    }
}

fn trust(policy: &Policy, measurement: Option<String>) -> Trust {
    let boot = (policy.boots.iter()).find(|it| Some(&it.measurement) == measurement.as_ref());
    Trust {
        level: boot.map_or(0, |it| it.level),
        labels: policy.labels.clone(),
        measurement,
    }
}
