//! Answering one client.
//!
//! The client finds losses by the order of answers, so this order is part of the protocol. Each
//! request gets a first answer in its turn; a demand may pass the background, and nothing else
//! passes anything.

use alloc::{collections::VecDeque, vec::Vec};
use core::time::Duration;

use super::{Object, Outbox, Source, Terms};
use crate::{
    Call, Priority, Role,
    channel::Channel,
    envelope::Kind,
    group,
    message::{self, CALL_SLOTS, Data, MIN_MTU, Message, Piece, Subject, Want},
};

/// The most requests in each queue. A client keeps half as many open.
const MAX_QUEUED: usize = 128;
/// A client that still wants a parked reply asks again well before this.
const PARKED_LIFE: Duration = Duration::from_secs(3);

pub struct Session {
    pub channel: Channel,
    /// Requests that have had no answer, by priority.
    lanes: [VecDeque<Request>; 2],
    /// Wants that were told to wait.
    parked: VecDeque<Asked>,
    calls: [Option<OpenCall>; CALL_SLOTS],
    /// What the client was last told. Only a member's frames go to the group.
    role: Role,
}

enum Request {
    Ping { counter: u64, mtu: u16 },
    Join { counter: u64, may_lead: bool },
    Want(Asked),
}

struct Asked {
    counter: u64,
    at: Duration,
    want: Want,
}

struct OpenCall {
    id: u64,
    ticket: u64,
    call: Call,
    total: u32,
    body: Vec<u8>,
    /// Kept until the slot is used again, so that a lost frame never repeats the call.
    answer: Option<Object>,
}

enum Lookup {
    Ready(Object),
    Later,
    Lacking(u32),
}

impl Session {
    pub fn new(channel: Channel) -> Self {
        Self {
            channel,
            lanes: Default::default(),
            parked: VecDeque::new(),
            calls: Default::default(),
            role: Role::Alone,
        }
    }

    /// Queues an authentic message. `calls` counts the export's calls.
    pub fn accept(&mut self, counter: u64, message: &[u8], calls: &mut u64, now: Duration) {
        let (priority, request) = match Message::parse(message) {
            Some(Message::Ping { mtu }) => (Priority::Background, Request::Ping { counter, mtu }),
            Some(Message::Join { may_lead }) => {
                (Priority::Demand, Request::Join { counter, may_lead })
            }
            Some(Message::Want(want)) => {
                self.parked.retain(|parked| !repeats(&want, &parked.want));
                (
                    want.priority,
                    Request::Want(Asked {
                        counter,
                        at: now,
                        want,
                    }),
                )
            }
            Some(Message::Piece(piece)) => return self.add_piece(piece, calls),
            _ => return,
        };
        let lane = &mut self.lanes[priority as usize];
        if lane.len() < MAX_QUEUED {
            lane.push_back(request);
        }
    }

    fn add_piece(&mut self, piece: Piece, calls: &mut u64) {
        let Piece {
            ticket,
            call,
            total,
            ..
        } = piece;
        let slot = &mut self.calls[usize::from(piece.slot)];
        slot.take_if(|open| open.ticket < ticket);
        let open = slot.get_or_insert_with(|| {
            *calls += 1;
            OpenCall {
                id: *calls,
                ticket,
                call,
                total,
                body: Vec::new(),
                answer: None,
            }
        });
        if (open.ticket, open.total, open.body.len()) == (ticket, total, piece.offset as usize) {
            open.body.extend_from_slice(piece.bytes);
        }
    }

    pub fn expire(&mut self, now: Duration) {
        self.parked.retain(|parked| now < parked.at + PARKED_LIFE);
    }

    /// Answers the priorities down to `lowest`. True if the budget ended that.
    pub fn poll(
        &mut self,
        terms: &Terms,
        source: &mut impl Source,
        outbox: &mut impl Outbox,
        budget: usize,
        lowest: Priority,
    ) -> bool {
        let mut sent = 0;
        for &priority in &[Priority::Demand, Priority::Background][..=lowest as usize] {
            let mut index = 0;
            while let Some(parked) = self.parked.get(index) {
                if sent >= budget {
                    return true;
                }
                if parked.want.priority == priority
                    && let Lookup::Ready(reply) =
                        look_up(&mut self.calls, &parked.want, terms, source)
                    && let Some(asked) = self.parked.remove(index)
                {
                    sent += self.send_reply(&asked, &reply, terms, outbox);
                } else {
                    index += 1;
                }
            }
            while sent < budget
                && let Some(request) = self.lanes[priority as usize].pop_front()
            {
                sent += self.answer(request, terms, source, outbox);
            }
        }
        sent >= budget
    }

