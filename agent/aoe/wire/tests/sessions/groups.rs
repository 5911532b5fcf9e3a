//! One member of a group, whose leader sends it nothing.

use falsework_aoe_wire::{Priority, Role};

use crate::network::*;

fn follow_for(network: &mut Network, time: f64, mut each_step: impl FnMut(&mut Network)) {
    network.backend.role = Some(Role::Follower);
    let end = network.now + seconds(time);
    while network.now < end {
        let now = network.now;
        network.client().join(&ROOT, false, now);
        each_step(network);
        network.run_for(seconds(0.01));
    }
}

fn is_patient(network: &Network) -> bool {
    network.nodes[0].client.is_patient(network.now)
}

/// The timeout is then longer than the time between two answers to its joins.
#[test]
fn a_member_on_a_slow_path_notices_that_its_last_want_was_lost() {
    let mut network = Network::new(1);
    for _ in 0..20 {
        network.stalled_until = network.now + seconds(0.4);
        network.copy(1);
    }
    network.path.lost_to_come = 2;
    network.client().fetch(ROOT, 0, 0, Priority::Background);
    network.tick();
    network.path.lost_to_come = 0;
    follow_for(&mut network, 1.0, |_| {});
    assert_eq!(network.client().in_flight(), 0);
}

#[test]
fn a_follower_waits_ten_times_as_long_while_the_link_is_full() {
    for (delay, patience) in [(0.0, 2.0), (0.05, 20.0), (0.21, 20.0)] {
        let mut network = Network::new(1);
        network.export.terms.encrypt_chunks = false;
        network.copy(1);
        network.path.latency = seconds(delay / 2.0);
        follow_for(&mut network, patience * 0.8, |it| assert!(is_patient(it)));
        let mut has_lost_patience = false;
        follow_for(&mut network, patience * 0.4, |it| {
            has_lost_patience |= !is_patient(it);
        });
        assert!(has_lost_patience, "at a delay of {delay}");
    }
}
