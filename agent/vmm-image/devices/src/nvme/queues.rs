//! The guest's queues, which are also the real controller's (3.3.1).

use alloc::collections::BTreeMap;
use core::ops::Bound::{Excluded, Unbounded};

use super::{
    buffer::is_page,
    entry::{self, COMPLETION_BYTES, COMPLETION_STATUS, Completion, ENTRY_BYTES, Entry},
    hardware::{Doorbell, Hardware},
};
use crate::Platform;

/// The id of the admin queues.
pub const ADMIN: u16 = 0;

/// Where a queue lies in the guest's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ring {
    address: u64,
    pub size: u32,
    entry_bytes: usize,
}

impl Ring {
    /// None unless it is well formed, and all the guest's.
    pub fn new(
        platform: &impl Platform,
        address: u64,
        size: u32,
        entry_bytes: usize,
    ) -> Option<Self> {
        let is_guests = platform.is_guest_memory(address, size as usize * entry_bytes);
        (size >= 2 && is_page(address) && is_guests).then_some(Self {
            address,
            size,
            entry_bytes,
        })
    }

    pub fn entry(&self, index: u32) -> u64 {
        self.address + u64::from(index) * self.entry_bytes as u64
    }

    fn after(&self, index: u32) -> u32 {
        (index + 1) % self.size
    }
}

/// What an admin command does to the I/O queues, if it succeeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    AddSubmissions {
        id: u16,
        ring: Ring,
        completions: u16,
    },
    AddCompletions {
        id: u16,
        ring: Ring,
        is_polled: bool,
    },
    RemoveSubmissions(u16),
    RemoveCompletions(u16),
}

/// A submission queue. Its entries from `rung` to `fetched` have been copied, and are the VMM's to write.
pub struct Submissions {
    id: u16,
    ring: Ring,
    pub completions: u16,
    /// The tail, as the controller knows it.
    rung: u32,
    fetched: u32,
    /// The tail, as the guest has given it.
    tail: u32,
}

impl Submissions {
    pub fn new(id: u16, ring: Ring, completions: u16) -> Self {
        Self {
            id,
            ring,
            completions,
            rung: 0,
            fetched: 0,
            tail: 0,
        }
    }

    pub fn set_tail(&mut self, tail: u32) {
        if tail < self.ring.size {
            self.tail = tail;
        }
    }

    /// Whether the controller has been given all that the guest has submitted.
    pub fn is_drained(&self) -> bool {
        self.rung == self.fetched && self.fetched == self.tail
    }

    /// Gives the controller a command, in the place of one that was fetched.
    pub fn submit(&mut self, hardware: &Hardware<impl Platform>, entry: Entry) {
        let bytes: [u8; ENTRY_BYTES] = entry.into();
        hardware
            .platform
            .write_guest(self.ring.entry(self.rung), &bytes);
        self.rung = self.ring.after(self.rung);
        hardware.ring(Doorbell::Tail(self.id), self.rung);
    }

    /// A guest that overruns its queue must not lap the controller.
    fn has_more(&self) -> bool {
        self.fetched != self.tail && self.ring.after(self.fetched) != self.rung
    }

    fn fetch(&mut self, platform: &impl Platform) -> Entry {
        let mut bytes = [0; ENTRY_BYTES];
        platform.read_guest(self.ring.entry(self.fetched), &mut bytes);
        self.fetched = self.ring.after(self.fetched);
        bytes.into()
    }
}

/// A completion queue. The VMM reads each entry before the guest's doorbell lets it be overwritten.
pub struct Completions {
    id: u16,
    ring: Ring,
    /// It raises no interrupt, as firmware's do not.
    pub is_polled: bool,
    /// How many commands at the controller will end here. With none, its memory may be anything.
    pub awaited: usize,
    head: u32,
    next: u32,
    phase: bool,
}

impl Completions {
    pub fn new(id: u16, ring: Ring, is_polled: bool) -> Self {
        Self {
            id,
            ring,
            is_polled,
            awaited: 0,
            head: 0,
            next: 0,
            phase: true,
        }
    }

    /// The oldest entry that the VMM has not seen.
    pub fn take(&mut self, platform: &impl Platform) -> Option<Completion> {
        if self.awaited == 0 || self.is_full() {
            return None;
        }
        // The rest is only sure to be there once the phase is.
        let (address, mut bytes) = (self.ring.entry(self.next), [0; COMPLETION_BYTES]);
        platform.read_guest(address + COMPLETION_STATUS as u64, &mut bytes[..4]);
        if entry::words(&bytes).map(entry::phase) != [self.phase] {
            return None;
        }
        platform.read_guest(address, &mut bytes);
        self.next = self.ring.after(self.next);
        self.phase ^= self.next == 0;
        Some(Completion(entry::words(&bytes)))
    }

