//! Several nodes that fill their disks from one image.

use std::{cell::RefCell, mem, rc::Rc, time::Duration};

use fastrand::Rng;

use super::{
    deployment::Plan,
    guest::{StateWrites, Workload},
    network::{Fleet, Network},
    node::Node,
    seeds,
};
use crate::{Guest, Request};

const STEP: Duration = Duration::from_millis(1);
/// A node alone takes about eight seconds.
const PLAN: Plan = Plan {
    chunk_sectors: 64,
    image_bytes: 200 * 32768,
    fanout: 64,
    ..Plan::PLAIN
};
const BYTE_TIME: Duration = Duration::from_micros(4);

struct Rack {
    nodes: Vec<Node>,
    fleet: Rc<RefCell<Fleet>>,
    rng: Rng,
}

impl Rack {
    fn new(seed: u64) -> Self {
        Self {
            nodes: Vec::new(),
            fleet: Rc::default(),
            rng: Rng::with_seed(seed),
        }
    }

    fn add(&mut self, prepare: impl FnOnce(&mut Network)) {
        let mut node = Node::powered_off(PLAN);
        let deployment = &node.machine.deployment;
        let objects = deployment.objects.clone();
        node.network = Network::new(deployment.orders.root, objects, self.rng.fork());
        node.network.backend.fleet = Some((self.nodes.len() as u8, self.fleet.clone()));
        node.network.export.terms.encrypt_chunks = false;
        node.boot(node.orders()).unwrap();
        node.network.byte_time = BYTE_TIME;
        node.network.weather.lost_frames = 0.01;
        prepare(&mut node.network);
        self.nodes.push(node);
    }

    /// `meddle` sees each frame on its way to each other node.
    fn step(&mut self, mut meddle: impl FnMut(&mut Vec<u8>, &mut Rng)) {
        self.fleet.borrow_mut().now += STEP;
        for sender in 0..self.nodes.len() {
            self.nodes[sender].step(Guest::Idle);
            for frame in mem::take(&mut self.nodes[sender].network.shared) {
                for other in (0..self.nodes.len()).filter(|&other| other != sender) {
                    let mut frame = frame.clone();
                    meddle(&mut frame, &mut self.rng);
                    self.nodes[other].network.send_to_node(frame);
                }
            }
        }
    }

    fn run_for(&mut self, millis: u32) {
        (0..millis).for_each(|_| self.step(|_, _| {}));
    }

    /// Fills and checks every disk. Returns the bytes sent, over those of one image.
    fn finish(&mut self, mut meddle: impl FnMut(&mut Vec<u8>, &mut Rng)) -> f64 {
        while !(self.nodes.iter_mut()).all(|node| node.stream().is_complete()) {
            assert!(self.fleet.borrow().now.as_secs() < 60, "it never ends");
            self.step(&mut meddle);
        }
        self.nodes.iter().for_each(|node| node.check_disk(|_| true));
        let sent: u64 = self.nodes.iter().map(|it| it.network.served_bytes).sum();
        let objects = self.nodes[0].machine.deployment.objects.values();
        sent as f64 / objects.map(|object| object.bytes.len()).sum::<usize>() as f64
    }

    fn read_far_ahead(&mut self, node: usize) {
        let node = &mut self.nodes[node];
        node.issue(Request::Read(node.chunks(190..191)));
    }

    fn leader(&mut self) -> usize {
        let overheard = self.overheard();
        (0..overheard.len())
            .min_by_key(|&at| overheard[at])
            .unwrap()
    }

    fn overheard(&mut self) -> Vec<u64> {
        let nodes = self.nodes.iter_mut();
        Vec::from_iter(nodes.map(|node| node.stream().progress().multicast_bytes))
    }
}

#[test]
fn late_joiners_are_filled_for_little_more_than_what_they_missed() {
    let mut rack = Rack::new(1);
    for _ in 0..10 {
        rack.add(|_| {});
        rack.run_for(300);
    }
    let images = rack.finish(|_, _| {});
    assert!(images < 2.0, "{images}");
}

