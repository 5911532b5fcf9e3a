//! Orders and disks with which no guest may start. `Node::boot` checks that nothing was written.

use falsework_orders::{Extent, FailureCode, Patch, StreamOrders};

use super::{deployment::Plan, node::Node, pick, script::write, seeds};
use crate::Request;

fn assert_refused(node: &mut Node, orders: StreamOrders, code: FailureCode, cause: &str) {
    let failure = node.boot(orders).expect_err(cause);
    assert_eq!(failure.code, code, "{}", failure.message);
    assert!(failure.message.contains(cause), "{}", failure.message);
}

/// A node that was switched off in mid-stream, with a tenant's data on its disk.
fn half_filled() -> Node {
    let mut node = Node::held_back(Plan::PLAIN);
    node.run(write(node.chunks(10..20)));
    node.run(Request::Flush);
    node.stop(true);
    node
}

#[test]
fn orders_that_do_not_fit_are_refused() {
    type Change = fn(&mut StreamOrders);
    let changes: [(Change, &str); 11] = [
        (|o| o.state.length = 0, "the state area is empty"),
        (|o| o.state.offset += 1, "not whole sectors"),
        (|o| o.state.offset = u64::MAX - 511, "past the end"),
        (|o| o.state.length = 1024, "has 1024 bytes and needs"),
        (|o| o.state.offset = 8192, "does not end before"),
        (|o| o.image_bytes -= 512, "where the orders say"),
        (|o| _ = o.withheld.remove(0), "must include the first"),
        (|o| o.withheld.push(o.state), "overlaps the state area"),
        (|o| o.overlay[0].offset = o.state.offset, "overlaps"),
        (|o| o.overlay = vec![o.overlay[1].clone(); 3000], "4 MiB"),
        (|o| o.overlay = vec![o.overlay[0].clone(); 2049], "inside"),
    ];
    for (change, cause) in changes {
        let mut node = Node::powered_off(Plan::PLAIN);
        let mut orders = node.orders();
        change(&mut orders);
        assert_refused(&mut node, orders, FailureCode::BadOrders, cause);
    }
}

#[test]
fn another_disk_is_refused() {
    let mut node = Node::powered_off(Plan::PLAIN);
    let mut orders = node.orders();
    orders.disk.size_bytes += 512;
    assert_refused(&mut node, orders, FailureCode::WrongDisk, "the disk has");
}

#[test]
fn only_fresh_orders_start_a_fill() {
    for (zeroed, cause) in [(true, "no state"), (false, "another deployment")] {
        let mut node = Node::powered_off(Plan {
            zeroed,
            ..Plan::PLAIN
        });
        let mut orders = node.orders();
        orders.fresh = false;
        assert_refused(&mut node, orders, FailureCode::StateMissing, cause);
    }
}

#[test]
fn state_that_is_not_as_it_was_left_is_not_resumed() {
    let state = half_filled().orders().state.offset;
    for (offset, byte, cause) in [
        (state, 0, "holds no state"),
        (state, 16, "has version 0"),
        (state, 50, "header of the state on the disk is damaged"),
        (state + 8 * 512, 2, "sector 0 of the fill map is damaged"),
        (0, 446, "something else has written its first sector"),
    ] {
        let mut node = half_filled();
        let length = 512;
        let mut sector = node.machine.disk.read(Extent { offset, length });
        sector[byte] ^= 1;
        node.machine.disk.write_through(offset, &sector);
        let orders = node.orders();
        assert_refused(&mut node, orders, FailureCode::StateMissing, cause);
    }
}

#[test]
fn no_damage_to_the_header_or_the_map_goes_unnoticed() {
    let mut node = half_filled();
    let state = node.orders().state.offset;
    for seed in seeds(300) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (offset, used_bytes) = pick(rng, &[(state, 136), (state + 8 * 512, 512)]);
        let length = 512;
        let sound = node.machine.disk.read(Extent { offset, length });
        let mut sector = sound.clone();
        while sector == sound {
            let start = rng.usize(..used_bytes);
            let end = used_bytes.min(start + pick(rng, &[1, 1, 4, 512]));
            match rng.u8(..3) {
                0 => sector[start] ^= 1 << rng.u8(..8),
                1 => sector[start..end].fill(pick(rng, &[0, 0xff])),
                _ => rng.fill(&mut sector[start..end]),
            }
        }
        node.machine.disk.write_through(offset, &sector);
        let orders = node.orders();
        assert_refused(&mut node, orders, FailureCode::StateMissing, "");
        node.machine.disk.write_through(offset, &sound);
    }
}

#[test]
fn state_is_not_resumed_under_another_image_or_layout() {
    let changes: [fn(&mut StreamOrders); 2] = [|o| o.root[0] ^= 1, |o| o.withheld[0].length += 512];
    for change in changes {
        let mut node = half_filled();
        let mut orders = node.orders();
        change(&mut orders);
        assert_refused(&mut node, orders, FailureCode::StateMissing, "or layout");
    }
}

#[test]
fn no_numbers_in_the_orders_cause_a_panic() {
    for seed in seeds(300) {
        let mut node = Node::powered_off(Plan::PLAIN);
        let (mut orders, rng) = (node.orders(), &mut fastrand::Rng::with_seed(seed));
        let end = orders.disk.size_bytes;
        let Patch { offset, .. } = &mut orders.overlay[0];
        let (state, withheld) = (&mut orders.state, &mut orders.withheld[0]);
        for number in [
            offset,
            &mut orders.image_bytes,
            &mut state.offset,
            &mut state.length,
            &mut withheld.offset,
            &mut withheld.length,
        ] {
            if rng.u8(..3) == 0 {
                let anywhere = rng.u64(..end / 512) * 512;
                *number = pick(rng, &[0, 1, anywhere, end, 1 << 63, !511, u64::MAX]);
            }
        }
        if let Err(failure) = node.boot(orders) {
            assert_eq!(failure.code, FailureCode::BadOrders);
        }
    }
}

#[test]
fn a_saved_lba_0_that_was_overwritten_is_not_replayed() {
    let mut node = half_filled();
    node.resume();
    node.limit_copy(None);
    let (header, sector_bytes) = (node.orders().state.offset, node.machine.disk.sector_bytes);
    let (stage_at, closing) = (20, 2);
    node.run_until(|node| {
        node.machine.disk.visible[header as usize / sector_bytes][stage_at] == closing
    });
    node.stop(false);
    let saved = header + sector_bytes as u64;
    node.machine.disk.write(saved, &vec![7; sector_bytes]);
    let orders = node.orders();
    assert_refused(&mut node, orders, FailureCode::StateMissing, "saved copy");
}
