//! A disk that is whole and needs the VMM as its cipher, while its guest runs.

use core::time::Duration;

use falsework_aoe_wire::{Client, Link};
use falsework_orders::{ConversionStage, Failure, Phase, Progress, Report};

use crate::{
    Activity, Bounce, Controller, Event, Guest, Need, Verdict,
    conversion::Converter,
    errand,
    reporter::{self, Reporter},
    trouble::Trouble,
    veil::Veil,
};

const HEARTBEAT: Duration = Duration::from_secs(30);

/// What a report tells of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum News {
    Conversion(ConversionStage),
    Encrypted,
    Farewell,
}

pub struct Custody {
    veil: Veil,
    converter: Option<Converter>,
    reporter: Reporter<News>,
    is_leaving: bool,
}

impl Custody {
    pub fn new(veil: Veil, converter: Option<Converter>) -> Self {
        Self {
            veil,
            converter,
            reporter: Reporter::new(),
            is_leaving: false,
        }
    }

    pub fn observe(&mut self, activity: Activity, now: Duration) {
        if let Some(converter) = &mut self.converter {
            converter.tempo.observe(activity, now);
        }
    }

    pub fn poll(
        &mut self,
        controller: &mut impl Bounce,
        client: &mut Client,
        link: &mut impl Link,
        now: Duration,
        guest: Guest,
    ) -> Need {
        client.poll(link, now);
        while let Some((ticket, reply)) = client.next_reply() {
            if self.reporter.receive(ticket)
                && let Some(converter) = &mut self.converter
                && let Some(moderation) = reporter::moderation_in(&reply)
            {
                converter.tempo.moderate(moderation, now);
            }
        }
        self.take_events(controller, now);
        // The commands that waited for the last unit go before the next is locked.
        self.veil.over(controller).advance();
        self.convert(controller, guest, now);
        self.report(client, now);

        let is_converting = self.converter.as_ref().is_some_and(|it| it.is_working(now));
        let expects_answer = self.reporter.expects_answer(now) && !client.is_server_silent(now);
        match (self.veil.is_holding(), is_converting || expects_answer) {
            (true, _) => Need::Urgent,
            (_, true) => Need::Background,
            _ => Need::Nothing,
        }
    }

    /// Whether the VMM has nothing under way for which a busy guest should be disturbed.
    pub fn is_resting(&self, now: Duration) -> bool {
        !self.converter.as_ref().is_some_and(|it| it.is_working(now))
    }

    /// Whether the VMM will never leave, and has no work but the guest's own commands.
    pub fn is_steady(&self) -> bool {
        self.converter.is_none() && !self.veil.lens().is_clear()
    }

    /// Whether the disk is plaintext again, the control plane knows, and nothing is held.
    pub fn is_complete(&self) -> bool {
        self.veil.lens().is_clear() && !self.veil.is_holding()
    }

    pub fn say_farewell(&mut self) {
        self.is_leaving = self.veil.lens().is_clear();
    }

    pub fn is_dismissed(&self) -> bool {
        self.reporter.answered() == Some(News::Farewell)
    }

    pub fn report_failure(&mut self, failure: Failure) {
        self.reporter.fail(failure);
    }

    fn take_events(&mut self, controller: &mut impl Bounce, now: Duration) {
        while let Some(event) = self.veil.over(controller).next_event() {
            match (event, &mut self.converter) {
                (Event::Issued(tag, _), converter) => {
                    converter
                        .iter_mut()
                        .for_each(|it| it.tempo.guest_used_disk(now));
                    self.veil.over(controller).answer(tag, Verdict::Pass);
                }
                (Event::Completed(id, result), Some(converter)) => {
                    if result.is_err() && errand::is_flush(id) {
                        self.reporter.fail(Trouble::Flush.into());
                    }
                    if let Err(trouble) = converter.completed(result, &mut self.veil, now) {
                        self.veil.over(controller).fail_locked();
                        self.reporter.fail(trouble.into());
                    }
                }
                _ => {}
            }
        }
    }

    fn convert(&mut self, controller: &mut impl Bounce, guest: Guest, now: Duration) {
        let Some(converter) = &mut self.converter else {
            return;
        };
        match self.reporter.answered() {
            Some(News::Conversion(ConversionStage::Converted)) => converter.wipe(),
            // Until now, a restart would have wiped the journal's place again.
            Some(News::Conversion(ConversionStage::Settled)) => {
                self.veil.unlock(converter.final_lens());
                self.converter = None;
                return;
            }
            _ => {}
        }
        if self.veil.is_in_use() {
            converter.tempo.guest_used_disk(now);
        }
        converter.advance(&mut self.veil, controller, guest, now);
    }

    fn report(&mut self, client: &mut Client, now: Duration) {
        self.reporter.send_failure(client, now);
        let (news, interval) = match &self.converter {
            Some(converter) => (
                News::Conversion(converter.stage()),
                Some(reporter::INTERVAL),
            ),
            None if self.is_leaving => (News::Farewell, None),
            None if self.is_steady() => (News::Encrypted, Some(HEARTBEAT)),
            None => return,
        };
        if self.reporter.is_due(news, interval, now) {
            let report = match &mut self.converter {
                Some(converter) => Report::Conversion(converter.close_interval(now)),
                None if self.is_leaving => farewell(),
                None => Report::Encrypted {
                    aes_ni: self.veil.lens().is_accelerated(),
                },
            };
            self.reporter.send_progress(news, &report, client, now);
        }
    }
}

/// Says that the disk's OS runs without the VMM.
pub fn farewell() -> Report {
    Report::Progress(Progress {
        phase: Phase::BareMetal,
        ..Progress::default()
    })
}
