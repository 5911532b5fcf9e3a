//! What a service VM and its keeper say on a port of their own: a line of JSON each, in turns.

use std::net::IpAddr;
use std::ops::RangeInclusive;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub const VERSION: u32 = 1;
/// The name of the virtio-serial port.
pub const PORT: &str = "falsework.control";
/// Each client has a slot of the root bus: its region is function 0, and its card function 1.
pub const SLOTS: RangeInclusive<u8> = 4..=31;
/// A file service's memory that outlives its VM, for what its disk does not have yet.
pub const TAIL_SLOT: u8 = 3;
pub const TAIL_BYTES: usize = 16 << 20;

/// All that a service is to know. Each is answered by a [`Status`], once it is in force.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Brief {
    pub version: u32,
    /// A file service's. It stays the same for as long as the VM runs.
    pub upstream: Option<Upstream>,
    pub firewall: Vec<FirewallRule>,
    pub seats: Vec<Seat>,
}

/// How a file service reaches the control plane and the store, and as whom.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Upstream {
    pub url: String,
    pub store_url: String,
    pub name: String,
    pub token: String,
}

/// One boot of one client, whose devices are plugged in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub link: Uuid,
    pub slot: u8,
    pub views: Vec<View>,
    pub trust: Trust,
    pub card: Option<Card>,
}

/// A mount, and what its client calls it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub tag: String,
    pub mount: Uuid,
}

/// What decides which labelled files a client may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trust {
    pub measurement: Option<String>,
    pub level: u8,
    pub labels: Vec<LabelRule>,
}

/// The least level that may read, and that may write. Null for nobody.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabelRule {
    pub label: String,
    pub read: Option<u8>,
    pub write: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Use {
    Read,
    Write,
}

impl Trust {
    /// The least level that would do. A label that is not listed is closed to all.
    pub fn needed(&self, label: &str, access: Use) -> Option<u8> {
        let rule = self.labels.iter().find(|rule| rule.label == label)?;
        match access {
            Use::Read => rule.read,
            Use::Write => rule.write,
        }
    }

    pub fn allows(&self, label: &str, access: Use) -> bool {
        (self.needed(label, access)).is_some_and(|needed| self.level >= needed)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub mtu: u32,
    /// Each with its subnet's prefix length.
    pub addresses: Vec<IpNet>,
    pub routes: Vec<Route>,
    pub dns_servers: Vec<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub to: IpNet,
    pub gateway: IpAddr,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FirewallRule {
    pub action: Action,
    pub direction: Direction,
    pub protocol: Protocol,
    /// The other end, or null for any.
    pub peer: Option<IpNet>,
    /// The ports that are connected or sent to.
    pub first_port: u16,
    pub last_port: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Allow,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    In,
    Out,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Tcp,
    Udp,
    Any,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub clients: Vec<Presence>,
    /// Those since the last status, each with how often it happened.
    pub refusals: Vec<(Refusal, u64)>,
    /// What of the brief could not be done.
    pub trouble: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    pub link: Uuid,
    pub is_connected: bool,
    pub requests: u64,
    /// Why it was cut off in the last minute, if it was.
    pub trouble: String,
}

impl Presence {
    pub fn of(seat: &Seat, link: &crate::Link, requests: u64) -> Self {
        let fault = link.fault_within(std::time::Duration::from_secs(60));
        Self {
            link: seat.link,
            is_connected: link.is_up(),
            requests,
            trouble: fault.map(|it| it.to_string()).unwrap_or_default(),
        }
    }
}

/// A use of a labelled file that the client's trust did not allow.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Refusal {
    pub link: Uuid,
    pub tag: String,
    pub path: String,
    pub label: String,
    pub access: Use,
    pub measurement: Option<String>,
    pub level: u8,
    pub needed: Option<u8>,
}