    /// Gives a request its first answer, and returns the bytes sent.
    fn answer(
        &mut self,
        request: Request,
        terms: &Terms,
        source: &mut impl Source,
        outbox: &mut impl Outbox,
    ) -> usize {
        let message = match request {
            Request::Ping { counter, mtu } => {
                Message::pong(counter, terms.mtu, mtu.min(terms.mtu).into())
            }
            Request::Join { counter, may_lead } => {
                self.role = match terms.encrypt_chunks {
                    true => Role::Alone,
                    false => source.join(may_lead),
                };
                Message::Role {
                    asked: counter,
                    role: self.role,
                }
            }
            Request::Want(asked) => match look_up(&mut self.calls, &asked.want, terms, source) {
                Lookup::Ready(reply) => return self.send_reply(&asked, &reply, terms, outbox),
                Lookup::Lacking(offset) => Message::Lacking {
                    asked: asked.counter,
                    offset,
                },
                Lookup::Later => {
                    let wait = Message::Wait {
                        asked: asked.counter,
                    };
                    if self.parked.len() == MAX_QUEUED {
                        self.parked.pop_front();
                    }
                    self.parked.push_back(asked);
                    wait
                }
            },
        };
        let length = message.frame_bytes();
        (self.channel).seal(Kind::Sealed, &message, outbox.frame(length));
        length
    }

    fn send_reply(
        &mut self,
        asked: &Asked,
        reply: &Object,
        terms: &Terms,
        outbox: &mut impl Outbox,
    ) -> usize {
        let want = &asked.want;
        let shared = want.shared && self.role != Role::Alone;
        let (kind, to) = match want.subject {
            Subject::Object { level: 0, root, .. } if !terms.encrypt_chunks => match shared {
                true => (Kind::Shared, group::address(&root)),
                false => (Kind::Signed, terms.node),
            },
            _ => (Kind::Sealed, terms.node),
        };
        let index = match want.subject {
            Subject::Object { index, .. } => index as u32,
            Subject::Answer { .. } => 0,
        };
        let total = reply.bytes.len() as u32;
        let fragment = message::fragment_bytes(usize::from(want.mtu.min(terms.mtu)).max(MIN_MTU));
        let mut fragments = message::fragments(&want.ranges, total, fragment).peekable();
        // Even a want that lies past the end learns the reply's length.
        let empty = fragments.peek().is_none().then_some(total..total);
        fragments
            .chain(empty)
            .map(|range| {
                let data = Data {
                    asked: asked.counter,
                    ticket: want.ticket,
                    index,
                    codec: reply.codec,
                    total,
                    offset: range.start,
                    bytes: &reply.bytes[range.start as usize..range.end as usize],
                };
                (self.channel).send_data(to, kind, &data, &reply.bytes, outbox)
            })
            .sum()
    }
}

fn repeats(want: &Want, earlier: &Want) -> bool {
    let start = |want: &Want| want.ranges.first().map(|range| range.start);
    want.ticket == earlier.ticket && start(want) == start(earlier)
}

fn look_up(
    calls: &mut [Option<OpenCall>],
    want: &Want,
    terms: &Terms,
    source: &mut impl Source,
) -> Lookup {
    let reply = match want.subject {
        Subject::Object { root, level, index } if terms.root == Some(root) => {
            source.object(level, index, want.priority)
        }
        Subject::Object { .. } => None,
        Subject::Answer { slot } => {
            let Some(open) = calls[usize::from(slot)]
                .as_mut()
                .filter(|open| open.ticket == want.ticket)
            else {
                return Lookup::Lacking(0);
            };
            if open.body.len() < open.total as usize {
                return Lookup::Lacking(open.body.len() as u32);
            }
            if open.answer.is_none() {
                let answer = source.call(open.id, open.call, &open.body);
                open.answer = answer.map(|bytes| Object {
                    codec: 0,
                    bytes: bytes.into(),
                });
            }
            open.answer.clone()
        }
    };
    reply.map_or(Lookup::Later, Lookup::Ready)
}
