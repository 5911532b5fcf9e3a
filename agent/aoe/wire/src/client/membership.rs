//! The client's place in the group of its image.

use core::time::Duration;

use super::round_trip::QUEUE_TARGET;
use crate::{
    Mac, Role,
    group::{self, JOIN_INTERVAL, JOIN_LIFE},
    message::Message,
};

/// A follower waits this long for what it overhears, and then fetches by itself.
const PATIENCE: Duration = Duration::from_secs(2);
/// What each chunk of use adds to that, so that no leader holds the others below ten a second.
const PATIENCE_FOR_CHUNK: Duration = Duration::from_millis(100);
/// What a join adds whose answer met a queue: nine tenths of the time until the next. The link is
/// then full, and fetching would only slow the leader, which would have all the others fetch too.
const PATIENCE_FOR_QUEUE: Duration = Duration::from_millis(180);
/// If it has fetched all the same, and its wants take this long, it stops for a while.
const SLOW_WANT: Duration = Duration::from_millis(200);
const PATIENCE_ON_FULL_LINK: Duration = Duration::from_secs(10);
/// After so many shared wants without a frame, and none ever with one, the network is taken to
/// carry no multicast.
const TRIAL_WANTS: u8 = 16;

#[derive(Default)]
pub struct Membership {
    address: Option<Mac>,
    /// Until when the node has time to follow, and to lead.
    follows_until: Duration,
    leads_until: Duration,
    next_join: Duration,
    /// The counter and the time of the last join, unless it was answered promptly.
    open_join: Option<(u64, Duration)>,
    /// The server's last word since the node became a member. It holds while answers are lost.
    role: Option<Role>,
    patient_until: Duration,
    silent_wants: u8,
    multicast_works: bool,
}

impl Membership {
    /// True if the node was no member until now.
    pub fn renew(&mut self, root: &[u8; 32], may_lead: bool, now: Duration) -> bool {
        self.address = Some(group::address(root));
        if may_lead {
            self.leads_until = now + JOIN_LIFE;
        }
        let is_new = now >= self.follows_until;
        if is_new {
            (self.role, self.next_join, self.open_join) = (None, now, None);
            self.wait_until(now + PATIENCE);
        }
        self.follows_until = now + JOIN_LIFE;
        is_new
    }

    pub fn next_join(&self, now: Duration) -> Option<Duration> {
        self.is_member(now).then_some(self.next_join)
    }

    /// The join to send with this counter, if one is due.
    pub fn take_join(&mut self, counter: u64, now: Duration) -> Option<Message<'static>> {
        self.next_join(now).filter(|&due| now >= due)?;
        self.next_join = now + JOIN_INTERVAL;
        if self.open_join.replace((counter, now)).is_some() {
            self.earn(PATIENCE_FOR_QUEUE, now);
        }
        let may_lead = now < self.leads_until;
        Some(Message::Join { may_lead })
    }

    pub fn assign(&mut self, role: Role, now: Duration) {
        if self.role.replace(role) != Some(role) {
            self.wait_until(now + PATIENCE);
        }
    }

    /// A join's answer has arrived, at some time after `earliest`.
    pub fn answered(&mut self, asked: u64, earliest: Duration) {
        (self.open_join)
            .take_if(|(counter, sent)| *counter == asked && earliest <= *sent + QUEUE_TARGET);
    }

    /// Until the server has spoken it follows, or each newcomer would fetch a window of its own.
    pub fn role(&self, now: Duration) -> Role {
        match self.is_member(now) {
            true => self.role.unwrap_or(Role::Follower),
            false => Role::Alone,
        }
    }

    pub fn is_patient(&self, now: Duration) -> bool {
        now < self.patient_until
    }

    pub fn overheard_chunk(&mut self, now: Duration) {
        self.earn(PATIENCE_FOR_CHUNK, now);
    }

    pub fn background_want_ended(&mut self, sent: Duration, now: Duration) {
        if self.role(now) == Role::Follower && now > sent + SLOW_WANT {
            self.wait_until(now + PATIENCE_ON_FULL_LINK);
        }
    }

    /// The group's address, while frames to it are wanted.
    pub fn address(&self, now: Duration) -> Option<Mac> {
        let is_in_group = self.role.is_some() && self.role(now) != Role::Alone;
        self.address.filter(|_| is_in_group)
    }

    pub fn shared_want_ended(&mut self, brought_frames: bool) {
        self.multicast_works |= brought_frames;
        self.silent_wants = self.silent_wants.saturating_add(1);
    }

    fn earn(&mut self, patience: Duration, now: Duration) {
        let earned = self.patient_until.max(now) + patience;
        self.wait_until(earned.min(now + PATIENCE));
    }

    fn wait_until(&mut self, moment: Duration) {
        self.patient_until = self.patient_until.max(moment);
    }

    fn is_member(&self, now: Duration) -> bool {
        let is_in_vain = self.silent_wants >= TRIAL_WANTS && !self.multicast_works;
        now < self.follows_until && !is_in_vain
    }
}
