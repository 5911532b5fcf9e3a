use std::io::{Read, Write};
use std::net::{IpAddr, Ipv6Addr};
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixStream};

use fastrand::Rng;

use super::filter::may_send;
use super::*;
use crate::folders;
use crate::orders::Share;

const EVERYONE: [u8; 6] = [0xff; 6];

fn port(project: u8, number: u8, vlan: Option<u16>) -> Port {
    let id = Uuid::new_v4();
    Port {
        id,
        mac: [0x06, 0xfa, 0, project, 0, number],
        vlan,
        mtu: 1500,
        addresses: Some(vec![[10, 0, 0, number].into(), six(number).into()]),
        share: Share {
            interface: id,
            guarantee: 0,
            limit: None,
            weight: 1,
        },
    }
}

fn six(number: u8) -> Ipv6Addr {
    Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, number.into())
}

fn frame(from: &Port, to: [u8; 6], kind: u16, packet: &[u8]) -> Vec<u8> {
    [&to[..], &from.mac, &kind.to_be_bytes(), packet].concat()
}

fn udp(from: &Port, to: [u8; 6], source: [u8; 4], ports: [u8; 2]) -> Vec<u8> {
    let header = [0x45, 0, 0, 28, 0, 0, 0, 0, 64, 17, 0, 0];
    let rest = [10, 0, 0, 99, 0, ports[0], 0, ports[1], 0, 8, 0, 0];
    frame(from, to, 0x0800, &[&header[..], &source, &rest].concat())
}

fn arp(from: &Port, mac: [u8; 6], address: [u8; 4]) -> Vec<u8> {
    let packet = [&[0, 1, 8, 0, 6, 4, 0, 2][..], &mac, &address, &[0; 10]].concat();
    frame(from, EVERYONE, 0x0806, &packet)
}

fn ipv6(from: &Port, source: Ipv6Addr, protocol: u8, rest: &[u8]) -> Vec<u8> {
    let header = [0x60, 0, 0, 0, 0, rest.len() as u8, protocol, 255];
    let packet = [&header[..], &source.octets(), &six(99).octets(), rest].concat();
    frame(from, EVERYONE, 0x86dd, &packet)
}

fn advertisement(target: Ipv6Addr) -> Vec<u8> {
    [&[136, 0, 0, 0, 0, 0, 0, 0][..], &target.octets()].concat()
}

fn honest(me: &Port) -> Vec<Vec<u8>> {
    let link_local = "fe80::4fa:ff:fe01:1".parse().unwrap();
    vec![
        udp(me, EVERYONE, [10, 0, 0, 1], [53, 53]),
        udp(me, EVERYONE, [0; 4], [68, 67]),
        arp(me, me.mac, [10, 0, 0, 1]),
        arp(me, me.mac, [0; 4]),
        ipv6(me, six(1), 58, &advertisement(six(1))),
        ipv6(me, link_local, 58, &advertisement(link_local)),
        ipv6(me, Ipv6Addr::UNSPECIFIED, 58, &[135; 24]),
        ipv6(me, six(1), 0, &[17, 0, 0, 0, 0, 0, 0, 0, 0, 53, 0, 53]),
    ]
}

#[test]
fn a_guest_speaks_only_for_itself() {
    let (me, other) = (port(1, 1, None), port(1, 2, None));
    for frame in honest(&me) {
        assert!(may_send(&me, &frame), "{frame:x?}");
    }
    let behind_options = |rest: &[u8]| [&[58, 0, 0, 0, 0, 0, 0, 0], rest].concat();
    let inner = udp(&me, EVERYONE, [10, 0, 0, 1], [1, 1]);
    let forged = [
        udp(&other, EVERYONE, [10, 0, 0, 1], [53, 53]),
        udp(&me, EVERYONE, [10, 0, 0, 2], [53, 53]),
        udp(&me, EVERYONE, [0; 4], [53, 53]),
        udp(&me, EVERYONE, [10, 0, 0, 1], [67, 68]),
        arp(&me, me.mac, [10, 0, 0, 2]),
        arp(&me, other.mac, [10, 0, 0, 1]),
        ipv6(&me, six(2), 6, &[0; 20]),
        ipv6(&me, six(1), 58, &advertisement(six(2))),
        ipv6(&me, six(1), 60, &behind_options(&advertisement(six(2)))),
        ipv6(&me, six(1), 44, &behind_options(&[134; 16])),
        ipv6(&me, six(1), 44, &behind_options(&[])),
        ipv6(&me, six(1), 17, &[2, 35, 2, 34, 0, 8, 0, 0]),
        frame(&me, EVERYONE, 0x8100, &[&[0, 7], &inner[12..]].concat()),
        frame(&me, EVERYONE, 0x88a2, &[0; 46]),
        [&inner[..], &[0; 1500]].concat(),
    ];
    for frame in forged {
        assert!(!may_send(&me, &frame), "{frame:x?}");
    }
}

