//! Replies that borrow from a real file, and so are read only as the kernel sends them.

use std::{fs::File, io::Write};

use falsework_aoe::{
    port::{Congestion, Interface, Outgoing, Ring, Socket},
    target::{Access, Disk, Responder, Target},
};
use falsework_aoe_wire::frame::Address;
use fastrand::Rng;

use crate::{ata::*, segment::*};

const SECTORS: u64 = 1024;

struct Rig<'a> {
    responder: Responder<'a>,
    socket: Socket,
    port: Port,
    /// The sends in which some frame borrowed.
    loans: usize,
}

impl Rig<'_> {
    /// Gives the test a file that has been read often enough to be lent, and its content.
    fn run(test: impl FnOnce(Rig, File, Vec<u8>)) {
        isolated(|| {
            let content = noise(&mut Rng::with_seed(0), SECTORS as usize * 512);
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&content).unwrap();
            let disk = Disk::new(file.try_clone().unwrap(), SECTORS, Access::WriteBack);
            let target = Target::new(disk, Address { shelf: 7, slot: 3 }, Vec::new());
            let (mtu, frames) = (1500, 0);
            let mut rig = Rig {
                responder: Responder::new(&target),
                socket: Socket::open(interface(), Ring { mtu, frames }).unwrap().0,
                port: Port::open(CLIENT),
                loans: 0,
            };
            rig.batch(vec![ata(READ, 0, 16, &[]); 10], || ());
            assert_eq!(std::mem::take(&mut rig.loans), 1);
            test(rig, file, content);
        });
    }

    /// The replies in the order of their requests. `meanwhile` runs just before each send.
    fn batch(&mut self, mut requests: Vec<Vec<u8>>, meanwhile: impl Fn()) -> Vec<Vec<u8>> {
        for (tag, request) in (0..).zip(&mut requests) {
            request[TAG] = tag;
        }
        let send = |outgoing: &mut Outgoing| {
            self.loans += usize::from(outgoing.since(0).any(|own| own.len() == DATA));
            meanwhile();
            self.socket.send(outgoing, Congestion::Wait)
        };
        (self.responder).answer(interface(), requests.iter().map(Vec::as_slice), send);
        let mut replies: Vec<_> = requests.iter().map(|_| self.port.next()).collect();
        replies.sort_by_key(|reply| reply[TAG]);
        assert!((replies.iter().map(|reply| usize::from(reply[TAG]))).eq(0..requests.len()));
        replies
    }
}

fn interface() -> Interface {
    Interface::find("server").unwrap()
}

#[test]
fn a_read_sees_every_write_before_it_and_none_after() {
    Rig::run(|mut rig, _, mut model| {
        let mut random = Rng::with_seed(1);
        for _ in 0..50 {
            let (requests, expected): (Vec<_>, Vec<_>) = (0..100)
                .map(|_| {
                    let (lba, count) = (random.u64(..30), random.u8(1..=17));
                    let sectors = &mut model[lba as usize * 512..][..usize::from(count) * 512];
                    if random.u8(..3) > 0 {
                        return (ata(READ, lba, count, &[]), (DONE, sectors.to_vec()));
                    }
                    random.fill(sectors);
                    (write(lba, sectors), (DONE, vec![0; 24]))
                })
                .unzip();
            let replies = rig.batch(requests, || ());
            assert!(replies.iter().map(|reply| outcome(reply)).eq(expected));
        }
        assert!(rig.loans > 500);
    });
}

/// Reads on both sides of the file's new end, of which only those that reach past it may fail.
fn read_around(end: u64, rig: &mut Rig, content: &[u8], meanwhile: impl Fn()) {
    let places = [end + 200, 0, end - 1, end - 2, end, end + 100, 7, end + 300];
    let reads = places.map(|lba| ata(READ, lba, 2, &[]));
    // A frame that borrows nothing goes ahead of them, in the same send.
    let requests = [&[ata(FLUSH, 0, 0, &[])], &reads[..]].concat();
    for (lba, reply) in places.into_iter().zip(&rig.batch(requests, meanwhile)[1..]) {
        let expected = match lba + 2 <= end {
            true => (DONE, content[lba as usize * 512..][..1024].to_vec()),
            false => (UNREADABLE, vec![0; 24]),
        };
        assert!(outcome(reply) == expected, "sector {lba}");
    }
}

#[test]
fn a_read_that_fails_as_it_is_sent_gets_its_error_and_spares_the_others() {
    Rig::run(|mut rig, file, content| {
        read_around(512, &mut rig, &content, || file.set_len(512 * 512).unwrap());
        assert_eq!(rig.loans, 1);
    });
}

#[test]
fn the_rest_of_a_shrunk_files_last_page_is_not_served_as_zeros() {
    Rig::run(|mut rig, file, content| {
        file.set_len(513 * 512).unwrap();
        read_around(513, &mut rig, &content, || ());
    });
}
