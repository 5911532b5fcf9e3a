//! Who leads each group. The server knows no more of a multicast than this.

use alloc::{collections::BTreeMap, vec::Vec};
use core::time::Duration;

use crate::{Mac, Role, group::JOIN_LIFE};

/// By then a follower has heard where the copy stands, and as the leader would go on from there.
const SEASONED: Duration = Duration::from_secs(1);

/// The nodes that have time to copy, by their image's root.
#[derive(Default)]
pub struct Groups(BTreeMap<[u8; 32], Group>);

#[derive(Default)]
struct Group {
    /// Oldest first.
    members: Vec<Member>,
    leader: Option<Mac>,
}

struct Member {
    node: Mac,
    may_lead: bool,
    since: Duration,
    heard: Duration,
}

impl Groups {
    /// Notes a node's join, and gives its role.
    pub fn join(&mut self, root: [u8; 32], node: Mac, may_lead: bool, now: Duration) -> Role {
        self.0.retain(|_, group| {
            (group.members).retain(|member| now < member.heard + JOIN_LIFE);
            !group.members.is_empty()
        });
        let group = self.0.entry(root).or_default();
        match group.members.iter_mut().find(|known| known.node == node) {
            Some(known) => (known.may_lead, known.heard) = (may_lead, now),
            None => group.members.push(Member {
                node,
                may_lead,
                since: now,
                heard: now,
            }),
        }
        group.leader = group.elect(now);
        match group.leader {
            _ if group.members.len() == 1 => Role::Alone,
            Some(leader) if leader == node => Role::Leader,
            _ => Role::Follower,
        }
    }
}

impl Group {
    /// A leader stays for as long as it can. The newest member follows it: that one lacks the most,
    /// so one pass of its own serves all the others.
    fn elect(&self, now: Duration) -> Option<Mac> {
        let able = self.members.iter().filter(|member| member.may_lead);
        let claim = |it: &&Member| (Some(it.node) == self.leader, now >= it.since + SEASONED);
        able.max_by_key(claim).map(|member| member.node)
    }
}
