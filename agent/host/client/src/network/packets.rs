//! Sorts the guest's packets, and wraps datagrams for it.

use std::net::{IpAddr, SocketAddr};

use smoltcp::phy::ChecksumCapabilities;
use smoltcp::wire::{
    IpProtocol, IpRepr, Ipv4Packet, Ipv6Packet, TcpPacket, UDP_HEADER_LEN, UdpPacket, UdpRepr,
};

use super::tunnel::MTU;

const HOP_LIMIT: u8 = 64;

#[derive(Debug, PartialEq)]
pub enum Packet<'p> {
    /// TCP's first.
    Opening {
        from: SocketAddr,
        to: SocketAddr,
    },
    Segment {
        from: SocketAddr,
        to: SocketAddr,
    },
    Datagram {
        from: SocketAddr,
        to: SocketAddr,
        payload: &'p [u8],
    },
}

impl<'p> Packet<'p> {
    /// Nothing but TCP and UDP is carried.
    pub fn parse(bytes: &'p [u8]) -> Option<Self> {
        let (from, to, protocol, rest): (IpAddr, IpAddr, _, _) = match bytes.first()? >> 4 {
            4 => {
                let it = Ipv4Packet::new_checked(bytes).ok()?;
                (
                    it.src_addr().into(),
                    it.dst_addr().into(),
                    it.next_header(),
                    it.payload(),
                )
            }
            _ => {
                let it = Ipv6Packet::new_checked(bytes).ok()?;
                (
                    it.src_addr().into(),
                    it.dst_addr().into(),
                    it.next_header(),
                    it.payload(),
                )
            }
        };
        match protocol {
            IpProtocol::Tcp => {
                let it = TcpPacket::new_checked(rest).ok()?;
                let (from, to) = ((from, it.src_port()).into(), (to, it.dst_port()).into());
                Some(match it.syn() && !it.ack() {
                    true => Self::Opening { from, to },
                    false => Self::Segment { from, to },
                })
            }
            IpProtocol::Udp => {
                let it = UdpPacket::new_checked(rest).ok()?;
                let (from, to) = ((from, it.src_port()).into(), (to, it.dst_port()).into());
                let payload = it.payload();
                Some(Self::Datagram { from, to, payload })
            }
            _ => None,
        }
    }
}

pub fn datagram(from: SocketAddr, to: SocketAddr, payload: &[u8]) -> Option<Vec<u8>> {
    (from.is_ipv4() == to.is_ipv4()).then_some(())?;
    let (source, target, sums) = (
        from.ip().into(),
        to.ip().into(),
        ChecksumCapabilities::default(),
    );
    let head = IpRepr::new(
        source,
        target,
        IpProtocol::Udp,
        UDP_HEADER_LEN + payload.len(),
        HOP_LIMIT,
    );
    let mut packet = (head.buffer_len() <= MTU).then(|| vec![0; head.buffer_len()])?;
    head.emit(&mut packet[..], &sums);
    let (src_port, dst_port) = (from.port(), to.port());
    let mut body = UdpPacket::new_unchecked(&mut packet[head.header_len()..]);
    let fill = |room: &mut [u8]| room.copy_from_slice(payload);
    UdpRepr { src_port, dst_port }.emit(&mut body, &source, &target, payload.len(), fill, &sums);
    Some(packet)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_datagram_reads_back_and_no_part_of_it_passes_for_one() {
        for (from, to) in [
            ("192.0.2.1:53", "192.0.2.2:9"),
            ("[2001:db8::1]:53", "[2001:db8::2]:9"),
        ] {
            let (from, to, payload) = (from.parse().unwrap(), to.parse().unwrap(), &b"hello"[..]);
            let packet = datagram(from, to, payload).unwrap();
            assert_eq!(
                Packet::parse(&packet),
                Some(Packet::Datagram { from, to, payload })
            );
            assert!((0..packet.len()).all(|length| Packet::parse(&packet[..length]).is_none()));
            assert_eq!(datagram(from, to, &[0; MTU]), None);
        }
    }
}