#[test]
fn a_newcomer_whose_guest_reads_at_once_still_follows() {
    let mut rack = Rack::new(1);
    (0..2).for_each(|_| rack.add(|_| {}));
    rack.run_for(1000);
    rack.add(|_| {});
    rack.read_far_ahead(2);
    rack.run_for(1500);
    assert!(rack.overheard()[2] > 10 * 32768);
}

#[test]
fn a_leader_that_steps_down_leaves_its_next_chunks_to_the_group() {
    let mut rack = Rack::new(1);
    (0..2).for_each(|_| rack.add(|_| {}));
    rack.run_for(2000);
    let leader = rack.leader();
    rack.read_far_ahead(leader);
    let images = rack.finish(|_, _| {});
    assert!(images < 1.15, "{images}");
}

#[test]
fn what_one_follower_must_fetch_serves_the_others() {
    let mut rack = Rack::new(1);
    rack.add(|network| network.byte_time = 40 * BYTE_TIME);
    rack.run_for(1500);
    for _ in 0..4 {
        rack.add(|_| {});
        rack.run_for(300);
    }
    while !(rack.nodes[1..].iter_mut()).all(|node| node.stream().is_complete()) {
        rack.run_for(100);
    }
    let overheard = rack.overheard()[1..].iter().sum::<u64>();
    assert!(overheard > PLAN.image_bytes, "{overheard}");
}

#[test]
fn encrypted_chunks_are_never_multicast() {
    let mut rack = Rack::new(1);
    (0..3).for_each(|_| rack.add(|network| network.export.terms.encrypt_chunks = true));
    rack.finish(|_, _| panic!("a frame went to the group"));
}

#[test]
fn a_network_that_carries_no_multicast_fills_every_disk_all_the_same() {
    let mut rack = Rack::new(1);
    (0..3).for_each(|_| rack.add(|network| network.carries_multicast = false));
    let images = rack.finish(|_, _| {});
    assert!(images < 4.5, "{images}");
    assert_eq!(rack.overheard(), [0; 3]);
}

#[test]
fn the_others_go_on_when_the_leader_is_cut_off() {
    let mut rack = Rack::new(1);
    (0..4).for_each(|_| rack.add(|_| {}));
    rack.run_for(2000);
    let leader = rack.leader();
    rack.nodes.remove(leader);
    let images = rack.finish(|_, _| {});
    assert!(images < 1.7, "{images}");
}

#[test]
fn a_slow_leader_does_not_hold_the_others_back() {
    let mut rack = Rack::new(1);
    rack.add(|network| network.byte_time = 40 * BYTE_TIME);
    rack.run_for(1500);
    rack.add(|_| {});
    rack.run_for(15_000);
    assert!(rack.nodes[1].stream().is_complete() && !rack.nodes[0].stream().is_complete());
}

#[test]
fn forged_frames_and_a_guests_writes_leave_every_disk_right() {
    for seed in seeds(4) {
        let mut rack = Rack::new(seed);
        (0..3).for_each(|_| rack.add(|_| {}));
        let forge = |frame: &mut Vec<u8>, rng: &mut Rng| {
            let reach = if rng.bool() { 70 } else { frame.len() };
            let at = rng.usize(..reach);
            frame[at] ^= rng.u8(..) * u8::from(rng.u8(..20) == 0);
        };
        let mut workload = Workload::random(&mut rack.rng);
        for step in 0..2000 {
            rack.step(forge);
            if step > 1000 && step % 50 == 0 {
                let machine = &mut rack.nodes[1].machine;
                workload.act(machine, StateWrites::Avoided, &mut rack.rng);
            }
        }
        rack.finish(forge);
        let corrupt = |node: &mut Node| node.stream().progress().corrupt_objects;
        assert!(rack.nodes.iter_mut().map(corrupt).sum::<u64>() > 0);
    }
}
