//! Reports to the control plane, and their answers.

use core::time::Duration;

use falsework_aoe_wire::{Call, Client, Reply, Ticket};
use falsework_orders::{Failure, Moderation, Phase, Progress, Receipt, Report, decode, encode};

const INTERVAL: Duration = Duration::from_secs(1);
/// After this long, an answer is not worth keeping a CPU awake for.
const PATIENCE: Duration = Duration::from_secs(2);

pub fn send(client: &mut Client, report: &Report) -> Ticket {
    client.call(Call::Report, encode(report))
}

/// The limits that the answer to a report sets. One that cannot be read still says "stored".
pub fn moderation_in(answer: &Reply) -> Option<Moderation> {
    decode::<Receipt>(&answer.body).ok()?.moderation
}

/// Keeps at most one report of progress and one of failure on their way.
#[derive(Default)]
pub struct Reporter {
    /// The phase of the last report of progress, and when it was sent.
    sent: Option<(Phase, Duration)>,
    progress: Option<Ticket>,
    answered: Option<Phase>,
    unsent_failure: Option<Failure>,
    last_failure: Option<Failure>,
    failure: Option<Ticket>,
    patient_until: Duration,
}

impl Reporter {
    pub fn answered(&self) -> Option<Phase> {
        self.answered
    }

    pub fn expects_answer(&self, now: Duration) -> bool {
        (self.progress.is_some() || self.failure.is_some()) && now < self.patient_until
    }

    /// A change of phase is reported at once, and a stream's progress whenever the last was answered.
    pub fn is_due(&self, phase: Phase, now: Duration) -> bool {
        self.sent.is_none_or(|(sent, then)| {
            let repeats = phase == Phase::Streaming && self.progress.is_none();
            phase != sent || (repeats && now >= then + INTERVAL)
        })
    }

    pub fn send_progress(&mut self, progress: Progress, client: &mut Client, now: Duration) {
        if let Some(outdated) = self.progress {
            client.cancel(outdated);
        }
        self.sent = Some((progress.phase, now));
        self.progress = Some(send(client, &Report::Progress(progress)));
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
            self.answered = self.sent.map(|(phase, _)| phase);
            return true;
        }
        self.failure.take_if(|sent| *sent == ticket).is_some()
    }
}