    /// Frees the entries before `head`, unless the VMM has not seen them all.
    pub fn set_head(&mut self, hardware: &Hardware<impl Platform>, head: u32) {
        let size = self.ring.size;
        let distance = |index| (index + size - self.head) % size;
        if head < size && distance(head) <= distance(self.next) {
            self.head = head;
            hardware.ring(Doorbell::Head(self.id), head);
        }
    }

    /// Frees the entries that the VMM has seen.
    pub fn free_all(&mut self, hardware: &Hardware<impl Platform>) {
        self.set_head(hardware, self.next);
    }

    fn is_full(&self) -> bool {
        self.ring.after(self.next) == self.head
    }
}

#[derive(Default)]
pub struct Queues {
    pub submissions: BTreeMap<u16, Submissions>,
    pub completions: BTreeMap<u16, Completions>,
    /// The I/O queue that was last fetched from.
    turn: u16,
}

impl Queues {
    pub fn with_admin(submissions: Ring, completions: Ring) -> Self {
        Self {
            submissions: [(ADMIN, Submissions::new(ADMIN, submissions, ADMIN))].into(),
            completions: [(ADMIN, Completions::new(ADMIN, completions, false))].into(),
            turn: ADMIN,
        }
    }

    pub fn fetch_admin(&mut self, platform: &impl Platform) -> Option<(u16, Entry)> {
        let queue = self.submissions.get_mut(&ADMIN)?;
        queue.has_more().then(|| (ADMIN, queue.fetch(platform)))
    }

    /// The next command of the I/O queues, which take turns.
    pub fn fetch_io(&mut self, platform: &impl Platform) -> Option<(u16, Entry)> {
        let first_after = |id| {
            let mut later = self.submissions.range((Excluded(id), Unbounded));
            later.find_map(|(&id, queue)| queue.has_more().then_some(id))
        };
        self.turn = first_after(self.turn).or_else(|| first_after(ADMIN))?;
        let queue = self.submissions.get_mut(&self.turn)?;
        Some((self.turn, queue.fetch(platform)))
    }

    /// The completion queue of a submission queue.
    pub fn completions_of(&mut self, queue: u16) -> Option<&mut Completions> {
        let id = self.submissions.get(&queue)?.completions;
        self.completions.get_mut(&id)
    }

    /// The first completion queue from `id` on in which something is to come.
    pub fn next_awaited(&self, id: u16) -> Option<u16> {
        let mut later = self.completions.range(id..);
        later.find_map(|(&id, queue)| (queue.awaited > 0).then_some(id))
    }

    /// Whether a command cannot end until the guest makes room.
    pub fn is_jammed(&self) -> bool {
        (self.completions.values()).any(|queue| queue.awaited > 0 && queue.is_full())
    }

    pub fn has_io(&self) -> bool {
        self.submissions.len() > 1
    }

    /// Whether the change keeps to the ids between the admin queues' and `own`.
    pub fn allows(&self, change: Change, own: u16) -> bool {
        let is_guests = |id| ADMIN < id && id < own;
        match change {
            Change::AddSubmissions {
                id, completions, ..
            } => {
                is_guests(id)
                    && is_guests(completions)
                    && !self.submissions.contains_key(&id)
                    && self.completions.contains_key(&completions)
            }
            Change::AddCompletions { id, .. } => {
                is_guests(id) && !self.completions.contains_key(&id)
            }
            Change::RemoveSubmissions(id) | Change::RemoveCompletions(id) => is_guests(id),
        }
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::AddSubmissions {
                id,
                ring,
                completions,
            } => _ = (self.submissions).insert(id, Submissions::new(id, ring, completions)),
            Change::AddCompletions {
                id,
                ring,
                is_polled,
            } => _ = (self.completions).insert(id, Completions::new(id, ring, is_polled)),
            Change::RemoveSubmissions(id) => _ = self.submissions.remove(&id),
            Change::RemoveCompletions(id) => _ = self.completions.remove(&id),
        }
    }

    /// Lets the controller have the commands that were never fetched. All others have been submitted.
    pub fn release(&self, hardware: &Hardware<impl Platform>) {
        for queue in self.submissions.values().filter(|it| !it.is_drained()) {
            hardware.ring(Doorbell::Tail(queue.id), queue.tail);
        }
    }
}
