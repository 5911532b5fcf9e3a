//! What the disk logic needs from a disk. Positions and lengths are in bytes, and whole sectors.

use alloc::{boxed::Box, vec, vec::Vec};

use falsework_orders::Extent;

use crate::Lens;

/// The size and shape of a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    /// Capacity.
    pub size_bytes: u64,
    /// Logical sector size.
    pub sector_size: u32,
}

/// The disk refused or failed a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DiskError;

/// A disk as the pre-boot stage reaches it: through firmware, one command at a time.
pub trait BlockDevice {
    /// The disk's size and shape.
    fn geometry(&self) -> Geometry;
    /// Fills `into` from the disk.
    fn read(&mut self, offset: u64, into: &mut [u8]) -> Result<(), DiskError>;
    /// Writes `data`, which is not durable before the next flush.
    fn write(&mut self, offset: u64, data: &[u8]) -> Result<(), DiskError>;
    /// Makes every finished write durable.
    fn flush(&mut self) -> Result<(), DiskError>;

    /// Reads into a new buffer.
    fn read_extent(&mut self, extent: Extent) -> Result<Vec<u8>, DiskError> {
        let mut data = vec![0; extent.length as usize];
        self.read(extent.offset, &mut data).map(|()| data)
    }
}

/// Names one command of the guest's. A mediator never uses a tag twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tag(pub u64);

/// Names one command of the VMM's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IoId(pub u64);

/// What a guest's command means. Its extents are not empty, and lie inside the disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Request {
    /// Read up to 256 MiB.
    Read(Extent),
    /// Write up to 256 MiB.
    Write {
        /// Where.
        extent: Extent,
        /// Completion promises durability: forced unit access, or the write cache is off.
        durable: bool,
    },
    /// The guest no longer needs these extents.
    Trim(Vec<Extent>),
    /// Completion promises that every write completed before now is durable.
    Flush,
}

/// What to do with a held command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Give it to the disk as it is. [`Event::Finished`] follows.
    Pass,
    /// The disk logic has carried it out: tell the guest that it succeeded. No event follows.
    Done,
    /// Tell the guest that it failed. No event follows.
    Fail,
}

/// A command of the VMM's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Io {
    /// Read at most [`Io::MAX_BYTES`].
    Read(Extent),
    /// Write at most [`Io::MAX_BYTES`].
    Write {
        /// Where.
        offset: u64,
        /// What.
        data: Vec<u8>,
    },
    /// Write at most [`Io::MAX_ZERO_BYTES`] of zeros.
    Zero(Extent),
    /// Make every write that has completed durable, the guest's too.
    Flush,
}

impl Io {
    /// The most that one read or write carries.
    pub const MAX_BYTES: u64 = 1 << 20;
    /// The most that one [`Io::Zero`] covers.
    pub const MAX_ZERO_BYTES: u64 = 8 << 20;
}

/// Something that happened at the controller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The guest issued a command, which is held until it has a [`Verdict`].
    Issued(Tag, Request),
    /// The guest reset the port, and a held command no longer exists.
    Withdrawn(Tag),
    /// A passed command is over. After an error or a reset, any part of it may have been carried out.
    Finished(Tag, Result<(), DiskError>),
    /// A command of the VMM's own is over. A read brings its data, the others an empty vector.
    Completed(IoId, Result<Vec<u8>, DiskError>),
}

/// A disk controller that the VMM shares with a running guest.
///
/// Events come in the order in which they happened. Commands in flight together, the guest's and
/// the VMM's alike, reach the disk in any order. A command of the VMM's may wait for as long as the
/// guest keeps the port stopped.
pub trait Controller {
    /// The oldest event not yet taken.
    fn next_event(&mut self) -> Option<Event>;

    /// Ends the hold on a command. Does nothing if the command was withdrawn.
    fn answer(&mut self, tag: Tag, verdict: Verdict);

    /// Copies into the buffer of a held read, `at` bytes from its start. Does nothing if it was withdrawn.
    fn copy_to_guest(&mut self, tag: Tag, at: u64, data: &[u8]);

    /// Copies from the buffer of a held write. False if it was withdrawn.
    fn copy_from_guest(&mut self, tag: Tag, at: u64, into: &mut [u8]) -> bool;

    /// Queues a command of the VMM's own. [`Event::Completed`] follows.
    fn start(&mut self, id: IoId, io: Io);
}

/// A controller that can keep the disk's bytes and the guest's apart.
pub trait Bounce: Controller {
    /// Passes a held read or write, but with a buffer of the VMM's in the guest's place. The data
    /// crosses `lens` between the two: a write's now, and a read's before the guest learns that it is over.
    fn pass_through(&mut self, tag: Tag, lens: Lens);
}

impl<C: Controller + ?Sized> Controller for Box<C> {
    fn next_event(&mut self) -> Option<Event> {
        C::next_event(self)
    }

    fn answer(&mut self, tag: Tag, verdict: Verdict) {
        C::answer(self, tag, verdict);
    }

    fn copy_to_guest(&mut self, tag: Tag, at: u64, data: &[u8]) {
        C::copy_to_guest(self, tag, at, data);
    }

    fn copy_from_guest(&mut self, tag: Tag, at: u64, into: &mut [u8]) -> bool {
        C::copy_from_guest(self, tag, at, into)
    }

    fn start(&mut self, id: IoId, io: Io) {
        C::start(self, id, io);
    }
}

impl<C: Bounce + ?Sized> Bounce for Box<C> {
    fn pass_through(&mut self, tag: Tag, lens: Lens) {
        C::pass_through(self, tag, lens);
    }
}
