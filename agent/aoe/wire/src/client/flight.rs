//! The wants that are on the wire, and the proof that one has ended.
//!
//! The server answers in order, so an answer to a later frame shows that an earlier want will get
//! no more. A timer proves nothing: it only sends a ping, whose pong is such an answer. Therefore
//! neither a stalled server nor a long gap between polls makes the client ask for anything twice.

use alloc::vec::Vec;
use core::{ops::Range, time::Duration};

use crate::{
    Priority,
    message::{self, Data},
};

/// How long a want that was told to wait is trusted, since its reply may have been lost whole.
const PARKED_PATIENCE: Duration = Duration::from_millis(200);

pub struct OpenWant {
    pub counter: u64,
    pub ticket: u64,
    pub priority: Priority,
    pub shared: bool,
    pub ranges: Vec<Range<u32>>,
    pub sent: Duration,
    pub expected: u32,
    pub arrived: u32,
    pub state: State,
    fragment: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// An answer to any frame after `fence` ends it.
    Due { fence: u64 },
    /// The server said to wait.
    Parked { until: Duration },
    /// Its last frame came, or the server refused it.
    Answered,
}

#[derive(Default)]
pub struct Flight {
    wants: Vec<OpenWant>,
    /// For each priority, the newest frame whose answer cannot have passed that priority's wants.
    answered: [u64; 2],
}

impl Flight {
    pub fn open(&mut self, counter: u64, want: message::Want, now: Duration) {
        let fragment = message::fragment_bytes(want.mtu.into());
        self.wants.push(OpenWant {
            counter,
            ticket: want.ticket,
            priority: want.priority,
            shared: want.shared,
            expected: message::fragments(&want.ranges, u32::MAX, fragment).count() as u32,
            ranges: want.ranges,
            sent: now,
            arrived: 0,
            state: State::Due { fence: counter },
            fragment,
        });
    }

    pub fn len(&self) -> usize {
        self.wants.len()
    }

    /// The frames that may still arrive, for wants of `priority` or a lower one.
    pub fn frames(&self, priority: Priority) -> u32 {
        let wants = self.wants.iter().filter(|want| want.priority >= priority);
        wants
            .map(|want| want.expected.saturating_sub(want.arrived))
            .sum()
    }

    /// The wants whose answers are on their way, oldest first.
    pub fn due(&self) -> impl Iterator<Item = &OpenWant> {
        self.wants
            .iter()
            .filter(|want| matches!(want.state, State::Due { .. }))
    }

    /// When the first parked want runs out of patience.
    pub fn next_expiry(&self) -> Option<Duration> {
        let expiries = self.wants.iter().filter_map(|want| match want.state {
            State::Parked { until } => Some(until),
            _ => None,
        });
        expiries.min()
    }

    pub fn pong(&mut self, asked: u64) {
        self.passed(asked, Priority::Background);
    }

    /// Counts a fragment. If it is its want's first answer, returns when that was sent.
    pub fn data(&mut self, data: &Data, next_counter: u64) -> Option<Duration> {
        let want = self.answer(data.asked)?;
        let first = want.arrived == 0;
        let prompt = first
            && want.state
                == State::Due {
                    fence: want.counter,
                };
        if first {
            want.expected = message::fragments(&want.ranges, data.total, want.fragment)
                .count()
                .max(1) as u32;
        }
        want.arrived += 1;
        if want
            .ranges
            .last()
            .is_none_or(|last| data.range().end >= last.end.min(data.total))
        {
            want.state = State::Answered;
        } else if let State::Parked { .. } = want.state {
            // It left its turn, but what is asked from now on is answered after it.
            want.state = State::Due {
                fence: next_counter - 1,
            };
        }
        prompt.then_some(want.sent)
    }

    pub fn park(&mut self, asked: u64, now: Duration) {
        if let Some(want) = self.answer(asked).filter(|want| want.arrived == 0) {
            want.state = State::Parked {
                until: now + PARKED_PATIENCE,
            };
        }
    }

    /// Notes that a want will get no data, and returns its ticket.
    pub fn refuse(&mut self, asked: u64) -> Option<u64> {
        let want = self.answer(asked)?;
        (want.state, want.expected) = (State::Answered, 0);
        Some(want.ticket)
    }

    /// Removes a want that will get no more frames.
    pub fn take_ended(&mut self, now: Duration, drained: bool) -> Option<OpenWant> {
        let index = self.wants.iter().position(|want| match want.state {
            State::Due { fence } => self.answered[want.priority as usize] > fence,
            State::Parked { until } => drained && now >= until,
            State::Answered => true,
        })?;
        Some(self.wants.remove(index))
    }

    /// Removes every want, for a session or a link that is gone.
    pub fn abandon(&mut self) -> Vec<OpenWant> {
        core::mem::take(self).wants
    }

    /// Removes a ticket's parked wants, which hold nothing in the network.
    pub fn take_parked(&mut self, ticket: u64) -> Vec<OpenWant> {
        self.wants
            .extract_if(.., |want| {
                want.ticket == ticket && matches!(want.state, State::Parked { .. })
            })
            .collect()
    }

    fn answer(&mut self, asked: u64) -> Option<&mut OpenWant> {
        let index = self.wants.iter().position(|want| want.counter == asked)?;
        self.passed(asked, self.wants[index].priority);
        Some(&mut self.wants[index])
    }

    /// A demand may pass the background, so its answer says nothing about that.
    fn passed(&mut self, asked: u64, priority: Priority) {
        for newest in &mut self.answered[..=priority as usize] {
            *newest = asked.max(*newest);
        }
    }
}
