//! Reports to the control plane, and their answers.

use core::time::Duration;

use falsework_aoe_wire::{Call, Client, Reply, Ticket};
use falsework_orders::{Failure, Moderation, Receipt, Report, decode, encode};

pub const INTERVAL: Duration = Duration::from_secs(1);
/// After this long, an answer is not worth keeping a CPU awake for.
const PATIENCE: Duration = Duration::from_secs(2);

pub fn send(client: &mut Client, report: &Report) -> Ticket {
    client.call(Call::Report, encode(report))
}

/// The limits that the answer to a report sets. One that cannot be read still says "stored".
pub fn moderation_in(answer: &Reply) -> Option<Moderation> {
    decode::<Receipt>(&answer.body).ok()?.moderation
}

/// Keeps at most one report of progress and one of failure on their way. `S` is the stage that a
/// report of progress tells of.
pub struct Reporter<S> {
    /// The stage of the last one, and when it was sent.
    sent: Option<(S, Duration)>,
    progress: Option<Ticket>,
    answered: Option<S>,
    unsent_failure: Option<Failure>,
    last_failure: Option<Failure>,
    failure: Option<Ticket>,
    patient_until: Duration,
}

impl<S: Copy + PartialEq> Reporter<S> {
    pub fn new() -> Self {
        Self {
            sent: None,
            progress: None,
            answered: None,
            unsent_failure: None,
            last_failure: None,
            failure: None,
            patient_until: Duration::ZERO,
        }
    }

    pub fn answered(&self) -> Option<S> {
        self.answered
    }

    pub fn expects_answer(&self, now: Duration) -> bool {
        (self.progress.is_some() || self.failure.is_some()) && now < self.patient_until
    }

    /// A change of stage is reported at once, and the same stage again at its interval, if it has
    /// one and the last report was answered.
    pub fn is_due(&self, stage: S, interval: Option<Duration>, now: Duration) -> bool {
        self.sent.is_none_or(|(sent, then)| {
            let is_time = interval.is_some_and(|interval| now >= then + interval);
            stage != sent || (is_time && self.progress.is_none())
        })
    }

    pub fn send_progress(&mut self, stage: S, report: &Report, client: &mut Client, now: Duration) {
        if let Some(outdated) = self.progress {
            client.cancel(outdated);
        }
        self.sent = Some((stage, now));
        self.progress = Some(send(client, report));
        self.patient_until = now + PATIENCE;
    }

    /// Queues a failure, unless it is the one that was reported last.
    pub fn fail(&mut self, failure: Failure) {
        if self.last_failure.as_ref() != Some(&failure) {
            self.last_failure = Some(failure.clone());
            self.unsent_failure = Some(failure);
        }
    }

    pub fn send_failure(&mut self, client: &mut Client, now: Duration) {
        if self.failure.is_none()
            && let Some(failure) = self.unsent_failure.take()
        {
            self.failure = Some(send(client, &Report::Failed(failure)));
            self.patient_until = now + PATIENCE;
        }
    }

    /// Takes note of an answer. False if the ticket is not a report's.
    pub fn receive(&mut self, ticket: Ticket) -> bool {
        if self.progress.take_if(|sent| *sent == ticket).is_some() {
            self.answered = self.sent.map(|(stage, _)| stage);
            return true;
        }
        self.failure.take_if(|sent| *sent == ticket).is_some()
    }
}
