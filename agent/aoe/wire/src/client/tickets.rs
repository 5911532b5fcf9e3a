//! Every request from its ticket to its reply, and whose turn it is to be asked.

use alloc::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    vec::Vec,
};

use super::{
    Reply, Ticket,
    flight::OpenWant,
    overheard::Chunk,
    transfer::{Transfer, Upload},
};
use crate::{
    Call, Priority,
    message::{CALL_SLOTS, Data, Subject},
};

#[derive(Default)]
pub struct Tickets {
    issued: u64,
    transfers: BTreeMap<u64, Transfer>,
    /// The transfers that need a want: demands first, then by age.
    queue: BTreeSet<(Priority, u64)>,
    slots: [Option<u64>; CALL_SLOTS],
    /// Calls that wait for a slot.
    backlog: VecDeque<(u64, Upload)>,
    replies: VecDeque<(Ticket, Reply)>,
}

impl Tickets {
    pub fn fetch(&mut self, subject: Subject, priority: Priority) -> Ticket {
        self.issued += 1;
        self.start(self.issued, Transfer::new(subject, priority, None));
        Ticket(self.issued)
    }

    /// Takes up a chunk that was overheard. Its repair is this node's own affair.
    pub fn adopt(&mut self, subject: Subject, mut chunk: Chunk) -> Ticket {
        self.issued += 1;
        (chunk.transfer.subject, chunk.transfer.shared_tries) = (subject, 0);
        match chunk.whole {
            Some(reply) => self.replies.push_back((Ticket(self.issued), reply)),
            None => self.start(self.issued, chunk.transfer),
        }
        Ticket(self.issued)
    }

    pub fn call(&mut self, call: Call, body: Vec<u8>) -> Ticket {
        self.issued += 1;
        self.backlog.push_back((
            self.issued,
            Upload {
                call,
                body,
                resume_at: Some(0),
            },
        ));
        self.fill_slots();
        Ticket(self.issued)
    }

    pub fn unanswered(&self) -> usize {
        self.transfers.len() + self.backlog.len()
    }

    /// The transfer to ask for next.
    pub fn next(&self) -> Option<(u64, &Transfer)> {
        let &(_, ticket) = self.queue.first()?;
        Some((ticket, &self.transfers[&ticket]))
    }

    /// Changes a transfer, if it is still open, and keeps its place in the queue right.
    pub fn update<T>(&mut self, ticket: u64, change: impl FnOnce(&mut Transfer) -> T) -> Option<T> {
        let transfer = self.transfers.get_mut(&ticket)?;
        let place = |transfer: &Transfer| {
            transfer
                .has_unasked()
                .then_some((transfer.priority, ticket))
        };
        let before = place(transfer);
        let result = change(transfer);
        let after = place(transfer);
        if before != after {
            if let Some(before) = before {
                self.queue.remove(&before);
            }
            self.queue.extend(after);
        }
        Some(result)
    }

    pub fn store(&mut self, data: &Data) {
        if let Some(Some(reply)) = self.update(data.ticket, |transfer| transfer.store(data)) {
            self.close(data.ticket);
            self.replies.push_back((Ticket(data.ticket), reply));
        }
    }

    /// Has what these wants did not bring asked for again.
    pub fn reopen(&mut self, wants: Vec<OpenWant>) {
        for want in wants {
            self.update(want.ticket, |transfer| transfer.reopen(&want.ranges));
        }
    }

    pub fn restart_calls(&mut self) {
        for ticket in self.slots.into_iter().flatten() {
            self.update(ticket, Transfer::restart_call);
        }
    }

    pub fn cancel(&mut self, ticket: Ticket) {
        self.backlog.retain(|(waiting, _)| *waiting != ticket.0);
        self.replies.retain(|(answered, _)| *answered != ticket);
        self.close(ticket.0);
    }

    pub fn next_reply(&mut self) -> Option<(Ticket, Reply)> {
        self.replies.pop_front()
    }

    fn start(&mut self, ticket: u64, transfer: Transfer) {
        self.queue.insert((transfer.priority, ticket));
        self.transfers.insert(ticket, transfer);
    }

    fn close(&mut self, ticket: u64) {
        let Some(transfer) = self.transfers.remove(&ticket) else {
            return;
        };
        self.queue.remove(&(transfer.priority, ticket));
        if let Subject::Answer { slot } = transfer.subject {
            self.slots[usize::from(slot)] = None;
            self.fill_slots();
        }
    }

    fn fill_slots(&mut self) {
        while let Some(slot) = self.slots.iter().position(Option::is_none)
            && let Some((ticket, upload)) = self.backlog.pop_front()
        {
            self.slots[slot] = Some(ticket);
            let subject = Subject::Answer { slot: slot as u8 };
            self.start(
                ticket,
                Transfer::new(subject, Priority::Demand, Some(upload)),
            );
        }
    }
}
