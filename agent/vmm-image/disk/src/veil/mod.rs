//! The cipher, as a layer over a controller. Whatever stands above it sees a disk of plaintext.
//!
//! A command of the guest's that is passed runs in its own slot, but on a buffer of the VMM's. One
//! that is too large for that is carried piece by piece. So the guest's buffers never hold
//! ciphertext, and the disk is never given plaintext.

mod lens;
mod sealer;

use alloc::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    vec::Vec,
};
use core::mem;

use falsework_orders::Extent;

pub use self::lens::{Form, Lens, Seen};
use self::sealer::Sealer;
use crate::{
    Bounce, Controller, DiskError, Event, Io, IoId, Request, Tag, Verdict,
    carrier::{Carrier, Direction},
    errand::{self, Owner},
    trouble::OwedFailures,
};

/// The most memory that stands in for the guest's buffers at once. One command may take half.
const BOUNCE_BYTES: u64 = 4 << 20;

pub struct Veil {
    lens: Lens,
    bounce_bytes: u64,
    /// The unit that is being converted. Commands that touch it wait.
    locked: Option<Extent>,
    /// The commands that have no verdict from above yet.
    issued: BTreeMap<Tag, Request>,
    /// Those that were passed from above, in order, and that the disk has not been given.
    waiting: Vec<(Tag, Request)>,
    /// The reads and writes at the disk, each with the memory that it takes.
    flying: BTreeMap<Tag, (Extent, u64)>,
    /// The flushes at the disk: the guest's by their tags, and the porter's.
    flushes: BTreeSet<Option<Tag>>,
    /// Those that were there beside the converter's last flush, and may yet tell of its writes.
    rivals: BTreeSet<Option<Tag>>,
    /// A flush of the guest's has failed, or one of this layer's.
    has_failed_flush: bool,
    porter: Carrier,
    /// The porter's command, for as long as any of it may be at the disk.
    carried: Option<(Tag, Extent)>,
    sealer: Sealer,
    /// What has happened here, and not at the controller.
    events: VecDeque<Event>,
    /// For the flushes of this layer and below.
    owed_failures: OwedFailures,
}

impl Veil {
    pub fn new(lens: Lens) -> Self {
        Self::with_memory(lens, BOUNCE_BYTES)
    }

    pub fn with_memory(lens: Lens, bounce_bytes: u64) -> Self {
        Self {
            lens,
            bounce_bytes,
            locked: None,
            issued: BTreeMap::new(),
            waiting: Vec::new(),
            flying: BTreeMap::new(),
            flushes: BTreeSet::new(),
            rivals: BTreeSet::new(),
            has_failed_flush: false,
            porter: Carrier::new(Owner::Porter, Io::MAX_BYTES.min(bounce_bytes / 2)),
            carried: None,
            sealer: Sealer::default(),
            events: VecDeque::new(),
            owed_failures: OwedFailures::default(),
        }
    }

    pub fn over<'a, C: Bounce>(&'a mut self, below: &'a mut C) -> Veiled<'a, C> {
        Veiled { veil: self, below }
    }

    pub fn lens(&self) -> &Lens {
        &self.lens
    }

    /// Keeps further commands away from `unit`.
    pub fn lock(&mut self, unit: Extent) {
        self.locked = Some(unit);
    }

    /// Whether the commands that touched the locked unit are over.
    pub fn is_drained(&self) -> bool {
        let mut at_disk = (self.flying.values().map(|&(extent, _)| extent))
            .chain(self.carried.map(|(_, extent)| extent));
        !at_disk.any(|extent| self.is_locked(extent))
    }

    /// `lens` differs from the last one only where no command is at the disk.
    pub fn unlock(&mut self, lens: Lens) {
        (self.lens, self.locked) = (lens, None);
    }

    /// Whether a command of the guest's waits for the VMM.
    pub fn is_holding(&self) -> bool {
        !self.waiting.is_empty() || self.carried.is_some() || !self.events.is_empty()
    }

