//! An interface's address and MTU, which may change while the server runs.

use std::{convert::Infallible, thread, time::Duration};

use falsework_aoe_wire::Mac;
use parking_lot::RwLock;

use super::{MAX_MTU, PortError, socket};

const MIN_MTU: usize = 1280;
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// An Ethernet interface at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The kernel's number for it.
    pub index: u32,
    /// Its address.
    pub mac: Mac,
    /// Its MTU, up to [`MAX_MTU`].
    pub mtu: usize,
}

impl Interface {
    /// Asks the kernel.
    pub fn find(name: &str) -> Result<Self, PortError> {
        let (interface, is_ethernet) =
            socket::describe(name).map_err(|error| match error.raw_os_error() {
                Some(libc::ENODEV) => PortError::Missing(name.into()),
                _ => error.into(),
            })?;
        if !is_ethernet {
            return Err(PortError::NotEthernet(name.into()));
        }
        if interface.mtu < MIN_MTU {
            return Err(PortError::SmallMtu(name.into(), interface.mtu));
        }
        Ok(Self {
            mtu: interface.mtu.min(MAX_MTU),
            ..interface
        })
    }
}

/// An interface that threads share. A bridge, for one, takes a new address as ports join it.
pub struct Watched {
    name: String,
    current: RwLock<Interface>,
}

impl Watched {
    /// Finds the interface.
    pub fn new(name: &str) -> Result<Self, PortError> {
        Ok(Self {
            current: RwLock::new(Interface::find(name)?),
            name: name.into(),
        })
    }

    /// The interface as it was last seen.
    pub fn get(&self) -> Interface {
        *self.current.read()
    }

    /// Keeps [`Self::get`] current, until the interface is gone and its sockets are dead.
    pub fn watch(&self, mut changed: impl FnMut()) -> Result<Infallible, PortError> {
        loop {
            thread::sleep(WATCH_INTERVAL);
            let (before, now) = (self.get(), Interface::find(&self.name));
            match now {
                Ok(now) if now == before => {}
                Ok(now) if now.index == before.index => {
                    *self.current.write() = now;
                    changed();
                }
                Ok(_) | Err(PortError::Missing(_)) => {
                    return Err(PortError::Removed(self.name.clone()));
                }
                Err(error) => return Err(error),
            }
        }
    }
}
