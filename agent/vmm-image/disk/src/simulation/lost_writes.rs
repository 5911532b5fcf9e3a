//! A drive that loses a write of the VMM's from its cache, and tells only a flush of the guest's.

use super::{
    deployment::Plan,
    machine::Flush,
    node::Node,
    script::{SECOND, write},
};
use crate::{Guest, Request, errand::Owner};

impl Node {
    /// The VMM's commands succeed, and the guest's stay at the disk.
    fn overtake(&mut self) {
        self.poll(Guest::Idle);
        self.machine.run_errands();
        self.network.wait(SECOND / 1000);
    }

    fn overtake_until(&mut self, owner: Owner, commands: usize) {
        let count = |node: &Self| {
            let completed = node.machine.completed.iter();
            completed.filter(|(by, _)| *by == owner).count()
        };
        let has_happened = (0..60_000).any(|_| {
            self.overtake();
            count(self) >= commands
        });
        assert!(has_happened);
    }

    /// Once the flush reaches the disk it fails, after `rounds` of the VMM's commands.
    fn lose_cache_in_a_flush(&mut self, rounds: usize) {
        let tag = self.issue(Request::Flush);
        self.poll(Guest::Idle);
        let has_passed = (0..1000).any(|_| {
            let is_held = self.machine.held().contains(&tag);
            if is_held {
                self.overtake();
            }
            !is_held
        });
        assert!(has_passed);
        self.machine.disk.lose_cache();
        (0..rounds).for_each(|_| self.overtake());
        self.machine.reset_port();
    }

    /// Chunks 10 to 19 are filled, and a commit has written the map and not flushed it.
    fn in_mid_commit() -> Self {
        let mut node = Self::held_back(Plan::PLAIN);
        node.run(Request::Read(node.chunks(10..20)));
        node.overtake_until(Owner::Committer, 2);
        node
    }

    fn durable_write(&self) -> Request {
        let (extent, durable) = (self.chunks(10..11), true);
        Request::Write { extent, durable }
    }
}

#[test]
fn a_lost_map_is_written_again_before_it_is_relied_on() {
    for (rounds, is_durable) in [(0, false), (0, true), (5, false), (5, true)] {
        let mut node = Node::in_mid_commit();
        node.lose_cache_in_a_flush(rounds);
        if is_durable {
            node.run(node.durable_write());
        } else {
            node.run(write(node.chunks(10..11)));
            node.run(Request::Flush);
        }
        node.stop(true);
        node.resume();
        node.finish();
        assert!(!node.fetched().contains(&10));
    }
}

#[test]
fn nothing_rests_on_a_commit_until_the_flush_beside_it_has_ended() {
    let mut node = Node::in_mid_commit();
    node.issue(Request::Flush);
    node.overtake_until(Owner::Committer, 3);
    let tag = node.issue(node.durable_write());
    (0..50).for_each(|_| node.overtake());
    assert_eq!(node.machine.held(), [tag]);
    assert!(node.succeeds(tag));
}

#[test]
fn a_lost_last_map_is_written_again_before_the_finish() {
    let mut node = Node::held_back(Plan::PLAIN);
    node.issue(Request::Read(node.chunks(0..200)));
    node.overtake_until(Owner::Committer, 2);
    node.lose_cache_in_a_flush(50);
    node.machine.completed.clear();
    node.overtake_until(Owner::Finish, 1);
    let completed = &node.machine.completed;
    assert!(completed.contains(&(Owner::Committer, Some(Flush::Map))));
    node.finish();
}

#[test]
fn no_write_of_the_finish_is_lost() {
    for (commands, rounds) in (1..=10).flat_map(|count| [(count, 0), (count, 50)]) {
        let mut node = Node::held_back(Plan::PLAIN);
        node.limit_copy(None);
        node.overtake_until(Owner::Finish, commands);
        node.lose_cache_in_a_flush(rounds);
        node.finish();
        node.stop(true);
        assert!(node.boots_by_itself(), "after {commands}, {rounds}");
    }
}

#[test]
fn the_guest_can_flush_while_the_disk_refuses_its_table() {
    let mut node = Node::held_back(Plan::PLAIN);
    node.machine.bad_extent = Some(node.machine.deployment.orders.withheld[1]);
    node.limit_copy(None);
    node.overtake_until(Owner::Finish, 1);
    for _ in 0..3 {
        node.run(Request::Flush);
        node.run_for(SECOND, Guest::Idle);
    }
    assert!(!node.boots_by_itself());
    node.machine.bad_extent = None;
    node.finish();
}

#[test]
fn a_read_of_the_table_fails_if_the_map_holds_the_finish_up() {
    let mut node = Node::held_back(Plan::PLAIN);
    node.limit_copy(None);
    node.overtake_until(Owner::Finish, 3);
    node.machine.error_rate = 1.0;
    let tag = node.issue(Request::Read(node.sectors(0..1)));
    assert!(!node.succeeds(tag));
    node.machine.error_rate = 0.0;
    node.finish();
}
