//! Each half against a peer that has the keys and no manners. A tenant with root on a node can
//! read its token, so the server's parsers face this for real.

use alloc::{collections::VecDeque, vec, vec::Vec};
use core::time::Duration;

use fastrand::Rng;

use crate::{
    Call, Client, Link, Mac, Priority, Role,
    channel::{Channel, OVERHEAD},
    envelope::{Envelope, Kind},
    group,
    handshake::{Credentials, Greeting},
    message::{Data, MAX_WANT_FRAMES, Message, Piece, Subject, Want},
    server::{Export, Object, ServerKey, Source, Terms},
};

const NODE: Mac = [2, 0, 0, 0, 0, 1];
const SERVER: Mac = [2, 0, 0, 0, 0, 2];
const ROOT: [u8; 32] = [7; 32];
static BYTES: [u8; 1200] = [0x55; 1200];

/// Mostly small, so that fields agree with each other, and otherwise near a power of two.
fn number(random: &mut Rng) -> u64 {
    match random.u8(..4) {
        0 => (1_u64 << random.choice([8, 16, 18, 23, 32, 63]).unwrap()) - 1 + random.u64(..2),
        1 => random.choice([u64::MAX, 576, 1200, 9000]).unwrap(),
        _ => random.u64(..4),
    }
}

fn message(random: &mut Rng, asked: u64) -> Message<'static> {
    let [ticket, a, b, c] = core::array::from_fn(|_| number(random));
    let (slot, bytes) = (random.u8(..5), &BYTES[..(c as usize).min(BYTES.len())]);
    let (total, offset) = (a as u32, b as u32);
    match random.u8(..12) {
        0 => Message::Ping { mtu: a as u16 },
        1 => Message::Pong {
            asked,
            server_mtu: a as u16,
            padding: b as usize % 9000,
        },
        10 => Message::Join { may_lead: a > 1 },
        11 => Message::Role {
            asked,
            role: [Role::Alone, Role::Leader, Role::Follower][b as usize % 3],
        },
        2 => Message::Wait { asked },
        3 => Message::Lacking { asked, offset },
        4 | 5 => Message::Piece(Piece {
            ticket,
            slot,
            call: Call::Report,
            total,
            offset,
            bytes,
        }),
        6 | 7 => Message::Data(Data {
            asked,
            ticket,
            index: random.u32(..3),
            codec: slot % 2,
            total,
            offset,
            bytes,
        }),
        _ => Message::Want(Want {
            ticket,
            priority: if random.bool() {
                Priority::Demand
            } else {
                Priority::Background
            },
            shared: random.bool(),
            mtu: a as u16,
            subject: if random.bool() {
                Subject::Answer { slot }
            } else {
                Subject::Object {
                    root: ROOT,
                    level: b as u8,
                    index: c,
                }
            },
            ranges: (0..random.usize(..40) >> random.u8(..5))
                .map(|_| number(random) as u32..number(random) as u32)
                .collect(),
        }),
    }
}

fn written(message: &Message) -> Vec<u8> {
    let mut body = vec![0xee; message.frame_bytes() - OVERHEAD];
    message.write(&mut body);
    body
}

fn sealed(channel: &mut Channel, message: &Message) -> Vec<u8> {
    let mut frame = vec![0; message.frame_bytes()];
    channel.seal(Kind::Sealed, message, &mut frame);
    frame
}

#[test]
fn whatever_parses_is_written_back_the_same() {
    let (mut random, mut parsed) = (Rng::with_seed(1), 0);
    for _ in 0..50_000 {
        let original = message(&mut random, 1);
        let mut body = written(&original);
        assert!(Message::parse(&body).is_none_or(|message| message == original));
        let at = random.usize(..body.len().min(64));
        body[at] = random.u8(..) >> random.u8(..8);
        if random.bool() {
            body.truncate(random.usize(..body.len()));
        }
        if let Some(message) = Message::parse(&body) {
            assert_eq!(Message::parse(&written(&message)), Some(message));
            parsed += 1;
        }
    }
    assert!(parsed > 10_000);
}

struct Moody(Rng);

impl Source for Moody {
    fn object(&mut self, _: u8, index: u64, _: Priority) -> Option<Object> {
        self.0.bool().then(|| Object {
            codec: 0,
            bytes: vec![0; index as usize % 100_000].into(),
        })
    }

