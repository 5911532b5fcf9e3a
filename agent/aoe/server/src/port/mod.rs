//! Raw Ethernet on Linux, a batch of frames at a time. All of the server's unsafe code is here.

mod backlog;
#[allow(unsafe_code)]
mod inbox;
#[allow(unsafe_code)]
mod interface;
#[allow(unsafe_code)]
mod mapping;
mod moderator;
mod outgoing;
#[allow(unsafe_code)]
mod socket;
mod spread;

use std::io;

use falsework_aoe_wire::Mac;

pub(crate) use self::mapping::Mapping;
pub use self::{
    backlog::Backlog,
    inbox::{Inbox, Ring},
    interface::{Interface, Watched},
    moderator::Moderator,
    outgoing::Outgoing,
    socket::{Congestion, Socket},
    spread::Spread,
};

/// The largest MTU that is used, whatever the interface allows.
pub const MAX_MTU: usize = 9216;

/// Why an interface cannot be served on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum PortError {
    #[error("there is no interface named {0:?}")]
    Missing(String),
    #[error("the interface {0} is not an Ethernet interface")]
    NotEthernet(String),
    #[error("the interface {0} has an MTU of {1}, and AoE needs 1280 or more")]
    SmallMtu(String, usize),
    #[error("the interface {0} was removed")]
    Removed(String),
    #[error("raw Ethernet needs root, or the capability CAP_NET_RAW")]
    Forbidden,
    #[error("the packet socket failed: {0}")]
    Socket(io::Error),
}

impl From<io::Error> for PortError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied => Self::Forbidden,
            _ => Self::Socket(error),
        }
    }
}

/// The result of a system call that fails with -1.
fn check(result: libc::c_int) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// Reads an address, with colons, dashes, dots or nothing between its digits.
pub fn parse_mac(text: &str) -> Result<Mac, String> {
    hex::FromHex::from_hex(text.trim().replace([':', '-', '.'], ""))
        .map_err(|_| format!("{text:?} is not a MAC address"))
}

/// Writes an address in lower case, with colons.
pub fn mac_text(mac: Mac) -> String {
    mac.map(|byte| format!("{byte:02x}")).join(":")
}
