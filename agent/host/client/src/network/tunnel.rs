//! The guest's network device.

use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::{fs, io};

use ipnet::IpNet;
use tun_tap::{Iface, Mode};

use crate::{about, run, say};

const NAME: &str = "falsework0";
/// No datagram is ever cut into fragments.
pub const MTU: usize = 65_535;
/// A card that the VM has too keeps its own default route.
const METRIC: u32 = 4096;
const RESOLVERS: &str = "/etc/resolv.conf";
const OUR_MARK: &str = "# Written by falsework-link.\n";

pub struct Tunnel(Iface);

impl Tunnel {
    pub fn open() -> io::Result<Self> {
        let device = Iface::without_packet_info(NAME, Mode::Tun);
        let tunnel = Self(device.map_err(|it| about("cannot make a tunnel device", it))?);
        rustix::io::ioctl_fionbio(&tunnel, true)?;
        Ok(tunnel)
    }

    pub fn configure(&self, addresses: &[IpNet], dns_servers: &[IpAddr]) -> io::Result<()> {
        run(&format!("ip address flush dev {NAME}"))?;
        run(&format!("ip link set {NAME} mtu {MTU} up"))?;
        for address in addresses {
            let (version, all) = match address {
                IpNet::V4(_) => (4, "0.0.0.0/0"),
                IpNet::V6(_) => (6, "::/0"),
            };
            // A guest may have switched one version off.
            let _ = run(&format!("ip address add {address} dev {NAME}"))
                .and_then(|()| {
                    run(&format!(
                        "ip -{version} route replace {all} dev {NAME} metric {METRIC}"
                    ))
                })
                .inspect_err(|error| say!("{error}"));
        }
        // The tenant's own choice stands.
        let old = fs::read_to_string(RESOLVERS).unwrap_or_default();
        let is_free =
            old.starts_with(OUR_MARK) || !old.lines().any(|it| it.starts_with("nameserver"));
        if is_free && !dns_servers.is_empty() {
            let lines =
                String::from_iter(dns_servers.iter().map(|it| format!("nameserver {it}\n")));
            let written = fs::write(RESOLVERS, format!("{OUR_MARK}{lines}"));
            written.unwrap_or_else(|error| say!("cannot write {RESOLVERS}: {error}"));
        }
        Ok(())
    }

    pub fn receive<'b>(&self, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        self.0.recv(buffer).ok().map(|length| &buffer[..length])
    }

    /// The kernel may drop it, as a network may.
    pub fn send(&self, packet: &[u8]) {
        let _ = self.0.send(packet);
    }
}

impl AsFd for Tunnel {
    #[expect(unsafe_code, reason = "the library gives only the number")]
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: The device keeps it open for as long as it is borrowed.
        unsafe { BorrowedFd::borrow_raw(self.0.as_raw_fd()) }
    }
}
