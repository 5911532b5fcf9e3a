//! What a tenant who can read, repeat and forge every frame cannot do.

use falsework_aoe_wire::{
    Call, Client, Mac, Priority,
    server::{ServerKey, TAKEOVER_SILENCE},
};

use crate::{network::*, seeds};

const NEIGHBOUR: Mac = [2, 0, 0, 0, 0, 2];
const INVENTORY: &[u8] = b"an inventory, which is echoed as the orders";

/// Gets orders and a chunk, and returns every frame that this took.
fn record_a_boot(network: &mut Network) -> Vec<Vec<u8>> {
    network.tape = Some(Vec::new());
    let ticket = network.client().call(Call::Orders, INVENTORY.to_vec());
    network.copy(1);
    assert_eq!(
        network.nodes[0].replies.remove(&ticket).unwrap().body,
        answer(INVENTORY)
    );
    network.tape.take().unwrap()
}

fn play(network: &mut Network, tape: &[Vec<u8>]) {
    for frame in tape {
        network.deliver(frame.clone());
        network.tick();
    }
}

fn shows(tape: &[Vec<u8>], secret: &[u8]) -> bool {
    tape.iter()
        .any(|frame| frame.windows(16).any(|bytes| bytes == &secret[..16]))
}

/// Starts a second client, and lets it ask for orders for a while.
fn claim(network: &mut Network, mac: Mac, token: [u8; 32]) {
    network.boot(mac, token);
    network.nodes[1]
        .client
        .call(Call::Orders, INVENTORY.to_vec());
    network.run_for(seconds(20.0));
}

#[test]
fn only_the_chunks_of_a_public_image_can_be_read() {
    for encrypt_chunks in [true, false] {
        let mut network = Network::new(1);
        network.export.terms.encrypt_chunks = encrypt_chunks;
        let mut tape = record_a_boot(&mut network);
        network.tape = Some(Vec::new());
        network.client().fetch(ROOT, 1, 500, Priority::Demand);
        network.settle();
        tape.extend(network.tape.take().unwrap());

        assert_eq!(shows(&tape, &object(0, 0)), !encrypt_chunks);
        for secret in [&TOKEN, &ROOT, INVENTORY, &object(1, 500)] {
            assert!(!shows(&tape, secret));
        }
    }
}

#[test]
fn a_wrong_token_or_a_wrong_address_gets_no_frame() {
    for (mac, token) in [(NODE, [8; 32]), (NEIGHBOUR, TOKEN)] {
        let mut network = Network::new(1);
        network.nodes.clear();
        network.boot(mac, token);
        network.client().call(Call::Orders, INVENTORY.to_vec());
        network.run_for(seconds(10.0));
        assert_eq!(network.served_bytes, 0);
        assert!(network.nodes[0].client.is_server_silent(network.now));
    }
}

#[test]
fn a_server_without_the_key_cannot_read_a_hello() {
    let tape = record_a_boot(&mut Network::new(1));
    assert!(
        ServerKey::new(SERVER_SECRET)
            .open_hello(&tape[0], [1; 32])
            .is_some()
    );
    assert!(
        ServerKey::new([4; 32])
            .open_hello(&tape[0], [1; 32])
            .is_none()
    );
}

#[test]
fn a_hello_is_bound_to_the_address_that_made_it() {
    let mut network = Network::new(1);
    network.nodes[0].port.mac = NEIGHBOUR;
    network.tape = Some(Vec::new());
    network.tick();
    let mut hello = network.tape.take().unwrap().remove(0);
    hello[6..12].copy_from_slice(&NODE);
    play(&mut network, &[hello]);
    assert_eq!(network.served_bytes, 0);
}

#[test]
fn another_root_is_not_served() {
    let mut network = Network::new(1);
    network.client().fetch([8; 32], 0, 0, Priority::Demand);
    network.run_for(seconds(5.0));
    assert!(network.client().is_connected() && network.nodes[0].replies.is_empty());
}

