//! A client and a server on a simulated network, in simulated time.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    time::Duration,
};

use falsework_aoe_wire::{
    Call, Client, Link, Mac, Priority, Reply, Role, Ticket,
    server::{self, Export, Object, ServerKey, Source, Terms},
};
use fastrand::Rng;

pub const NODE: Mac = [2, 0, 0, 0, 0, 1];
pub const SERVER: Mac = [2, 0, 0, 0, 0, 0xfe];
pub const ROOT: [u8; 32] = [7; 32];
pub const SERVER_SECRET: [u8; 32] = [3; 32];
pub const TOKEN: [u8; 32] = [9; 32];
pub const CHUNK_BYTES: usize = 64 << 10;
const TICK: Duration = Duration::from_micros(250);

pub fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

/// Level 0 holds whole chunks; at other levels the index is the length.
pub fn object(level: u8, index: u64) -> Vec<u8> {
    let mut bytes = vec![
        0;
        if level == 0 {
            CHUNK_BYTES
        } else {
            index as usize
        }
    ];
    Rng::with_seed(index).fill(&mut bytes);
    bytes
}

pub fn answer(body: &[u8]) -> Vec<u8> {
    body.repeat(3)
}

#[derive(Default)]
pub struct Backend {
    pub store_away: bool,
    pub control_plane_away: bool,
    pub calls: Vec<(Call, Vec<u8>)>,
    pub role: Option<Role>,
}

impl Source for Backend {
    fn object(&mut self, level: u8, index: u64, _: Priority) -> Option<Object> {
        (!self.store_away).then(|| Object {
            codec: level,
            bytes: object(level, index).into(),
        })
    }

    fn call(&mut self, _: u64, call: Call, body: &[u8]) -> Option<Vec<u8>> {
        (!self.control_plane_away).then(|| {
            self.calls.push((call, body.to_vec()));
            answer(body)
        })
    }

    fn join(&mut self, _: bool) -> Role {
        self.role.unwrap_or(Role::Alone)
    }
}

pub struct Port {
    pub mac: Mac,
    pub mtu: usize,
    pub slots: usize,
    pub send_slots: usize,
    pub ring: VecDeque<Vec<u8>>,
    pub overruns: usize,
    sent: Vec<Vec<u8>>,
    lent: Vec<u8>,
}

impl Link for Port {
    fn mac(&self) -> Mac {
        self.mac
    }

    fn mtu(&self) -> usize {
        self.mtu
    }

    fn receive_slots(&self) -> usize {
        self.slots
    }

    fn send(&mut self, frame: &[u8]) -> bool {
        assert!((60..=self.mtu + 14).contains(&frame.len()));
        let room = self.sent.len() < self.send_slots;
        self.sent.extend(room.then(|| frame.to_vec()));
        room
    }

    fn receive(&mut self) -> Option<&mut [u8]> {
        self.lent = self.ring.pop_front()?;
        Some(&mut self.lent)
    }
}

pub struct Node {
    pub client: Client,
    pub port: Port,
    pub replies: HashMap<Ticket, Reply>,
    pub poll_gap: Duration,
    pub next_poll: Duration,
}

pub struct Path {
    pub loss: f64,
    /// So many of the next frames are lost.
    pub lost_to_come: usize,
    pub repeat: f64,
    /// How many altered copies go ahead of each frame.
    pub forgeries: usize,
    pub latency: Duration,
    pub jitter: Duration,
    pub mtu: usize,
    /// The rate and the queue of the link towards the nodes.
    pub bits_per_second: f64,
    pub queue_bytes: f64,
}

pub struct Network {
    pub now: Duration,
    pub nodes: Vec<Node>,
    pub path: Path,
    pub backend: Backend,
    pub export: Export,
    /// The server neither reads nor answers until then, and its frames wait.
    pub stalled_until: Duration,
    pub second_claims: Vec<Mac>,
    /// Every frame sent, if recording.
    pub tape: Option<Vec<Vec<u8>>>,
    pub served_bytes: usize,
    pub random: Rng,
    key: ServerKey,
    inbox: Vec<Vec<u8>>,
    travelling: BTreeMap<(Duration, u64), Vec<u8>>,
    frames: u64,
    link_free: Duration,
}

impl Network {
    pub fn new(seed: u64) -> Self {
        let terms = Terms {
            node: NODE,
            root: Some(ROOT),
            encrypt_chunks: true,
            server: SERVER,
            mtu: 9000,
        };
        let mut network = Self {
            now: Duration::ZERO,
            nodes: Vec::new(),
            path: Path {
                loss: 0.0,
                lost_to_come: 0,
                repeat: 0.0,
                forgeries: 0,
                latency: Duration::ZERO,
                jitter: Duration::ZERO,
                mtu: 1500,
                bits_per_second: 1e9,
                queue_bytes: 4e6,
            },
            backend: Backend::default(),
            export: Export::new(terms),
            stalled_until: Duration::ZERO,
            second_claims: Vec::new(),
            tape: None,
            served_bytes: 0,
            random: Rng::with_seed(seed),
            key: ServerKey::new(SERVER_SECRET),
            inbox: Vec::new(),
            travelling: BTreeMap::new(),
            frames: 0,
            link_free: Duration::ZERO,
        };
        network.boot(NODE, TOKEN);
        network
    }