    pub fn is_in_use(&self) -> bool {
        self.is_holding() || !self.flying.is_empty()
    }

    /// Whether a flush that was at the disk beside the converter's last one is still there.
    pub fn has_rival_flush(&self) -> bool {
        !self.rivals.is_empty()
    }

    /// Whether a flush has failed since this was last asked.
    pub fn take_failed_flush(&mut self) -> bool {
        mem::take(&mut self.has_failed_flush)
    }

    /// Takes on what a layer above, which has ended, still owed the guest.
    pub fn inherit(&mut self, owed: OwedFailures) {
        self.owed_failures = self.owed_failures.max(owed);
    }

    /// True if it was at the disk.
    fn forget_flush(&mut self, tag: Option<Tag>) -> bool {
        self.rivals.remove(&tag);
        self.flushes.remove(&tag)
    }

    fn is_locked(&self, extent: Extent) -> bool {
        self.locked
            .is_some_and(|unit| unit.intersection(extent).is_some())
    }
}

/// A controller behind its veil.
pub struct Veiled<'a, C> {
    veil: &'a mut Veil,
    below: &'a mut C,
}

impl<C: Bounce> Veiled<'_, C> {
    /// Gives the disk every command that need wait no longer.
    pub fn advance(&mut self) {
        let mut has_memory = true;
        for (tag, request) in mem::take(&mut self.veil.waiting) {
            if !self.dispatch(tag, &request, &mut has_memory) {
                self.veil.waiting.push((tag, request));
            }
        }
        self.with_porter(|porter, this| porter.advance(this, |rest| (rest, Some(rest.offset))));
    }

    /// Fails the commands that wait for the locked unit, which the disk will not take.
    pub fn fail_locked(&mut self) {
        for (tag, request) in mem::take(&mut self.veil.waiting) {
            match request {
                Request::Read(extent) | Request::Write { extent, .. }
                    if self.veil.is_locked(extent) =>
                {
                    self.conclude(tag, Verdict::Fail);
                }
                _ => self.veil.waiting.push((tag, request)),
            }
        }
    }

    /// False if the command must wait. Once one lacks memory, no later one takes any.
    fn dispatch(&mut self, tag: Tag, request: &Request, has_memory: &mut bool) -> bool {
        let veil = &mut *self.veil;
        let (extent, direction) = match *request {
            Request::Read(extent) => (extent, Direction::Read),
            Request::Write { extent, .. } if veil.lens.hidden_in(extent).is_some() => {
                return self.conclude(tag, Verdict::Fail);
            }
            Request::Write { extent, durable } => (extent, Direction::Write { durable }),
            // Trimmed sectors would read as noise, and would show which are in use. A trim is advice.
            Request::Trim(_) if !veil.lens.is_clear() => return self.conclude(tag, Verdict::Done),
            Request::Flush if veil.owed_failures.pay() => {
                return self.conclude(tag, Verdict::Fail);
            }
            Request::Trim(_) | Request::Flush => {
                if *request == Request::Flush {
                    veil.flushes.insert(Some(tag));
                }
                self.below.answer(tag, Verdict::Pass);
                return true;
            }
        };
        let stray = veil.porter.stray_write();
        if veil.is_locked(extent) || stray.is_some_and(|at| at.intersection(extent).is_some()) {
            return false;
        }
        if veil.lens.is_clear_over(extent) {
            veil.flying.insert(tag, (extent, 0));
            self.below.answer(tag, Verdict::Pass);
            return true;
        }
        if extent.length > veil.bounce_bytes / 2 {
            let is_free = veil.carried.is_none();
            if is_free {
                veil.carried = Some((tag, extent));
                veil.porter.take(tag, extent, direction);
            }
            return is_free;
        }
        let taken: u64 = veil.flying.values().map(|&(_, bytes)| bytes).sum();
        *has_memory &= taken + extent.length <= veil.bounce_bytes;
        if *has_memory {
            veil.flying.insert(tag, (extent, extent.length));
            self.below.pass_through(tag, veil.lens.clone());
        }
        *has_memory
    }

    /// Ends a command that was passed from above without the disk. Always true.
    fn conclude(&mut self, tag: Tag, verdict: Verdict) -> bool {
        self.below.answer(tag, verdict);
        let result = (verdict == Verdict::Done).then_some(()).ok_or(DiskError);
        self.veil.events.push_back(Event::Finished(tag, result));
        true
    }

    /// The porter works on the plaintext, so its commands come back through this very layer.
    fn with_porter<T>(&mut self, work: impl FnOnce(&mut Carrier, &mut Self) -> T) -> T {
        let mut porter = mem::replace(&mut self.veil.porter, Carrier::new(Owner::Porter, 0));
        let result = work(&mut porter, self);
        self.veil.carried.take_if(|_| porter.is_idle());
        self.veil.porter = porter;
        result
    }

    /// The event as it is seen from above, if it is.
    fn translate(&mut self, event: Event) -> Option<Event> {
        let veil = &mut *self.veil;
        match event {
            Event::Issued(tag, ref request) => _ = veil.issued.insert(tag, request.clone()),
            Event::Withdrawn(tag) | Event::Finished(tag, _) => {
                veil.issued.remove(&tag);
                veil.waiting.retain(|(waiting, _)| *waiting != tag);
                veil.flying.remove(&tag);
                let has_failed = matches!(event, Event::Finished(_, Err(_)));
                veil.has_failed_flush |= veil.forget_flush(Some(tag)) && has_failed;
                self.with_porter(|porter, _| porter.withdraw(tag));
            }
            Event::Completed(id, result) => {
                let owner = Owner::of(id);
                let is_ours = matches!(owner, Owner::Porter | Owner::Converter);
                let has_failed_flush = is_ours && errand::is_flush(id) && result.is_err();
                veil.owed_failures.incur_if(has_failed_flush);
                veil.has_failed_flush |= has_failed_flush;
                match (owner, errand::is_flush(id)) {
                    (Owner::Converter, true) => veil.rivals.clone_from(&veil.flushes),
                    (Owner::Porter, true) => _ = veil.forget_flush(None),
                    _ => {}
                }
                let result = veil.sealer.completed(self.below, &veil.lens, id, result)?;
                if owner != Owner::Porter {
                    return Some(Event::Completed(id, result));
                }
                // A command that keeps failing is failed, which is all that a bare disk would say.
                let _ = self.with_porter(|porter, this| porter.completed(this, result));
                return None;
            }
        }
        Some(event)
    }
}

