//! Encrypts, decrypts or re-keys a disk in place, a unit at a time, beneath a running guest.
//!
//! A unit is locked from before it is read until its copy in the journal is retired. Commands of
//! the guest's that touch it wait that long and then run on its new form, so they always win.

pub mod begin;
pub mod journal;
pub mod place;
pub mod record;
mod refusal;
mod route;
mod tempo;

use alloc::{vec, vec::Vec};
use core::{mem, time::Duration};

use falsework_orders::{ConversionProgress, ConversionStage, Extent, Moderation};

use self::{journal::Journal, tempo::Tempo};
pub use self::{refusal::Refusal, tempo::Activity};
use crate::{
    Bounce, DiskError, Guest, Io, Lens, errand::Owner, rate::Rate, script::Script,
    trouble::Trouble, veil::Veil,
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Resting,
    /// The unit is locked, and commands that touch it are still at the disk.
    Draining(Extent),
    Reading(Extent),
    Writing(Extent),
    /// Nothing is left, but a restart still needs the journal to know that.
    Converted,
    Wiping,
    Settled,
}

pub struct Converter {
    journal: Journal,
    pub tempo: Tempo,
    step: Step,
    script: Script,
    /// Its flush has succeeded, but one that ran beside it may yet fail in its stead.
    is_in_doubt: bool,
    unit_began: Duration,
    rate: Rate,
}

impl Converter {
    pub fn new(journal: Journal, moderation: Moderation) -> Self {
        Self {
            journal,
            tempo: Tempo::new(moderation),
            step: Step::Resting,
            script: Script::new(Owner::Converter),
            is_in_doubt: false,
            unit_began: Duration::ZERO,
            rate: Rate::default(),
        }
    }

    pub fn stage(&self) -> ConversionStage {
        match self.step {
            Step::Converted | Step::Wiping => ConversionStage::Converted,
            Step::Settled => ConversionStage::Settled,
            _ => ConversionStage::Converting,
        }
    }

    /// Whether it has a command at the disk, or waits to start one.
    pub fn is_working(&self, now: Duration) -> bool {
        self.script.is_working(now) || matches!(self.step, Step::Draining(_))
    }

    /// The disk once the conversion is over.
    pub fn final_lens(&self) -> Lens {
        Lens::uniform(self.journal.new.clone())
    }

    /// The control plane knows that all is converted, so the journal is no longer needed.
    pub fn wipe(&mut self) {
        if self.step == Step::Converted {
            self.step = Step::Wiping;
            self.script.load(self.journal.wipe());
        }
    }

    pub fn advance(
        &mut self,
        veil: &mut Veil,
        controller: &mut impl Bounce,
        guest: Guest,
        now: Duration,
    ) {
        if mem::take(&mut self.is_in_doubt) {
            // A success is never trouble.
            let _ = self.completed(Ok(Vec::new()), veil, now);
        }
        if self.step == Step::Resting && !self.script.is_resting(now) {
            match self.journal.next_unit() {
                None => self.step = Step::Converted,
                Some(unit) if self.tempo.pause(guest, now).is_none() => {
                    veil.lock(unit);
                    (self.step, self.unit_began) = (Step::Draining(unit), now);
                }
                Some(_) => {}
            }
        }
        if let Step::Draining(unit) = self.step
            && veil.is_drained()
        {
            self.step = Step::Reading(unit);
            self.script.load(vec![Io::Read(unit)]);
        }
        self.script.advance(controller, now);
    }

    pub fn completed(
        &mut self,
        result: Result<Vec<u8>, DiskError>,
        veil: &mut Veil,
        now: Duration,
    ) -> Result<(), Trouble> {
        // A drive tells of a lost write once, and may have told it to another's flush.
        if self.script.is_flushing() && veil.has_rival_flush() && result.is_ok() {
            self.is_in_doubt = true;
            return Ok(());
        }
        if veil.take_failed_flush() && result.is_ok() {
            self.script.rewind();
            return Ok(());
        }
        let offset = match self.step {
            Step::Reading(unit) | Step::Writing(unit) => unit.offset,
            _ => self.journal.place().offset,
        };
        let outcome = self.script.completed(result, Trouble::Convert(offset), now);
        match (self.step, outcome) {
            (_, Ok(None)) => {}
            (Step::Reading(unit), Ok(Some(old))) => {
                self.step = Step::Writing(unit);
                self.script.load(self.journal.convert(unit, old));
            }
            (Step::Writing(unit), Ok(Some(_))) => {
                self.journal.advance(unit);
                self.tempo.converted(unit.length, self.unit_began, now);
                self.rest(veil);
            }
            (_, Ok(Some(_))) => self.step = Step::Settled,
            // Nothing has changed, so the guest may have the unit back. Its write could mend a bad sector.
            (Step::Reading(_), Err(trouble)) => {
                self.rest(veil);
                return Err(trouble);
            }
            (_, Err(trouble)) => return Err(trouble),
        }
        Ok(())
    }

    /// Works out the figures that cover the time since the report before.
    pub fn close_interval(&mut self, now: Duration) -> ConversionProgress {
        let position = self.journal.record.position;
        let (bytes_per_second, interval) = self.rate.close_interval(position, now);
        ConversionProgress {
            bytes_per_second,
            pause: self.tempo.take_main_pause(interval),
            ..self.journal.progress(self.stage())
        }
    }

    fn rest(&mut self, veil: &mut Veil) {
        self.step = Step::Resting;
        self.script.load(Vec::new());
        veil.unlock(self.journal.lens());
    }
}
