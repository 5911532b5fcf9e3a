//! What the client does with the frames that arrive.

use core::time::Duration;

use super::{Client, connection::Arrival, flight::State, round_trip::QUEUE_TARGET};
use crate::{
    Link, Priority, Role,
    frame::{ETHER_TYPE, ETHERNET_BYTES},
    message::Message,
};

/// The work of one poll, in bytes received. The guest is stopped meanwhile.
const POLL_BYTES: usize = 72 << 10;
/// The least that a frame is charged, so that a flood of short ones ends the poll too.
const FRAME_COST: usize = 512;

impl Client {
    /// Returns whether any frame came, and whether the ring is now empty.
    pub(super) fn receive(&mut self, link: &mut impl Link, now: Duration) -> (bool, bool) {
        let is_follower = self.membership.role(now) == Role::Follower;
        let followed = self.membership.address(now).filter(|_| is_follower);
        let (mut work, mac) = (0, link.mac());
        while work < POLL_BYTES {
            let Some(frame) = link.receive() else {
                self.drained = now;
                return (work > 0, true);
            };
            work += frame.len().max(FRAME_COST);
            if let Some(group) = followed {
                self.overheard.hear(frame, group);
            }
            // Other protocols and other nodes' broadcasts are no news.
            let is_ours = frame.starts_with(&mac)
                && frame.get(ETHERNET_BYTES - 2..ETHERNET_BYTES) == Some(&ETHER_TYPE.to_be_bytes());
            match self.connection.receive(frame, now) {
                Arrival::Nothing => {}
                Arrival::Refused => self.refused_frames += u64::from(is_ours),
                Arrival::Welcome { is_true } => {
                    self.refused_frames += u64::from(is_ours && !is_true);
                    work += POLL_BYTES / 2;
                }
                Arrival::Message {
                    message,
                    new_session,
                } => {
                    if new_session {
                        self.start_afresh();
                        self.tickets.restart_calls();
                    }
                    self.accept(&message, now);
                }
            }
        }
        (true, false)
    }

    fn accept(&mut self, message: &Message, now: Duration) {
        // A role ends no want, and a steady flow of them must not put off the ping that would.
        if !matches!(message, Message::Role { .. }) {
            self.contact = now;
            self.round_trip.answered();
        }
        match *message {
            Message::Data(ref data) => {
                // The frame may have lain in the ring ever since that was last seen empty, and
                // that time is not the network's.
                if let Some(sent) = self.flight.data(data, self.connection.next_counter()) {
                    self.round_trip.sample(self.drained.saturating_sub(sent));
                }
                self.tickets.store(data);
            }
            Message::Pong {
                asked, server_mtu, ..
            } => {
                self.flight.pong(asked);
                self.search
                    .pong(message.frame_bytes() - ETHERNET_BYTES, server_mtu);
            }
            Message::Wait { asked } => self.flight.park(asked, now),
            Message::Lacking { asked, offset } => {
                if let Some(ticket) = self.flight.refuse(asked) {
                    self.resume_upload(ticket, Some(offset));
                }
            }
            Message::Role { asked, role } => {
                self.membership.assign(role, now);
                self.membership.answered(asked, self.drained);
            }
            Message::Ping { .. } | Message::Want(_) | Message::Piece(_) | Message::Join { .. } => {}
        }
    }

    pub(super) fn resume_upload(&mut self, ticket: u64, offset: Option<u32>) {
        self.tickets.update(ticket, |transfer| {
            if let Some(upload) = &mut transfer.upload {
                upload.resume_at = offset;
            }
        });
    }

    /// Queues again what the ended wants did not bring, and lets the window learn from them.
    pub(super) fn end_wants(&mut self, now: Duration, drained: bool) {
        // With the ring empty, a frame that is still due is in the network.
        let is_queued = |sent| now > sent + QUEUE_TARGET;
        if drained
            && self.flight.due().any(|want| {
                want.priority == Priority::Background && want.arrived > 0 && is_queued(want.sent)
            })
        {
            self.window.note_queueing();
        }
        while let Some(want) = self.flight.take_ended(now, drained) {
            let parked = matches!(want.state, State::Parked { .. });
            let incomplete = self.tickets.update(want.ticket, |transfer| {
                transfer.slow |= parked;
                let is_incomplete = transfer.reopen(&want.ranges);
                if is_incomplete && !parked {
                    transfer.shared_tries = transfer.shared_tries.saturating_sub(1);
                }
                is_incomplete
            });
            if want.shared && !parked {
                self.membership.shared_want_ended(want.arrived > 0);
            }
            if want.priority == Priority::Background && want.arrived > 0 {
                self.membership.background_want_ended(want.sent, now);
            }
            if !parked && want.expected > 0 {
                self.retransmissions += u64::from(incomplete == Some(true));
                self.window.record(want.expected, want.arrived);
                self.search
                    .want_ended(want.arrived < want.expected && want.arrived <= 1);
            }
        }
    }
}