    fn call(&mut self, _: u64, _: Call, body: &[u8]) -> Option<Vec<u8>> {
        self.0.bool().then(|| body.to_vec())
    }
}

#[test]
fn the_server_keeps_to_its_limits_whatever_a_client_says() {
    let (mut random, key) = (Rng::with_seed(1), ServerKey::new([3; 32]));
    let credentials = Credentials {
        server_key: key.public(),
        token: [9; 32],
        seed: [1; 32],
    };
    let mut greeting = Greeting::new(&credentials, NODE, 1).unwrap();
    let mut export = Export::new(Terms {
        node: NODE,
        root: Some(ROOT),
        encrypt_chunks: true,
        server: SERVER,
        mtu: 1500,
    });
    let (mut outbox, mut source, mut answers) = (Vec::new(), Moody(random.fork()), 0);
    export.welcome(
        key.open_hello(&greeting.hello, [2; 32]).unwrap(),
        Duration::ZERO,
        &mut outbox,
    );
    let mut channel = greeting
        .finish(&Envelope::parse(&outbox[0]).unwrap(), &outbox[0])
        .unwrap();

    for now in (0..20_000).map(Duration::from_millis) {
        assert!(export.receive(&mut sealed(&mut channel, &message(&mut random, 1)), now));
        outbox.clear();
        export.poll(&mut source, &mut outbox, 1, now);
        assert!(outbox.len() <= MAX_WANT_FRAMES as usize);
        assert!(
            outbox
                .iter()
                .all(|frame| (60..=1514).contains(&frame.len()))
        );
        answers += outbox.len();
    }
    assert!(answers > 2_000);
}

#[derive(Default)]
struct Port {
    sent: Vec<Vec<u8>>,
    arrived: VecDeque<Vec<u8>>,
    lent: Vec<u8>,
}

impl Link for Port {
    fn mac(&self) -> Mac {
        NODE
    }

    fn mtu(&self) -> usize {
        1500
    }

    fn receive_slots(&self) -> usize {
        64
    }

    fn send(&mut self, frame: &[u8]) -> bool {
        assert!((60..=1514).contains(&frame.len()));
        self.sent.push(frame.to_vec());
        true
    }

    fn receive(&mut self) -> Option<&mut [u8]> {
        self.lent = self.arrived.pop_front()?;
        Some(&mut self.lent)
    }
}

#[test]
fn the_client_gives_no_ticket_two_replies_whatever_a_server_says() {
    let (key, mut replies) = (ServerKey::new([3; 32]), 0);
    for seed in 0..100 {
        let (mut random, mut port) = (Rng::with_seed(seed), Port::default());
        let mut client = Client::new(key.public(), [9; 32], [1; 32]);
        let mut tickets = vec![
            client.call(Call::Orders, BYTES.repeat(30)),
            client.fetch(ROOT, 0, 0, Priority::Demand),
            client.fetch(ROOT, 0, 1, Priority::Background),
        ];
        client.poll(&mut port, Duration::ZERO);
        let (mut channel, welcome) = key
            .open_hello(&port.sent[0], [2; 32])
            .unwrap()
            .accept(SERVER)
            .unwrap();
        port.arrived.push_back(welcome);

        for now in (1..300).map(Duration::from_millis) {
            client.join(&ROOT, true, now);
            while client.poll(&mut port, now) {}
            let shared = message(&mut random, 0);
            let mut frame = vec![0; shared.frame_bytes()];
            channel.seal_to(group::address(&ROOT), Kind::Shared, &shared, &mut frame);
            // As if it were for another node.
            *frame.last_mut().unwrap() ^= 1;
            port.arrived.push_back(frame);
            tickets.extend((client.next_overheard()).map(|index| client.adopt(ROOT, index, now)));
            let asked = (port.sent.len() as u64).saturating_sub(random.u64(..6));
            port.arrived
                .push_back(sealed(&mut channel, &message(&mut random, asked)));
            while let Some((ticket, _)) = client.next_reply() {
                tickets.remove(tickets.iter().position(|&open| open == ticket).unwrap());
                replies += 1;
            }
        }
        assert_eq!(client.in_flight(), tickets.len());
    }
    assert!(replies > 10);
}
