//! What is said. On a link, a message is a value in postcard's encoding, and then its payload.
//!
//! The order of variants and fields is part of the format.
#![expect(missing_docs, reason = "only what a name does not say is explained")]

pub mod control;
pub mod files;
pub mod sockets;

use std::net::IpAddr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// A service's first message in each session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Greeting {
    Files {
        /// While it is the same, no change that was acknowledged has been lost.
        era: u64,
    },
    Network {
        addresses: Vec<IpNet>,
        dns_servers: Vec<IpAddr>,
    },
}
