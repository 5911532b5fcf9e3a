//! Recording what a boot needs, and fetching that ahead of the next.

use std::{ops::Range, time::Duration};

use falsework_aoe_wire::Priority;
use falsework_orders::Profile;
use fastrand::Rng;

use super::{
    deployment::Plan,
    node::Node,
    script::{SECOND, write},
};
use crate::{Guest, Request};

const PLAN: Plan = Plan {
    image_bytes: 2000 * 2048,
    fanout: 512,
    ..Plan::PLAIN
};

/// A guest that never idles reads these chunks. Returns how long it waited for them.
fn boot(profile: Profile, reads: &[Range<u64>]) -> (Node, Duration) {
    let mut node = Node::powered_off(PLAN);
    let mut orders = node.orders();
    orders.profile = profile;
    node.boot(orders).unwrap();
    node.network.weather.latency = Duration::from_millis(5);
    let mut waited = Duration::ZERO;
    for chunks in reads {
        node.run_for(Duration::from_millis(5), Guest::Busy);
        let tag = node.issue(Request::Read(node.chunks(chunks.clone())));
        let issued = node.network.now();
        while !node.machine.outcomes.contains_key(&tag) {
            node.step(Guest::Busy);
        }
        waited += node.network.now() - issued;
    }
    (node, waited)
}

fn scattered(seed: u64) -> Vec<Range<u64>> {
    let mut rng = Rng::with_seed(seed);
    let firsts = (0..200).map(|_| rng.u64(100..1998));
    firsts.map(|first| first..first + 2).collect()
}

fn profile_of(reads: &[Range<u64>]) -> Profile {
    let (mut node, _) = boot(Profile::default(), reads);
    node.finish();
    node.network.backend.profiles.pop().unwrap()
}

#[test]
fn a_profile_has_each_needed_chunk_once_in_order_and_is_sent_when_the_boot_falls_quiet() {
    let mut node = Node::held_back(Plan::PLAIN);
    for chunks in [50..53, 10..11, 11..12, 51..55] {
        node.run(Request::Read(node.chunks(chunks)));
    }
    node.run(write(node.chunks(70..72)));
    node.run(write(node.sectors(321..322)));
    node.run_for(15 * SECOND, Guest::Idle);
    assert_eq!(node.network.backend.profiles, []);

    node.run_for(6 * SECOND, Guest::Idle);
    node.run(Request::Read(node.chunks(90..91)));
    node.finish();
    let runs = vec![(50, 3), (10, 2), (53, 2), (80, 1)];
    assert_eq!(node.network.backend.profiles, [Profile(runs)]);
}

#[test]
fn an_outage_does_not_end_a_profile_and_a_second_boot_makes_none() {
    let mut node = Node::held_back(Plan::PLAIN);
    node.network.restart_server(30 * SECOND);
    node.run(Request::Read(node.chunks(10..11)));
    node.run(Request::Read(node.chunks(20..21)));
    node.run_for(21 * SECOND, Guest::Idle);
    node.stop(true);
    node.resume();
    node.run(Request::Read(node.chunks(30..31)));
    node.finish();
    let runs = vec![(10, 1), (20, 1)];
    assert_eq!(node.network.backend.profiles, [Profile(runs)]);
}

#[test]
fn a_profile_spares_a_busy_guest_much_of_its_waiting_and_a_wrong_one_adds_little() {
    let reads = scattered(1);
    let (_, unaided) = boot(Profile::default(), &reads);
    let (node, aided) = boot(profile_of(&reads), &reads);
    assert!(aided * 3 < unaided * 2, "{aided:?} against {unaided:?}");
    let fetched = node.network.backend.fetched.iter();
    let demands = fetched.filter(|(_, priority)| *priority == Priority::Demand);
    assert!(demands.count() < reads.len() / 4);

    let mut wrong = profile_of(&scattered(2));
    (wrong.0).splice(0..0, [(u64::MAX, u64::MAX), (1999, u64::MAX), (5, 0)]);
    let (mut node, misled) = boot(wrong, &reads);
    assert!(misled < unaided * 5 / 4, "{misled:?} against {unaided:?}");
    node.finish();
}

#[test]
fn a_profile_keeps_to_the_operators_limit() {
    let mut node = Node::powered_off(Plan::PLAIN);
    let mut orders = node.orders();
    orders.profile = Profile(vec![(10, 100)]);
    orders.moderation.max_bytes_per_second = Some(0);
    node.boot(orders).unwrap();
    node.network.backend.fetched.clear();
    node.run_for(2 * SECOND, Guest::Idle);
    assert!(node.fetched().is_empty());
}
