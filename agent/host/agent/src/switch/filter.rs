//! What a guest may send, and whom it may hear.

use std::net::{IpAddr, Ipv6Addr};

use crate::orders::Port;

pub const HEADER_BYTES: usize = 14;
/// A VM's MAC is this, its project's number in 16 bits, and its own.
const PREFIX: [u8; 2] = [0x06, 0xfa];

const IPV4: u16 = 0x0800;
const ARP: u16 = 0x0806;
const IPV6: u16 = 0x86dd;
/// Ethernet and IPv4, with the lengths of their addresses.
const ARP_KIND: [u8; 6] = [0, 1, 8, 0, 6, 4];

const UDP: u8 = 17;
const FRAGMENT: u8 = 44;
const AUTHENTICATION: u8 = 51;
const ICMPV6: u8 = 58;
/// Hop by hop, routing, and destination options.
const OPTIONS: [u8; 3] = [0, 43, 60];

const DHCP_SERVER: u16 = 67;
const DHCPV6_SERVER: u16 = 547;
const ROUTER_ADVERTISEMENT: u8 = 134;
const NEIGHBOUR_ADVERTISEMENT: u8 = 136;
const REDIRECT: u8 = 137;

/// Only IP and ARP pass, from the port's own addresses, and never as a router or a DHCP server.
pub fn may_send(port: &Port, frame: &[u8]) -> bool {
    let judge = || {
        let (header, packet) = frame.split_at_checked(HEADER_BYTES)?;
        let is_sound = match u16::from_be_bytes(field(header, 12)?) {
            ARP => arp(port, packet)?,
            IPV4 => ipv4(port, packet)?,
            IPV6 => ipv6(port, packet)?,
            _ => false,
        };
        Some(is_sound && field(header, 6)? == port.mac && packet.len() <= port.mtu as usize)
    };
    judge().unwrap_or(false)
}

/// Nothing that another project's VM sent is delivered, on whichever host that runs.
pub fn may_hear(port: &Port, frame: &[u8]) -> bool {
    field::<6>(frame, 6).is_some_and(|source| {
        source != port.mac && (source[..2] != PREFIX || source[..4] == port.mac[..4])
    })
}

fn owns(port: &Port, address: impl Into<IpAddr>) -> bool {
    let address = address.into();
    address == link_local(port.mac)
        || (port.addresses.as_ref()).is_none_or(|own| own.contains(&address))
}

/// By modified EUI-64 (RFC 4291, appendix A).
fn link_local([a, b, c, d, e, f]: [u8; 6]) -> Ipv6Addr {
    Ipv6Addr::from_bits(
        0xfe80 << 112 | u128::from(u64::from_be_bytes([a ^ 2, b, c, 0xff, 0xfe, d, e, f])),
    )
}

fn arp(port: &Port, packet: &[u8]) -> Option<bool> {
    let sender = field::<4>(packet, 14)?;
    let is_own = field(packet, 8)? == port.mac && (sender == [0; 4] || owns(port, sender));
    Some(field(packet, 0)? == ARP_KIND && is_own)
}

fn ipv4(port: &Port, packet: &[u8]) -> Option<bool> {
    let (source, header_bytes) = (field::<4>(packet, 12)?, usize::from(packet[0] & 15) * 4);
    let is_first_fragment = u16::from_be_bytes(field(packet, 6)?) & 0x1fff == 0;
    if packet[9] != UDP || !is_first_fragment {
        return Some(owns(port, source));
    }
    let [from, to] = [0, 2].map(|at| field(packet, header_bytes + at).map(u16::from_be_bytes));
    let asks_for_address = source == [0; 4] && to? == DHCP_SERVER;
    Some(from? != DHCP_SERVER && (owns(port, source) || asks_for_address))
}

fn ipv6(port: &Port, packet: &[u8]) -> Option<bool> {
    let source = field::<16>(packet, 8)?;
    let (is_own, mut protocol, mut rest) = (owns(port, source), packet[6], packet.get(40..)?);
    loop {
        let length = match protocol {
            FRAGMENT if u16::from_be_bytes(field(rest, 2)?) >> 3 != 0 => return Some(is_own),
            FRAGMENT => 8,
            AUTHENTICATION => 4 * (usize::from(*rest.get(1)?) + 2),
            _ if OPTIONS.contains(&protocol) => 8 * (usize::from(*rest.get(1)?) + 1),
            _ => break,
        };
        (protocol, rest) = (*rest.first()?, rest.get(length..)?);
    }
    Some(match protocol {
        UDP => is_own && u16::from_be_bytes(field(rest, 0)?) != DHCPV6_SERVER,
        ICMPV6 => match *rest.first()? {
            ROUTER_ADVERTISEMENT | REDIRECT => false,
            NEIGHBOUR_ADVERTISEMENT => is_own && owns(port, field::<16>(rest, 8)?),
            // Before a guest has an address, it asks from none whether that is taken.
            _ => is_own || source == [0; 16],
        },
        _ => is_own,
    })
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}
