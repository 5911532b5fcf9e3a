//! The real server's half of a session, a store and a control plane, behind a bad network.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    time::Duration,
};

use falsework_aoe_wire::{
    Call, Client, Link, Mac, Priority, Role,
    server::{self, Export, Groups, Object, ServerKey, Source, Terms},
};
use falsework_disk_tree::Hash;
use falsework_orders::{
    ConversionProgress, Failure, Moderation, Phase, Profile, Progress, Receipt, Report, decode,
    encode,
};
use fastrand::Rng;

use super::{deployment::Objects, pick};

const NODE: Mac = [2, 0, 0, 0, 0, 1];
const SERVER: Mac = [2, 0, 0, 0, 0, 2];
const TOKEN: [u8; 32] = [9; 32];

/// How often each thing goes wrong.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    pub lost_frames: f64,
    pub repeated_frames: f64,
    pub damaged_frames: f64,
    /// Objects that the store gets wrong, so that only the hash can tell.
    pub damaged_objects: f64,
    /// Frames overtake each other by up to this.
    pub jitter: Duration,
    pub latency: Duration,
}

impl Weather {
    pub fn random(rng: &mut Rng) -> Self {
        Self {
            lost_frames: pick(rng, &[0.0, 0.02, 0.15]),
            repeated_frames: pick(rng, &[0.0, 0.1]),
            damaged_frames: pick(rng, &[0.0, 0.03]),
            damaged_objects: pick(rng, &[0.0, 0.0, 0.1]),
            jitter: Duration::from_millis(pick(rng, &[0, 2, 8])),
            latency: Duration::ZERO,
        }
    }
}

/// The store and the control plane.
#[derive(Default)]
pub struct Backend {
    pub objects: Objects,
    /// The chunks that were asked for, and how.
    pub fetched: Vec<(u64, Priority)>,
    pub control_plane_away: bool,
    /// The furthest phase reported. Any withdraws the mark `fresh`, and the later two set `filled`.
    pub phase: Option<Phase>,
    /// What the answer to each report carries.
    pub moderation: Option<Moderation>,
    pub reports: Vec<Progress>,
    pub failures: Vec<Failure>,
    /// The furthest report of a conversion.
    pub conversion: Option<ConversionProgress>,
    /// The VMM has said that it has nothing to do but be the cipher.
    pub is_steady: bool,
    pub profiles: Vec<Profile>,
    /// The node's number among others, and what their server has in common.
    pub fleet: Option<(u8, Rc<RefCell<Fleet>>)>,
    damaged_objects: f64,
    dice: u64,
}

#[derive(Default)]
pub struct Fleet {
    pub now: Duration,
    groups: Groups,
}

impl Backend {
    pub fn is_filled(&self) -> bool {
        self.phase >= Some(Phase::Devirtualizing)
    }
}

impl Source for Backend {
    fn object(&mut self, level: u8, index: u64, priority: Priority) -> Option<Object> {
        self.fetched
            .extend((level == 0).then_some((index, priority)));
        let object = self.objects.get(&(level, index));
        let mut object = object.expect("holes never cross the wire").clone();
        self.dice += 1;
        let mut rng = Rng::with_seed(self.dice);
        if rng.f64() < self.damaged_objects {
            let mut bytes = object.bytes.to_vec();
            bytes[rng.usize(..object.bytes.len())] ^= rng.u8(1..);
            object.bytes = bytes.into();
        }
        Some(object)
    }

    fn join(&mut self, may_lead: bool) -> Role {
        self.fleet.as_ref().map_or(Role::Alone, |(number, fleet)| {
            let Fleet { now, groups } = &mut *fleet.borrow_mut();
            groups.join([0; 32], [*number; 6], may_lead, *now)
        })
    }

    fn call(&mut self, _: u64, call: Call, body: &[u8]) -> Option<Vec<u8>> {
        assert_eq!(call, Call::Report);
        if self.control_plane_away {
            return None;
        }
        match decode(body).unwrap() {
            Report::Progress(progress) => {
                assert!(progress.filled_bytes <= progress.total_bytes);
                if progress.phase != Phase::Streaming {
                    assert_eq!(progress.filled_bytes, progress.total_bytes);
                    assert!(!progress.map.contains('.'));
                    assert!(progress.map_fill.bytes().all(|digit| digit == b'9'));
                }
                self.phase = self.phase.max(Some(progress.phase));
                self.reports.push(progress);
            }
            Report::Conversion(progress) => {
                let both = [self.conversion.take(), Some(progress)]
                    .into_iter()
                    .flatten();
                self.conversion = both.max_by_key(|it| (it.stage, it.converted_bytes));
            }
            Report::Profile { runs } => self.profiles.push(runs),
            Report::Encrypted { .. } => self.is_steady = true,
            Report::Failed(failure) => self.failures.push(failure),
            other => panic!("a stream sent {other:?}"),
        }
        let moderation = self.moderation;
        Some(encode(&Receipt { moderation }))
    }
}

/// Frames on their way, by when they arrive and then by when they left.
type Wire = BTreeMap<(Duration, u64), Vec<u8>>;