impl<C: Bounce> Controller for Veiled<'_, C> {
    fn next_event(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.veil.events.pop_front() {
                return Some(event);
            }
            let event = self.below.next_event()?;
            if let Some(event) = self.translate(event) {
                return Some(event);
            }
        }
    }

    /// A command that is passed goes on at the next [`Veiled::advance`].
    fn answer(&mut self, tag: Tag, verdict: Verdict) {
        match self.veil.issued.remove(&tag) {
            Some(request) if verdict == Verdict::Pass => self.veil.waiting.push((tag, request)),
            Some(_) => self.below.answer(tag, verdict),
            None if self.veil.carried.is_some_and(|(carried, _)| carried == tag) => {
                _ = self.conclude(tag, verdict)
            }
            None => {}
        }
    }

    fn copy_to_guest(&mut self, tag: Tag, at: u64, data: &[u8]) {
        self.below.copy_to_guest(tag, at, data);
    }

    fn copy_from_guest(&mut self, tag: Tag, at: u64, into: &mut [u8]) -> bool {
        self.below.copy_from_guest(tag, at, into)
    }

    fn start(&mut self, id: IoId, io: Io) {
        if Owner::of(id) == Owner::Porter && errand::is_flush(id) {
            self.veil.flushes.insert(None);
        }
        self.veil.sealer.start(self.below, &self.veil.lens, id, io);
    }
}
