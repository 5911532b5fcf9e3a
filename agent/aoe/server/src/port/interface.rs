//! An interface's address and MTU, which may change while the server runs.

use std::{convert::Infallible, io, mem, os::fd::AsRawFd, thread, time::Duration};

use falsework_aoe_wire::Mac;
use parking_lot::RwLock;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};

use super::{MAX_MTU, PortError, check};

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
            describe(name).map_err(|error| match error.raw_os_error() {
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

/// An interface of this network namespace, and whether it is Ethernet (netdevice(7)).
fn describe(name: &str) -> io::Result<(Interface, bool)> {
    if name.len() >= libc::IFNAMSIZ {
        return Err(io::Error::from_raw_os_error(libc::ENODEV));
    }
    let socket = socket_with(
        AddressFamily::UNIX,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        None,
    )?;
    let ask = |question| {
        // SAFETY: zeros are a valid `ifreq`.
        let mut request: libc::ifreq = unsafe { mem::zeroed() };
        request
            .ifr_name
            .iter_mut()
            .zip(name.bytes())
            .for_each(|(to, from)| *to = from as _);
        // SAFETY: each question below takes an `ifreq`, and this one's name ends in a zero.
        check(unsafe { libc::ioctl(socket.as_raw_fd(), question as _, &mut request) })
            .map(|_| request.ifr_ifru)
    };
    let (index, mtu, address) = (
        ask(libc::SIOCGIFINDEX)?,
        ask(libc::SIOCGIFMTU)?,
        ask(libc::SIOCGIFHWADDR)?,
    );
    // SAFETY: each is the field that its question fills in.
    let (index, mtu, address) = unsafe { (index.ifru_ifindex, mtu.ifru_mtu, address.ifru_hwaddr) };
    let mac = std::array::from_fn(|at| address.sa_data[at] as u8);
    Ok((
        Interface {
            index: index as u32,
            mac,
            mtu: mtu as usize,
        },
        address.sa_family == libc::ARPHRD_ETHER,
    ))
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
