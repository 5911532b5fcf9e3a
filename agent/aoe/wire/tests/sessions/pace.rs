//! What the window achieves, in simulated time.

use falsework_aoe_wire::Priority;

use crate::network::*;

#[test]
fn the_mtu_is_the_largest_that_the_path_carries() {
    for (path, found) in [
        (1280, 1280),
        (1460, 1450),
        (1500, 1500),
        (8999, 8950),
        (9000, 9000),
    ] {
        let mut network = Network::new(1);
        network.path.mtu = path;
        network.copy(4);
        assert_eq!(network.client().mtu(), found);
    }
}

#[test]
fn a_path_that_stops_carrying_jumbo_frames_is_probed_again() {
    let mut network = Network::new(1);
    network.path.mtu = 9000;
    network.copy(4);
    network.path.mtu = 1500;
    network.copy(4);
    network.run_for(seconds(0.1));
    assert_eq!(network.client().mtu(), 1500);
}

#[test]
fn the_link_is_filled_and_loss_costs_only_what_was_lost() {
    for loss in [0.0, 0.01, 0.05] {
        let mut network = Network::new(1);
        (network.path.bits_per_second, network.path.loss) = (1e8, loss);
        assert!(network.copy(100) > 0.8e8, "at a loss of {loss}");
        assert!(network.served_bytes < 100 * CHUNK_BYTES * 115 / 100);
    }
}

#[test]
fn a_demand_passes_the_background_on_a_slow_link() {
    let mut network = Network::new(1);
    network.path.bits_per_second = 1e8;
    for index in 0..200 {
        network.client().fetch(ROOT, 0, index, Priority::Background);
    }
    network.run_for(seconds(0.5));
    let ticket = network.client().fetch(ROOT, 0, 999, Priority::Demand);
    let wait = network.run_until(|network| network.nodes[0].replies.contains_key(&ticket));
    assert!(wait < seconds(0.03), "{wait:?}");
}

#[test]
fn a_stall_at_either_end_repeats_nothing_and_overruns_no_ring() {
    let mut network = Network::new(1);
    network.nodes[0].port.slots = 32;
    network.copy(1);
    for index in 0..40 {
        network.client().fetch(ROOT, 0, index, Priority::Background);
    }
    network.run_for(seconds(0.005));
    network.nodes[0].next_poll = network.now + seconds(1.4);
    network.run_for(seconds(1.405));
    network.stalled_until = network.now + seconds(1.0);
    network.settle();
    assert_eq!(network.client().retransmissions(), 0);
    assert_eq!(network.nodes[0].port.overruns, 0);
}

#[test]
fn on_a_slow_path_a_lost_demand_costs_one_more_round_trip() {
    let mut network = Network::new(1);
    network.path.latency = seconds(0.05);
    network.copy(4);
    network.path.lost_to_come = 1;
    network.client().fetch(ROOT, 1, 100, Priority::Demand);
    let wait = network.settle();
    assert!((seconds(0.2)..seconds(0.21)).contains(&wait), "{wait:?}");
}