    pub fn boot(&mut self, mac: Mac, token: [u8; 32]) {
        let seed = std::array::from_fn(|_| self.random.u8(..));
        self.nodes.push(Node {
            client: Client::new(self.key.public(), token, seed),
            port: Port {
                mac,
                mtu: 9000,
                slots: 256,
                send_slots: 64,
                ring: VecDeque::new(),
                overruns: 0,
                sent: Vec::new(),
                lent: Vec::new(),
            },
            replies: HashMap::new(),
            poll_gap: Duration::ZERO,
            next_poll: Duration::ZERO,
        });
    }

    pub fn client(&mut self) -> &mut Client {
        &mut self.nodes[0].client
    }

    pub fn restart_server(&mut self) {
        self.export = Export::new(self.export.terms);
    }

    pub fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            self.tick();
        }
    }

    /// Runs until `done`, and returns how long that took.
    pub fn run_until(&mut self, done: impl Fn(&Self) -> bool) -> Duration {
        let start = self.now;
        while !done(self) {
            assert!(self.now < start + seconds(600.0), "no end in ten minutes");
            self.tick();
        }
        self.now - start
    }

    pub fn settle(&mut self) -> Duration {
        self.run_until(|network| network.nodes[0].client.in_flight() == 0)
    }

    /// Copies chunks in the background, checks them, and returns the rate in bits a second.
    pub fn copy(&mut self, chunks: u64) -> f64 {
        let tickets: Vec<_> = (0..chunks)
            .map(|index| self.client().fetch(ROOT, 0, index, Priority::Background))
            .collect();
        let time = self.settle();
        for (index, ticket) in (0..).zip(tickets) {
            assert!(self.nodes[0].replies.remove(&ticket).unwrap().body == object(0, index));
        }
        (chunks as usize * CHUNK_BYTES * 8) as f64 / time.as_secs_f64()
    }

    pub fn tick(&mut self) {
        self.now += TICK;
        while let Some(entry) = self
            .travelling
            .first_entry()
            .filter(|entry| entry.key().0 <= self.now)
        {
            let frame = entry.remove();
            self.deliver(frame);
        }
        if self.now >= self.stalled_until {
            self.serve();
        }
        for index in 0..self.nodes.len() {
            let node = &mut self.nodes[index];
            if self.now >= node.next_poll {
                node.next_poll = self.now + node.poll_gap;
                while node.client.poll(&mut node.port, self.now) {}
                node.replies
                    .extend(std::iter::from_fn(|| node.client.next_reply()));
                for frame in std::mem::take(&mut node.port.sent) {
                    self.travel(frame, self.now);
                }
            }
        }
    }

    /// Hands a frame to whoever it is addressed to. Whatever is for no node goes to the server.
    pub fn deliver(&mut self, frame: Vec<u8>) {
        let mut for_server = true;
        for port in self
            .nodes
            .iter_mut()
            .map(|node| &mut node.port)
            .filter(|port| frame.starts_with(&port.mac))
        {
            for_server = false;
            if port.ring.len() >= port.slots {
                port.overruns += 1;
            } else if frame.len() <= port.mtu + 14 {
                port.ring.push_back(frame.clone());
            }
        }
        self.inbox.extend(for_server.then_some(frame));
    }

    fn serve(&mut self) {
        let mut outbox = Vec::new();
        for mut frame in std::mem::take(&mut self.inbox) {
            let seed = std::array::from_fn(|_| self.random.u8(..));
            if let Some(hello) = self.key.open_hello(&frame, seed) {
                if *hello.token() == TOKEN {
                    self.export.welcome(hello, self.now, &mut outbox);
                }
            } else if !self.export.receive(&mut frame, self.now) {
                server::no_session(&frame, &mut outbox);
            }
        }
        self.export
            .poll(&mut self.backend, &mut outbox, 1 << 20, self.now);
        self.second_claims.extend(self.export.take_second_claim());
        for frame in outbox {
            self.served_bytes += frame.len();
            let start = self.link_free.max(self.now);
            let queued = (start - self.now).as_secs_f64() * self.path.bits_per_second / 8.0;
            if frame.len() <= self.path.mtu + 14 && queued <= self.path.queue_bytes {
                self.link_free =
                    start + seconds(frame.len() as f64 * 8.0 / self.path.bits_per_second);
                self.travel(frame, self.link_free);
            }
        }
    }

    fn travel(&mut self, frame: Vec<u8>, start: Duration) {
        if let Some(tape) = &mut self.tape {
            tape.push(frame.clone());
        }
        if self.path.lost_to_come > 0 {
            self.path.lost_to_come -= 1;
            return;
        }
        for _ in 0..self.path.forgeries {
            let mut forgery = frame.clone();
            let headers = frame.len().min(64);
            match self.random.u8(..4) {
                0 => forgery.truncate(self.random.usize(..frame.len())),
                1 => forgery[self.random.usize(..frame.len())] ^= self.random.u8(1..),
                _ => forgery[self.random.usize(..headers)] ^= 1 << self.random.u8(..8),
            }
            self.frames += 1;
            self.travelling.insert((start, self.frames), forgery);
        }
        for _ in 0..1 + usize::from(self.random.f64() < self.path.repeat) {
            if self.random.f64() >= self.path.loss {
                self.frames += 1;
                let arrival =
                    start + self.path.latency + self.path.jitter.mul_f64(self.random.f64());
                self.travelling
                    .insert((arrival, self.frames), frame.clone());
            }
        }
    }
}
