//! Deployments that are encrypted from the start.

use std::time::Duration;

use falsework_aoe_wire::Client;
use falsework_orders::{CipherOrders, FailureCode, StreamEncryption, StreamOrders, WrappedKey};
use fastrand::Rng;

use super::{Node, key};
use crate::{
    Duty, Extent, Keys, Lens, Request,
    duty::Work,
    errand::Owner,
    simulation::{
        deployment::{Deployment, Plan},
        machine::Flush,
        network::{Backend, Network},
        pick, seeds,
    },
    trouble::OwedFailures,
    veil::Veil,
};

/// All that is neither the image nor the overlay is to read as zeros.
fn encrypted(plan: Plan, rng: &mut Rng) -> Deployment {
    let mut deployment = Deployment::new(plan, rng);
    deployment.orders.encryption = Some(StreamEncryption {
        key: WrappedKey {
            sender: [0; 32],
            sealed: Vec::new(),
        },
        padded_bytes: deployment.orders.overlay[1].offset,
    });
    for lba in plan.image_bytes.div_ceil(plan.sector_bytes) as usize..deployment.before.len() {
        if deployment.promised[lba] == deployment.before[lba] {
            deployment.promised[lba] = vec![0; plan.sector_bytes as usize].into();
        }
    }
    deployment
}

/// A clock for the start, which moves whenever it is read.
fn ticks(network: &Network) -> impl FnMut() -> Duration + use<> {
    let clock = network.clock.clone();
    move || {
        clock.set(clock.get() + Duration::from_millis(2));
        clock.get()
    }
}

fn play(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let plan = Plan::random(&mut rng);
    let mut node = Node::new(encrypted(plan, &mut rng), rng.fork());
    let (deployment, key) = (node.machine.deployment.clone(), || {
        key(1, plan.sector_bytes)
    });
    let lens = Lens::keyed(key());
    node.machine.lens = lens.clone();

    for boots_left in (0..rng.u8(1..6)).rev() {
        let (is_last, mut client) = (boots_left == 0, node.power_on(boots_left == 0));
        let (disk, network) = (&mut node.machine, &mut node.network);
        let orders = StreamOrders {
            fresh: network.backend.phase.is_none(),
            ..deployment.orders.clone()
        };
        let mut tick = ticks(network);
        let start = if network.backend.is_filled() {
            let (key, keys) = (
                None,
                Keys {
                    old: Some(key()),
                    new: None,
                },
            );
            let orders = CipherOrders {
                disk: orders.disk,
                key,
                conversion: None,
                moderation: orders.moderation,
            };
            Duty::cipher(&orders, keys, disk, |_| {})
        } else {
            Duty::stream(
                orders,
                Some(key()),
                disk,
                (&mut client, network),
                &mut tick,
                0,
            )
        };
        match start {
            Ok(duty) => {
                let mut duty = duty.expect("an encrypted disk never boots by itself");
                if let Work::SealedFill(_, veil) = &mut duty.0 {
                    **veil = Veil::with_memory(
                        lens.clone(),
                        plan.sector_bytes * pick(&mut rng, &[16, 4096]),
                    );
                } else {
                    // The guest finds in the state area whatever was left there.
                    for lba in deployment.lbas(deployment.orders.state) {
                        let sector = node.sector(lba, &lens).into();
                        node.machine.oracle.allow(lba, &sector);
                    }
                }
                node.run_guest(duty, client, is_last, Backend::is_filled);
            }
            Err(failure) => assert_eq!(failure.code, FailureCode::DiskError),
        }
        node.stop(is_last || rng.u8(..4) > 0);
        let mut written = (0..deployment.before.len())
            .filter(|&lba| node.machine.disk.visible[lba] != deployment.before[lba]);
        assert!(
            !written.any(|lba| node.is_plaintext(lba)),
            "plaintext has reached the disk"
        );
    }
    assert!(node.network.backend.is_filled());
    node.check_disk(&lens, |lba| !deployment.is_state(lba));
}

#[test]
fn no_cut_in_an_encrypted_fill_loses_a_byte_or_shows_one() {
    for seed in seeds(600) {
        let outcome = std::panic::catch_unwind(|| play(seed));
        assert!(outcome.is_ok(), "FALSEWORK_SEED={seed} fails");
    }
}

fn filling(max_bytes_per_second: Option<u64>) -> (Node, Duty, Client) {
    let mut rng = Rng::with_seed(1);
    let mut node = Node::new(encrypted(Plan::PLAIN, &mut rng), rng);
    node.machine.lens = Lens::keyed(key(1, 512));
    let (mut client, tick) = (node.network.new_client(), &mut ticks(&node.network));
    let (mut orders, key) = (node.machine.deployment.orders.clone(), Some(key(1, 512)));
    orders.moderation.max_bytes_per_second = max_bytes_per_second;
    let network = (&mut client, &mut node.network);
    let start = Duty::stream(orders, key, &mut node.machine, network, tick, 0);
    (node, start.unwrap().unwrap(), client)
}

/// The flush is tried again and the write succeeds, so no command's end tells of the loss.
#[test]
fn the_map_is_written_again_if_the_flush_of_a_large_durable_write_fails() {
    let (node, duty, client) = &mut filling(Some(0));
    let Work::SealedFill(_, veil) = &mut duty.0 else {
        panic!("the fill is not encrypted");
    };
    let (offset, length, durable) = (10 * 2048, 4 * 2048, true);
    **veil = Veil::with_memory(node.machine.lens.clone(), length);
    let extent = Extent { offset, length };
    let tag = (node.machine).issue(Request::Write { extent, durable }, vec![7; length as usize]);
    let has = |count, command| {
        move |it: &Node, _: &Duty| {
            let completed = it.machine.completed.iter();
            completed.filter(|&&done| done == command).count() == count
        }
    };
    node.run_until(duty, client, has(2, (Owner::Porter, None)));
    node.machine.completed.clear();
    node.machine.error_rate = 1.0;
    node.run_until(
        duty,
        client,
        has(1, (Owner::Porter, Some(Flush::CarriedWrite))),
    );
    node.machine.error_rate = 0.0;
    node.run_until(duty, client, |it, _| it.machine.outcomes.contains_key(&tag));
    assert!(node.machine.outcomes[&tag].1);
    node.run_until(duty, client, has(1, (Owner::Committer, Some(Flush::Map))));
}

#[test]
fn a_flush_of_the_vmms_that_fails_as_the_fill_ends_fails_the_guests_next() {
    let (node, duty, client) = &mut filling(None);
    let is_after = |flush| {
        move |it: &Node, _: &Duty| it.machine.completed.last() == Some(&(Owner::Finish, flush))
    };
    node.run_until(duty, client, is_after(Some(Flush::Table)));
    node.run_until(duty, client, is_after(None));
    node.machine.error_rate = 1.0;
    node.run_until(duty, client, is_after(Some(Flush::ClosingHeader)));
    node.machine.error_rate = 0.0;
    node.run_until(duty, client, |_, duty| duty.is_steady());

    for attempt in 0..=OwedFailures::ATTEMPTS {
        let tag = node.machine.issue(Request::Flush, Vec::new());
        node.run_until(duty, client, |it, _| it.machine.outcomes.contains_key(&tag));
        assert_eq!(
            node.machine.outcomes[&tag].1,
            attempt == OwedFailures::ATTEMPTS
        );
    }
}
