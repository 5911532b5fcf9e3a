//! A fill onto a disk that holds an earlier installation.

use super::{deployment::Plan, node::Node};
use crate::Request;

const CHUNK: u64 = 2048;

fn reinstalling(share: u32, chunks: u64) -> Node {
    Node::powered_off(Plan {
        leftovers: Some(share),
        image_bytes: chunks * CHUNK,
        ..Plan::PLAIN
    })
}

/// The chunks that the disk does not hold as the instance is to find them.
fn differing(node: &Node, chunks: u64) -> Vec<u64> {
    let deployment = &node.machine.deployment;
    let differs = |&chunk: &u64| {
        let lbas = deployment.lbas(node.chunks(chunk..chunk + 1));
        deployment.before[lbas.clone()] != deployment.promised[lbas]
    };
    (0..chunks).filter(differs).collect()
}

#[test]
fn only_what_differs_is_fetched_or_written() {
    let mut node = reinstalling(95, 1000);
    node.resume();
    let written = node.machine.disk.written;
    node.run(Request::Read(node.chunks(500..600)));
    node.finish();

    let differing = differing(&node, 1000);
    assert!((30..80).contains(&differing.len()));
    // The partition table lies in the first two, which are fetched in any case.
    assert_eq!(node.fetched()[2..], differing[2..]);
    assert!(node.machine.disk.written - written < 4 * differing.len() as u64 + 50);
    let kept = node.stream().progress().kept_bytes;
    assert_eq!(kept, (1000 - differing.len() as u64) * CHUNK);
}

#[test]
fn nothing_is_kept_unless_the_orders_allow_it() {
    let mut node = reinstalling(100, 200);
    let mut orders = node.orders();
    orders.reuse = false;
    node.boot(orders).unwrap();
    node.finish();
    assert_eq!(node.stream().progress().kept_bytes, 0);
}

#[test]
fn a_disk_with_another_image_is_soon_only_sampled() {
    let mut node = reinstalling(0, 4000);
    node.resume();
    node.finish();
    assert!((256..600).contains(&node.machine.own_reads));
}