#[test]
fn a_replay_does_nothing_to_a_live_server_or_a_restarted_one() {
    let mut network = Network::new(1);
    network.path.mtu = 9000;
    let tape = record_a_boot(&mut network);
    for restart in [false, true] {
        if restart {
            network.nodes.clear();
            network.restart_server();
        }
        let before = network.served_bytes;
        play(&mut network, &tape);
        network.run_for(seconds(3.0));
        assert_eq!(network.backend.calls.len(), 1);
        assert!(
            network.served_bytes - before < 1000,
            "no more than a welcome, hints and pongs"
        );
        assert!(network.second_claims.is_empty());
    }
}

#[test]
fn a_rebooted_node_takes_no_old_orders() {
    let mut network = Network::new(1);
    let tape = record_a_boot(&mut network);
    network.nodes.clear();
    network.boot(NODE, TOKEN);
    network.client().call(Call::Orders, INVENTORY.to_vec());
    (network.stalled_until, network.tape) = (seconds(1000.0), Some(Vec::new()));
    network.tick();

    // The old frames, as they were and under the new session's label.
    let label = network.tape.take().unwrap()[0][20..24].to_vec();
    let relabelled: Vec<_> = tape
        .iter()
        .map(|frame| [&frame[..20], &label, &frame[24..]].concat())
        .collect();
    play(&mut network, &tape);
    play(&mut network, &relabelled);
    assert!(!network.client().is_connected() && network.nodes[0].replies.is_empty());

    network.stalled_until = network.now;
    network.settle();
}

#[test]
fn a_second_claim_is_refused_and_reported_once() {
    for mac in [NODE, NEIGHBOUR] {
        let mut network = Network::new(1);
        network.run_for(seconds(6.0));
        claim(&mut network, mac, TOKEN);
        assert!(!network.nodes[1].client.is_connected() && network.backend.calls.is_empty());
        assert_eq!(network.second_claims, [mac]);
        network.copy(2);
        assert_eq!(network.client().retransmissions(), 0);
    }
}

#[test]
fn a_claim_without_the_token_is_no_incident() {
    let mut network = Network::new(1);
    network.run_for(seconds(6.0));
    claim(&mut network, NODE, [8; 32]);
    assert!(!network.nodes[1].client.is_connected() && network.second_claims.is_empty());
}

#[test]
fn a_reboot_takes_over_after_the_silence_and_is_no_incident() {
    let mut network = Network::new(1);
    record_a_boot(&mut network);
    network.nodes[0].client = Client::new(ServerKey::new(SERVER_SECRET).public(), TOKEN, [5; 32]);
    network.client().call(Call::Orders, INVENTORY.to_vec());
    let wait = network.settle();
    assert!(wait > TAKEOVER_SILENCE - seconds(0.1) && wait < TAKEOVER_SILENCE + seconds(0.6));
    network.run_for(seconds(5.0));
    assert!(network.second_claims.is_empty());
}

#[test]
fn altered_frames_change_no_reply() {
    for seed in seeds(12) {
        let mut network = Network::new(seed);
        network.export.terms.encrypt_chunks = seed % 2 == 0;
        // The forgeries arrive first, so one that was believed would shut out the true frame.
        network.path.forgeries = 3;
        record_a_boot(&mut network);
        network.copy(3);
        assert_eq!(
            network.backend.calls,
            [(Call::Orders, INVENTORY.to_vec())],
            "seed {seed}"
        );
        assert!(network.second_claims.is_empty(), "seed {seed}");
    }
}

#[test]
fn a_node_counts_the_frames_that_it_refuses_and_no_others() {
    let mut network = Network::new(1);
    let tape = record_a_boot(&mut network);
    assert_eq!(network.client().refused_frames(), 0);
    let replayed = tape.iter().rfind(|frame| frame.starts_with(&NODE)).unwrap();
    let changed = |at: usize| {
        let mut frame = replayed.clone();
        frame[at] ^= 0x10;
        frame
    };
    let (counter, ether_type, destination) = (30, 12, 5);
    for (frame, count) in [
        (replayed.clone(), 1),
        (changed(counter), 2),
        (replayed[..30].to_vec(), 3),
        (changed(ether_type), 3),
        (changed(destination), 3),
    ] {
        network.nodes[0].port.ring.push_back(frame);
        network.run_for(seconds(0.1));
        assert_eq!(network.client().refused_frames(), count);
    }
}
