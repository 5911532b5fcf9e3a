//! Every request gets its own reply, whatever the network and the server do.

use falsework_aoe_wire::{Call, MAX_CALL_BYTES, MAX_REPLY_BYTES, Priority, Reply};

use crate::{network::*, seeds};

#[test]
fn replies_are_exact_on_any_network() {
    for seed in seeds(60) {
        let mut network = Network::new(seed);
        let mut random = network.random.fork();
        network.path.loss = random.f64() * 0.3;
        network.path.repeat = random.f64() * 0.2;
        network.path.jitter = seconds(random.f64().powi(3) * 0.02);
        network.path.mtu = random.choice([1280, 1450, 1500, 9000]).unwrap();
        network.export.terms.encrypt_chunks = random.bool();
        network.nodes[0].port.slots = random.choice([1, 4, 32, 256]).unwrap();
        network.nodes[0].port.send_slots = random.choice([1, 4, 64]).unwrap();
        network.nodes[0].poll_gap = seconds(random.f64() * 0.004);

        let mut expected = Vec::new();
        for _ in 0..60 {
            match random.u8(..16) {
                0 => network.restart_server(),
                1 => network.client().link_changed(),
                2 => network.backend.store_away ^= true,
                3 => network.backend.control_plane_away ^= true,
                4 => network.nodes[0].next_poll = network.now + seconds(random.f64()),
                5 if !expected.is_empty() => {
                    let (ticket, _) = expected.swap_remove(random.usize(..expected.len()));
                    network.client().cancel(ticket);
                    network.nodes[0].replies.remove(&ticket);
                }
                6 if !expected.is_empty() => network
                    .client()
                    .promote(expected[random.usize(..expected.len())].0),
                7..10 => {
                    let body = object(1, random.u64(..40_000) >> random.u8(..16));
                    let reply = Reply {
                        codec: 0,
                        body: answer(&body),
                    };
                    expected.push((network.client().call(Call::Report, body), reply));
                }
                _ => {
                    let (level, index) = (random.u8(..2), random.u64(..200_000) >> random.u8(..18));
                    let priority = random
                        .choice([Priority::Demand, Priority::Background])
                        .unwrap();
                    let reply = Reply {
                        codec: level,
                        body: object(level, index),
                    };
                    expected.push((network.client().fetch(ROOT, level, index, priority), reply));
                }
            }
            network.run_for(seconds(random.f64().powi(4) * 0.3));
        }
        network.backend = Backend::default();
        network.settle();
        assert!(
            network.nodes[0].replies == expected.into_iter().collect(),
            "seed {seed}"
        );
        assert!(network.second_claims.is_empty(), "seed {seed}");
    }
}

#[test]
fn the_largest_call_and_reply_get_through() {
    let mut network = Network::new(1);
    network.path.loss = 0.05;
    let body = object(1, MAX_CALL_BYTES as u64);
    let call = network.client().call(Call::Orders, body.clone());
    let fetch = network
        .client()
        .fetch(ROOT, 1, MAX_REPLY_BYTES as u64, Priority::Demand);
    assert!(network.settle() < seconds(1.0));
    assert!(network.nodes[0].replies[&call].body == answer(&body));
    assert!(network.nodes[0].replies[&fetch].body == object(1, MAX_REPLY_BYTES as u64));
    assert!(
        network.backend.calls == [(Call::Orders, body)],
        "loss must not repeat a call"
    );
}

#[test]
fn objects_flow_while_calls_wait_for_the_control_plane() {
    let mut network = Network::new(1);
    network.backend.control_plane_away = true;
    for _ in 0..10 {
        network.client().call(Call::Report, b"{}".to_vec());
    }
    network.run_for(seconds(20.0));
    let ticket = network.client().fetch(ROOT, 0, 1, Priority::Background);
    assert!(
        network.run_until(|network| network.nodes[0].replies.contains_key(&ticket)) < seconds(0.01)
    );
    assert!(!network.nodes[0].client.is_server_silent(network.now));
    assert_eq!(network.client().retransmissions(), 0);

    network.backend.control_plane_away = false;
    assert!(network.settle() < seconds(0.01));
    assert_eq!(network.backend.calls.len(), 10);
}

#[test]
fn a_restarted_server_is_rejoined_at_once() {
    let mut network = Network::new(1);
    network.run_for(seconds(3.0));
    network.restart_server();
    network.client().fetch(ROOT, 0, 1, Priority::Demand);
    assert!(network.settle() < seconds(0.02));
}

#[test]
fn an_absent_server_is_silent_until_it_returns() {
    let mut network = Network::new(1);
    network.copy(1);
    network.path.loss = 1.0;
    network.client().fetch(ROOT, 0, 1, Priority::Demand);
    network.run_for(seconds(60.0));
    assert!(network.nodes[0].client.is_server_silent(network.now));

    network.path.loss = 0.0;
    network.restart_server();
    assert!(network.settle() < seconds(0.6));
    assert!(!network.nodes[0].client.is_server_silent(network.now));
}
