//! A frame thread. The kernel gives all of a node's frames to the same one.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use falsework_aoe_wire::{
    frame::{BROADCAST, Header},
    server,
};

use super::{Agent, bell::Bell, served::Served};
use crate::{
    port::{Backlog, Congestion, Inbox, Outgoing, Socket},
    rate::RateLimit,
};

/// What one export sends in its turn.
const TURN_BYTES: usize = 64 << 10;
/// What is sent before the thread looks for new demands.
const ROUND_BYTES: usize = 256 << 10;

pub fn serve(agent: &Agent, socket: &Socket, mut inbox: Inbox, bell: &Arc<Bell>) {
    let mut outgoing = Outgoing::default();
    let hints = RateLimit::new(Duration::from_millis(1), 1000);
    let mut turns = VecDeque::<Arc<Served>>::new();
    let (mut backlog, mut room) = (Backlog::new(Instant::now()), 0);
    loop {
        if inbox.refill() == 0 && (turns.is_empty() || room == 0) {
            bell.wait(socket, turns.front().map(|_| Backlog::REST));
        }
        let mut stirred = bell.take_woken();
        inbox.extend();
        for frame in inbox.frames() {
            stirred.extend(dispatch(agent, frame, bell, &hints, &mut outgoing));
        }
        stirred.sort_unstable_by_key(Arc::as_ptr);
        stirred.dedup_by_key(|served| Arc::as_ptr(served));

        for served in stirred {
            if served.answer_demands(agent, &mut outgoing, ROUND_BYTES) {
                turns.push_back(served);
            }
            socket.send(&mut outgoing, Congestion::Drop);
        }
        room = backlog.room(socket.unsent_bytes()).min(ROUND_BYTES);
        while outgoing.bytes() < room
            && let Some(served) = turns.pop_front()
        {
            if served.take_turn(agent, &mut outgoing, room.min(TURN_BYTES)) {
                turns.push_back(served);
            }
        }
        backlog.note(outgoing.bytes(), Instant::now());
        socket.send(&mut outgoing, Congestion::Drop);
    }
}

/// Hands a frame on, and returns the export that took it.
fn dispatch(
    agent: &Agent,
    frame: &mut [u8],
    bell: &Arc<Bell>,
    hints: &RateLimit,
    outgoing: &mut Outgoing,
) -> Option<Arc<Served>> {
    let (header, _) = Header::parse(frame)?;
    let exports = agent.catalog.of_node(header.source);
    let exports = exports.as_deref().unwrap_or_default();
    let (now, for_us) = (
        Instant::now(),
        header.destination == agent.interface.get().mac,
    );
    if server::is_hello(frame) && (for_us || header.destination == BROADCAST) {
        agent
            .greeter
            .offer(frame, exports.first().map(Arc::as_ref), now);
    } else if for_us {
        if let Some(served) = exports
            .iter()
            .find(|served| served.receive(frame, bell, now - agent.started))
        {
            return Some(served.clone());
        }
        if header.has_one_sender() && hints.allows(now) {
            server::no_session(frame, outgoing);
        }
    }
    None
}
