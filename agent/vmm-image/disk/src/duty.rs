//! What the VMM does for a disk while its guest runs: fill it, be its cipher, or both.

use alloc::{boxed::Box, sync::Arc};
use core::{mem, time::Duration};

use falsework_aoe_wire::{Client, Link};
use falsework_orders::{CipherOrders, Failure, Report, StreamOrders};
use falsework_vmm_cipher::Xts;

use crate::{
    Activity, BlockDevice, Bounce, Guest, Lens, Need, Start, Stream,
    begin::{begin, check_geometry},
    conversion::{self, Converter},
    custody::{self, Custody},
    veil::{Form, Seen, Veil},
};

/// The keys of [`CipherOrders`], unwrapped. None stands for plaintext.
pub struct Keys {
    /// What the disk is under, wherever it is not converted.
    pub old: Option<Xts>,
    /// What a conversion ends under.
    pub new: Option<Xts>,
}

/// The work on one disk.
pub struct Duty(pub(crate) Work);

pub(crate) enum Work {
    Fill(Box<Stream>),
    /// It becomes [`Work::Keep`] once the disk is whole.
    SealedFill(Box<Stream>, Box<Veil>),
    Keep(Box<Custody>),
}

impl Duty {
    /// Carries out [`begin`], through `key` if there is one. None if the disk boots without the VMM.
    pub fn stream(
        orders: StreamOrders,
        key: Option<Xts>,
        disk: &mut impl BlockDevice,
        (client, link): (&mut Client, &mut impl Link),
        clock: &mut impl FnMut() -> Duration,
        vmm_memory_bytes: u64,
    ) -> Result<Option<Self>, Failure> {
        let lens = key.map(Lens::keyed).unwrap_or_default();
        let start = begin(
            orders,
            &mut Seen(disk, &lens),
            client,
            link,
            clock,
            vmm_memory_bytes,
        )?;
        let veil = (!lens.is_clear()).then(|| Veil::new(lens));
        Ok(match (start, veil) {
            (Start::Finished, None) => None,
            (Start::Finished, Some(veil)) => Some(Self::keeping(veil, None)),
            (Start::Stream(stream), None) => Some(Self(Work::Fill(stream))),
            (Start::Stream(stream), Some(veil)) => {
                Some(Self(Work::SealedFill(stream, Box::new(veil))))
            }
        })
    }

    /// Readies a whole disk for the guest. None if it boots without the VMM. `report` returns once
    /// the control plane has stored what it is given.
    pub fn cipher(
        orders: &CipherOrders,
        keys: Keys,
        disk: &mut impl BlockDevice,
        report: impl FnOnce(&Report),
    ) -> Result<Option<Self>, Failure> {
        let [old, new] = [keys.old, keys.new].map(|key| Form(key.map(Arc::new)));
        let lens = Lens::uniform(old.clone());
        if orders.conversion.is_none() && old.is_plain() {
            report(&custody::farewell());
            return Ok(None);
        }
        check_geometry(disk.geometry(), &orders.disk)?;
        let Some(conversion) = &orders.conversion else {
            return Ok(Some(Self::keeping(Veil::new(lens), None)));
        };
        let place = match conversion.journal {
            Some(place) => place,
            None => conversion::place::find(disk, &lens)?,
        };
        let journal = conversion::begin::begin(conversion, place, [old, new], disk, report)?;
        let veil = Veil::new(journal.lens());
        Ok(Some(Self::keeping(
            veil,
            Some(Converter::new(journal, orders.moderation)),
        )))
    }

    pub(crate) fn keeping(veil: Veil, converter: Option<Converter>) -> Self {
        Self(Work::Keep(Box::new(Custody::new(veil, converter))))
    }

    /// Takes note of what the guest has been doing, for moderation.
    pub fn observe(&mut self, activity: Activity, now: Duration) {
        if let Work::Keep(custody) = &mut self.0 {
            custody.observe(activity, now);
        }
    }

    /// Takes in what has happened at the controller and on the link, and does a slice of work. A
    /// command that need not wait is passed before this returns.
    pub fn poll(
        &mut self,
        controller: &mut impl Bounce,
        client: &mut Client,
        link: &mut impl Link,
        now: Duration,
        guest: Guest,
    ) -> Need {
        match &mut self.0 {
            Work::Fill(stream) => stream.poll(controller, client, link, now, guest),
            Work::Keep(custody) => custody.poll(controller, client, link, now, guest),
            Work::SealedFill(stream, veil) => {
                let need = stream.poll(&mut veil.over(controller), client, link, now, guest);
                veil.over(controller).advance();
                if veil.take_failed_flush() {
                    stream.flush_failed(now);
                }
                let need = if veil.is_holding() {
                    Need::Urgent
                } else {
                    need
                };
                if stream.is_complete() {
                    veil.inherit(stream.owed_failures());
                    *self = Self::keeping(mem::replace(veil, Veil::new(Lens::default())), None);
                }
                need
            }
        }
    }

    /// Whether the background work has had its share of a busy guest's time.
    pub fn is_resting(&self, now: Duration) -> bool {
        match &self.0 {
            Work::Fill(stream) | Work::SealedFill(stream, _) => stream.is_resting(now),
            Work::Keep(custody) => custody.is_resting(now),
        }
    }

    /// Whether the VMM will never leave, and has no work but the guest's own commands.
    pub fn is_steady(&self) -> bool {
        matches!(&self.0, Work::Keep(custody) if custody.is_steady())
    }

    /// Whether the VMM may leave. From now on every request passes.
    pub fn is_complete(&self) -> bool {
        match &self.0 {
            Work::Fill(stream) => stream.is_complete(),
            Work::SealedFill(..) => false,
            Work::Keep(custody) => custody.is_complete(),
        }
    }

    /// Starts the `bare-metal` report, unless the disk still needs the VMM.
    pub fn say_farewell(&mut self) {
        match &mut self.0 {
            Work::Fill(stream) => stream.say_farewell(),
            Work::SealedFill(..) => {}
            Work::Keep(custody) => custody.say_farewell(),
        }
    }

    /// Whether the `bare-metal` report has been answered.
    pub fn is_dismissed(&self) -> bool {
        match &self.0 {
            Work::Fill(stream) | Work::SealedFill(stream, _) => stream.is_dismissed(),
            Work::Keep(custody) => custody.is_dismissed(),
        }
    }

    /// Starts a report of a failure, which later polls send. The work goes on.
    pub fn report_failure(&mut self, failure: Failure) {
        match &mut self.0 {
            Work::Fill(stream) | Work::SealedFill(stream, _) => stream.report_failure(failure),
            Work::Keep(custody) => custody.report_failure(failure),
        }
    }
}