pub struct Network {
    pub clock: Rc<Cell<Duration>>,
    pub backend: Backend,
    pub weather: Weather,
    /// Every frame is lost until then.
    pub away_until: Duration,
    /// All that the server has sent.
    pub served_bytes: u64,
    /// What it has sent to the group, and the others have not been given yet.
    pub shared: Vec<Vec<u8>>,
    pub carries_multicast: bool,
    /// How long the server takes over a byte.
    pub byte_time: Duration,
    pub export: Export,
    accepts_multicast: bool,
    busy_until: Duration,
    key: ServerKey,
    to_server: Wire,
    to_node: Wire,
    frames: u64,
    served_at: Duration,
    lent: Vec<u8>,
    rng: Rng,
}

impl Network {
    pub fn new(root: Hash, objects: Objects, mut rng: Rng) -> Self {
        Self {
            clock: Rc::default(),
            backend: Backend {
                objects,
                dice: rng.u32(..).into(),
                ..Backend::default()
            },
            weather: Weather::default(),
            away_until: Duration::ZERO,
            served_bytes: 0,
            shared: Vec::new(),
            carries_multicast: true,
            byte_time: Duration::ZERO,
            accepts_multicast: false,
            busy_until: Duration::ZERO,
            key: ServerKey::new([3; 32]),
            export: Export::new(Terms {
                node: NODE,
                root: Some(root),
                encrypt_chunks: rng.u8(..8) == 0,
                server: SERVER,
                mtu: 1500,
            }),
            to_server: Wire::new(),
            to_node: Wire::new(),
            frames: 0,
            served_at: Duration::ZERO,
            lent: Vec::new(),
            rng,
        }
    }

    pub fn now(&self) -> Duration {
        self.clock.get()
    }

    pub fn wait(&self, time: Duration) {
        self.clock.set(self.now() + time);
    }

    /// The client of a node that has restarted. What the last one sent may still be on its way.
    pub fn new_client(&mut self) -> Client {
        self.serve();
        self.wait(server::TAKEOVER_SILENCE);
        let seed = self.seed();
        Client::new(self.key.public(), TOKEN, seed)
    }

    pub fn restart_server(&mut self, after: Duration) {
        self.export = Export::new(self.export.terms);
        self.away_until = self.now() + after;
    }

    fn seed(&mut self) -> [u8; 32] {
        std::array::from_fn(|_| self.rng.u8(..))
    }

    fn serve(&mut self) {
        let (now, mut outbox) = (self.now(), Vec::new());
        self.served_at = now;
        while let Some(mut frame) = arrived(&mut self.to_server, now) {
            if server::is_hello(&frame) {
                let seed = self.seed();
                if let Some(hello) = self.key.open_hello(&frame, seed) {
                    self.export.welcome(hello, now, &mut outbox);
                }
            } else if !self.export.receive(&mut frame, now) {
                server::no_session(&frame, &mut outbox);
            }
        }
        self.backend.damaged_objects = self.weather.damaged_objects;
        let budget = match self.byte_time.is_zero() {
            true => usize::MAX,
            false => usize::from(now >= self.busy_until),
        };
        (self.export).poll(&mut self.backend, &mut outbox, budget, now);
        for frame in outbox {
            self.served_bytes += frame.len() as u64;
            self.busy_until = self.busy_until.max(now) + self.byte_time * frame.len() as u32;
            if is_multicast(&frame) && self.backend.fleet.is_some() {
                self.shared.push(frame.clone());
            }
            self.send_to_node(frame);
        }
    }

    pub fn send_to_node(&mut self, frame: Vec<u8>) {
        if !is_multicast(&frame) || (self.carries_multicast && self.accepts_multicast) {
            self.travel(frame, |network| &mut network.to_node);
        }
    }

    fn travel(&mut self, mut frame: Vec<u8>, wire: fn(&mut Self) -> &mut Wire) {
        let weather = self.weather;
        if self.now() < self.away_until || self.rng.f64() < weather.lost_frames {
            return;
        }
        if self.rng.f64() < weather.damaged_frames {
            let at = self.rng.usize(..frame.len());
            frame[at] ^= self.rng.u8(1..);
        }
        let repeat = (self.rng.f64() < weather.repeated_frames).then(|| frame.clone());
        for frame in repeat.into_iter().chain([frame]) {
            self.frames += 1;
            let key = (
                self.now() + weather.latency + weather.jitter.mul_f64(self.rng.f64()),
                self.frames,
            );
            wire(self).insert(key, frame);
        }
    }
}

fn is_multicast(frame: &[u8]) -> bool {
    frame[0] & 1 == 1
}

fn arrived(wire: &mut Wire, now: Duration) -> Option<Vec<u8>> {
    Some(
        wire.first_entry()
            .filter(|first| first.key().0 <= now)?
            .remove(),
    )
}

impl Link for Network {
    fn mac(&self) -> Mac {
        NODE
    }

    fn mtu(&self) -> usize {
        1500
    }

    fn receive_slots(&self) -> usize {
        256
    }

    fn send(&mut self, frame: &[u8]) -> bool {
        self.travel(frame.to_vec(), |network| &mut network.to_server);
        true
    }

    fn accept_multicast(&mut self, wanted: bool) {
        self.accepts_multicast = wanted;
    }

    fn receive(&mut self) -> Option<&mut [u8]> {
        let now = self.now();
        if self.served_at != now {
            self.serve();
        }
        self.lent = arrived(&mut self.to_node, now)?;
        Some(&mut self.lent)
    }
}
