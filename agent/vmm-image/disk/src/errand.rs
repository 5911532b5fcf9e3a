//! The VMM's own disk commands, and whose they are.

use crate::{Controller, Io, IoId};

/// The part of the disk logic that started a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Filler,
    Committer,
    Carrier,
    Finish,
    /// The carrier of commands that are too large to bounce.
    Porter,
    Converter,
}

impl Owner {
    const ALL: [Self; 6] = [
        Self::Filler,
        Self::Committer,
        Self::Carrier,
        Self::Finish,
        Self::Porter,
        Self::Converter,
    ];
    pub const COUNT: u64 = Self::ALL.len() as u64;

    pub fn of(id: IoId) -> Self {
        Self::ALL[((id.0 & !FLUSH) % Self::COUNT) as usize]
    }
}

/// Set in the id of a flush.
const FLUSH: u64 = 1 << 63;

pub fn is_flush(id: IoId) -> bool {
    id.0 & FLUSH != 0
}

/// Starts one owner's commands, under ids that name the owner.
pub struct Errands {
    next: u64,
}

impl Errands {
    pub fn new(owner: Owner) -> Self {
        Self { next: owner as u64 }
    }

    pub fn start(&mut self, controller: &mut impl Controller, io: Io) -> IoId {
        let id = IoId(self.next | if io == Io::Flush { FLUSH } else { 0 });
        self.next += Owner::COUNT;
        controller.start(id, io);
        id
    }
}
