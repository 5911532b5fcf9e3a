//! What the control plane wants of a host. `docs/agent-api.md` has the rules.

use std::net::IpAddr;

use falsework_disk_tree::Hash;
pub use falsework_link::wire::control::{FirewallRule, LabelRule, Route, View};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The hash that names a disk's content in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RootName(#[serde(with = "hex")] pub Hash);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Orders {
    /// The name under which the host's own host manager syncs.
    pub file_host: String,
    pub store_url: String,
    /// The right to fetch and add the store's objects.
    pub grant: String,
    pub disk_capacity: Capacity,
    pub network_capacity: Capacity,
    pub machines: Vec<Machine>,
    pub services: Vec<Service>,
    pub volumes: Vec<Volume>,
    /// Machines, services and volumes whose files are to go. Nothing goes for being unlisted.
    pub discard: Vec<Uuid>,
}

/// What all the host's interfaces of one kind share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Capacity {
    pub bytes_per_second: Option<u64>,
    /// If not, the first to come is the first to be served.
    pub is_enforced: bool,
}

/// One interface's part of a [`Capacity`], in bytes a second.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Share {
    /// The interface, which outlasts the volumes that stand behind it in turn.
    pub interface: Uuid,
    pub guarantee: u64,
    pub limit: Option<u64>,
    pub weight: u32,
}

/// A tenant's VM.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Machine {
    pub id: Uuid,
    pub power: Power,
    /// Raised for each start. A guest that switches itself off stays off until then.
    pub start: u64,
    /// The API request that last changed its power.
    #[serde(default)]
    pub request_id: String,
    pub cpus: u32,
    pub memory_bytes: u64,
    pub is_uefi: bool,
    pub sector_size: u32,
    /// Names the installation. A new one has a new config drive, TPM and firmware settings.
    pub seed: Uuid,
    /// Opens its serial console.
    pub key: String,
    pub disk: DiskPlace,
    pub ports: Vec<Port>,
    /// Mounts of the host's own host manager, by virtio-fs.
    pub views: Vec<View>,
    pub links: Vec<Link>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Power {
    On,
    /// Its CPUs stand still, for a snapshot.
    Paused,
    /// Its power button is pressed.
    ShuttingDown,
    Off,
}

/// Where a machine's disk is served.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct DiskPlace {
    pub volume: Uuid,
    pub key: String,
    /// The other host's `HOST:PORT`, unless it is this one.
    pub address: Option<String>,
}

/// A network card's place on the switch. QEMU listens for the switch at `Folders::port`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Port {
    pub id: Uuid,
    #[serde(with = "hex")]
    pub mac: [u8; 6],
    pub vlan: Option<u16>,
    pub mtu: u32,
    /// All that it may send from. Null on a network whose addresses the site's DHCP gives out.
    pub addresses: Option<Vec<IpAddr>>,
    pub share: Share,
}

/// A machine's shared memory with one service.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Link {
    pub id: Uuid,
    pub service: Uuid,
}

/// A service VM. It is kept running for as long as it is listed.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Service {
    pub id: Uuid,
    pub kind: ServiceKind,
    /// Raised to restart it.
    pub start: u64,
    /// The digest of the service image to run, which the agent fetches into `Folders::release`.
    pub release: String,
    pub cpus: u32,
    pub memory_bytes: u64,
    /// A file service syncs with the control plane as this file host, with this token.
    pub file_host: String,
    pub token: String,
    pub policy: Policy,
    /// The first that matches decides. With none, what goes out passes and what comes in does not.
    pub firewall: Vec<FirewallRule>,
    pub clients: Vec<Client>,
    /// The denials of the last report that the control plane has stored.
    pub audited: Vec<Uuid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ServiceKind {
    File,
    Network,
}

/// A boot that is not listed has level 0. A label that is not listed is closed to all.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Policy {
    pub boots: Vec<TrustedBoot>,
    pub labels: Vec<LabelRule>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct TrustedBoot {
    pub measurement: String,
    pub level: u8,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Client {
    pub link: Uuid,
    pub machine: Uuid,
    /// For a file service: its mounts, whose protocol is `link`.
    pub views: Vec<View>,
    /// For a network service: the card that the machine would have had, which the service gets.
    pub card: Option<Card>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Card {
    pub port: Port,
    /// Each address with its subnet's prefix length.
    pub addresses: Vec<IpNet>,
    pub routes: Vec<Route>,
    pub dns_servers: Vec<IpAddr>,
}

/// A disk on this host: a root in the store, and what was written since.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Volume {
    pub id: Uuid,
    /// Lets another host use it.
    pub key: String,
    pub size_bytes: u64,
    /// What it begins as, and later what its last seal landed as.
    pub root: RootName,
    /// Raised to have all that was written so far sent to the store.
    pub seal: u64,
    /// The last seal that has landed.
    pub landed: u64,
    /// Raised when a collection has taken objects of the seal, which must be sent again.
    pub attempt: u64,
    /// It is leaving the host, so it is served no more from before `seal`.
    pub is_closed: bool,
    /// No host has ever reported it, so it may be made. Otherwise missing files are an error.
    pub is_new: bool,
    pub share: Share,
}

impl Orders {
    pub fn machine(&self, id: Uuid) -> Option<&Machine> {
        self.machines.iter().find(|machine| machine.id == id)
    }

    /// Every card on the host, be it in a machine or in a service.
    pub fn ports(&self) -> impl Iterator<Item = &Port> {
        let clients = self.services.iter().flat_map(|service| &service.clients);
        let lent = clients.filter_map(|client| Some(&client.card.as_ref()?.port));
        (self.machines.iter().flat_map(|machine| &machine.ports)).chain(lent)
    }
}
