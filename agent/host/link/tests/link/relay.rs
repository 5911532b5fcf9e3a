//! Two relays, whose sockets are pairs within this process.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use falsework_link::relay::{Relay, Stack};
use falsework_link::wire::sockets::{Message, Stream, WINDOW_BYTES};
use falsework_link::{Fault, Link, Side, State};

const REFUSING: u16 = 9;

#[derive(Default)]
struct Pairs {
    /// The far end of each connection that it made.
    made: Vec<UnixStream>,
    /// For each that it closed, whether that had ended.
    closed: Vec<bool>,
}

fn pair() -> (UnixStream, UnixStream) {
    let (one, other) = UnixStream::pair().unwrap();
    one.set_nonblocking(true)
        .and(other.set_nonblocking(true))
        .unwrap();
    (one, other)
}

fn address(port: u16) -> SocketAddr {
    ([192, 0, 2, 1], port).into()
}

impl Stack for Pairs {
    type Socket = UnixStream;

    fn connect(&mut self, _: Stream, _: SocketAddr, to: SocketAddr) -> io::Result<UnixStream> {
        if to.port() == REFUSING {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let (near, far) = pair();
        self.made.push(far);
        Ok(near)
    }

    fn is_connected(&mut self, _: &UnixStream) -> io::Result<bool> {
        Ok(true)
    }

    fn read(&mut self, mut socket: &UnixStream, into: &mut [u8]) -> io::Result<usize> {
        socket.read(into)
    }

    fn write(&mut self, mut socket: &UnixStream, bytes: &[u8]) -> io::Result<usize> {
        socket.write(bytes)
    }

    fn shut_down(&mut self, socket: &UnixStream) -> io::Result<()> {
        socket.shutdown(Shutdown::Write)
    }

    fn close(&mut self, _: UnixStream, has_ended: bool) {
        self.closed.push(has_ended);
    }

    fn send_datagram(&mut self, _: SocketAddr, _: SocketAddr, _: &[u8]) {}
}

struct Party(Link, Relay<UnixStream>, Pairs);

impl Party {
    fn both() -> [Self; 2] {
        let (client, service) = Link::pair().unwrap();
        let party = |link, side| Self(link, Relay::new(side), Pairs::default());
        let mut both = [party(client, Side::Client), party(service, Side::Service)];
        turns(&mut both);
        both
    }

    fn turn(&mut self) {
        if self.0.look() != State::Up {
            self.1.clear(&mut self.2);
        }
        (0..8).for_each(|stream| self.1.stir(stream));
        while self.1.turn(&mut self.0, &mut self.2) {}
    }

    fn dial(&mut self, port: u16) -> UnixStream {
        let (near, far) = pair();
        self.1.offer(near, address(1), address(port)).unwrap();
        far
    }
}

fn turns(both: &mut [Party; 2]) {
    (0..6).for_each(|turn| both[turn % 2].turn());
}

#[test]
fn a_stream_that_nobody_reads_holds_up_no_other_and_each_ends_whole() {
    let mut both = Party::both();
    let (mut stuck, mut moving) = (both[0].dial(80), both[0].dial(80));
    turns(&mut both);
    let mut sent = vec![0; 3 << 20];
    fastrand::Rng::with_seed(1).fill(&mut sent);
    let (mut rest, mut arrived) = (&sent[..], Vec::new());
    while both[1].2.made[1].read_to_end(&mut arrived).is_err() {
        let _ = stuck.write(&sent);
        rest = &rest[moving.write(rest).unwrap_or(0)..];
        if rest.is_empty() {
            moving.shutdown(Shutdown::Write).unwrap();
        }
        turns(&mut both);
    }
    assert!(arrived == sent);

    // The other direction is still open.
    both[1].2.made.remove(1).write_all(b"thanks").unwrap();
    turns(&mut both);
    assert_eq!(io::read_to_string(moving).unwrap(), "thanks");
    assert!(both.iter().all(|party| party.2.closed == [true]));
}

#[test]
fn a_refusal_and_a_lost_session_both_reset() {
    let mut both = Party::both();
    let _open = (both[1].dial(REFUSING), both[1].dial(80));
    turns(&mut both);
    assert_eq!(both[1].2.closed, [false]);
    both[0].0.renew();
    turns(&mut both);
    assert_eq!(both[1].2.closed, [false, false]);
}

#[test]
fn a_peer_that_sends_beyond_its_credit_is_cut_off() {
    let mut both = Party::both();
    let _open = both[0].dial(80);
    turns(&mut both);
    assert!(
        both[0]
            .0
            .send(&Message::Data(0), &vec![0; WINDOW_BYTES + 1])
    );
    both[1].turn();
    assert_eq!(both[1].0.fault_within(Duration::MAX), Some(Fault::Message));
}