#[test]
fn no_mangled_frame_passes_with_a_source_of_another() {
    let (me, mut random) = (port(1, 1, None), Rng::with_seed(1));
    let samples = honest(&me);
    for _ in 0..300_000 {
        let mut frame = samples[random.usize(..samples.len())].clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..frame.len());
            frame[at] = random.choice([0, 17, 44, 58, 255, frame[at] ^ 1]).unwrap();
        }
        frame.truncate(random.usize(..2 * frame.len()));
        if may_send(&me, &frame) {
            let source: IpAddr = match frame[12..14] {
                [8, 0] => (*frame[26..].first_chunk::<4>().unwrap()).into(),
                [8, 6] => (*frame[28..].first_chunk::<4>().unwrap()).into(),
                _ => (*frame[22..].first_chunk::<16>().unwrap()).into(),
            };
            let own = ["10.0.0.1", "2001:db8::1", "fe80::4fa:ff:fe01:1"];
            assert!(source.is_unspecified() || own.contains(&source.to_string().as_str()));
            assert_eq!(frame[6..12], me.mac);
        }
    }
}

/// A switch, the far end of its uplink, and a guest for each port.
struct Bench {
    switch: Switch,
    trunk: UnixDatagram,
    guests: Vec<UnixStream>,
}

impl Bench {
    fn new(ports: &[Port]) -> Self {
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        let (state, run) = (folder.path().into(), folder.path().into());
        let folders = Folders { state, run }.create().unwrap();
        let listen = |port: &Port| folders::listen(&folders.port(port.id)).unwrap();
        let listeners = Vec::from_iter(ports.iter().map(listen));
        let (tap, trunk) = UnixDatagram::pair().unwrap();
        tap.set_nonblocking(true).unwrap();
        trunk.set_nonblocking(true).unwrap();
        let mut switch = Switch {
            uplink: Some(Uplink(OwnedFd::from(tap).into())),
            ..Switch::default()
        };
        switch.follow(&folders, Capacity::default(), ports.iter());
        let guests = Vec::from_iter(listeners.iter().map(|it| it.accept().unwrap().0));
        (guests.iter()).for_each(|guest| guest.set_nonblocking(true).unwrap());
        Self {
            switch,
            trunk,
            guests,
        }
    }

    fn send(&mut self, guest: usize, frame: &[u8]) {
        let framed = [&(frame.len() as u32).to_be_bytes(), frame].concat();
        self.guests[guest].write_all(&framed).unwrap();
    }

    /// The guests that then have exactly this frame, and what the trunk has.
    fn outcome(&mut self, frame: &[u8]) -> (Vec<usize>, Option<Vec<u8>>) {
        let mut buffer = [0; 2000];
        for _ in 0..3 {
            self.switch.bring_in(&mut buffer);
            self.switch.send_out(&mut buffer);
            self.switch.wait(Duration::ZERO);
        }
        let heard = (0..self.guests.len()).filter(|guest| {
            let length = self.guests[*guest].read(&mut buffer).unwrap_or(0);
            assert!(length == 0 || buffer[4..length] == *frame);
            length != 0
        });
        let heard = heard.collect();
        let length = self.trunk.recv(&mut buffer).ok();
        (heard, length.map(|length| buffer[..length].into()))
    }
}

fn tagged(frame: &[u8], vlan: u8) -> Vec<u8> {
    [&frame[..12], &[0x81, 0, 0, vlan], &frame[12..]].concat()
}

#[test]
fn frames_stay_within_their_vlan_and_their_project() {
    let seven = Some(7);
    let ports = [(1, 1, seven), (1, 2, seven), (1, 3, None), (2, 4, seven)];
    let ports = ports.map(|(project, number, vlan)| port(project, number, vlan));
    let mut bench = Bench::new(&ports);
    for (to, heard, leaves) in [
        (EVERYONE, vec![1], true),
        (ports[1].mac, vec![1], false),
        (ports[2].mac, vec![], true),
        (ports[3].mac, vec![], false),
    ] {
        let frame = udp(&ports[0], to, [10, 0, 0, 1], [9, 9]);
        bench.send(0, &frame);
        assert_eq!(
            bench.outcome(&frame),
            (heard, leaves.then(|| tagged(&frame, 7)))
        );
    }

    let mut server = port(0, 9, None);
    server.mac = [0x52, 0x54, 0, 0, 0, 9];
    for (sender, vlan, heard) in [
        (&server, seven, vec![0, 1, 3]),
        (&server, None, vec![2]),
        (&server, Some(8), vec![]),
        (&port(2, 9, None), seven, vec![3]),
    ] {
        let frame = udp(sender, EVERYONE, [10, 0, 0, 9], [9, 9]);
        let sent = vlan.map_or(frame.clone(), |vlan| tagged(&frame, vlan as u8));
        bench.trunk.send(&sent).unwrap();
        assert_eq!(bench.outcome(&frame), (heard, None));
    }
}

#[test]
fn a_card_that_sends_nonsense_is_unplugged_alone() {
    let ports = [1, 2, 3].map(|number| port(1, number, None));
    let mut bench = Bench::new(&ports);
    bench.guests[2].write_all(&[0xff; 80 << 10]).unwrap();
    let frame = udp(&ports[0], ports[1].mac, [10, 0, 0, 1], [9, 9]);
    bench.send(0, &frame);
    assert_eq!(bench.outcome(&frame), (vec![1], None));
    assert_eq!(bench.switch.plugs.len(), 2);
}
