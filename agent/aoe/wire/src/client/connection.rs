//! Getting a session, and a new one when the server has forgotten it.

use alloc::{boxed::Box, vec::Vec};
use core::time::Duration;

use crate::{
    Link,
    channel::Channel,
    envelope::{Envelope, Kind},
    handshake::{Credentials, Greeting},
    message::Message,
};

/// After this long without an answer the client looks for a server again.
const DOUBT: Duration = Duration::from_secs(2);
/// Hints can be forged, so they start at most one handshake in this time.
const HINT_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_GAP: Duration = Duration::from_millis(20);
const MAX_GAP: Duration = Duration::from_millis(500);
/// The pings that new keys get before they are given up.
const TRIAL_PINGS: u32 = 10;

pub struct Connection {
    credentials: Credentials,
    /// Working keys. Only other working keys replace them.
    channel: Option<Channel>,
    attempt: Option<Attempt>,
    attempts: u64,
    hinted: bool,
    next_hint: Duration,
    /// When the first frame was sent that nothing has followed from the server.
    unanswered_since: Option<Duration>,
    frames_sent: u64,
    scratch: Vec<u8>,
}

struct Attempt {
    stage: Stage,
    sends: u32,
    next_send: Duration,
}

enum Stage {
    Greeting(Box<Greeting>),
    /// Welcomed, but another client may hold the export.
    Trial(Box<Channel>),
}

/// What a frame turned out to be.
pub enum Arrival<'a> {
    Nothing,
    /// It is malformed, or is not from the session's server, or has come before.
    Refused,
    /// A welcome, true or false, which cost a key exchange.
    Welcome {
        is_true: bool,
    },
    Message {
        message: Message<'a>,
        new_session: bool,
    },
}

impl Connection {
    pub fn new(credentials: Credentials) -> Self {
        Self {
            credentials,
            channel: None,
            attempt: None,
            attempts: 0,
            hinted: false,
            next_hint: Duration::ZERO,
            unanswered_since: None,
            frames_sent: 0,
            scratch: Vec::new(),
        }
    }

    pub fn is_connected(&self) -> bool {
        self.channel.is_some()
    }

    pub fn unanswered_for(&self, now: Duration) -> Duration {
        self.unanswered_since
            .map_or(Duration::ZERO, |since| now.saturating_sub(since))
    }

    pub fn frames_sent(&self) -> u64 {
        self.frames_sent
    }

    pub fn next_counter(&self) -> u64 {
        self.channel.as_ref().map_or(0, Channel::next_counter)
    }

    /// Sends a message and returns its counter, if there is a session and the port has room.
    pub fn send(&mut self, link: &mut impl Link, message: &Message, now: Duration) -> Option<u64> {
        let channel = self.channel.as_mut()?;
        self.unanswered_since.get_or_insert(now);
        send(channel, &mut self.scratch, link, message).inspect(|_| self.frames_sent += 1)
    }

    pub fn receive<'a>(&mut self, frame: &'a mut [u8], now: Duration) -> Arrival<'a> {
        let Some(envelope) = Envelope::parse(frame) else {
            return Arrival::Refused;
        };
        match (
            envelope.kind,
            self.attempt.as_mut().map(|attempt| &mut attempt.stage),
        ) {
            (Kind::Welcome, Some(Stage::Greeting(greeting))) => {
                let channel = greeting.finish(&envelope, frame);
                let is_true = channel.is_some();
                if let Some(channel) = channel {
                    self.attempt = Some(Attempt::new(Stage::Trial(Box::new(channel))));
                }
                Arrival::Welcome { is_true }
            }
            (Kind::NoSession, None) if now >= self.next_hint => {
                self.hinted |= self
                    .channel
                    .as_ref()
                    .is_some_and(|channel| channel.is_named_by(&envelope));
                Arrival::Nothing
            }
            (Kind::Sealed | Kind::Signed | Kind::Shared, _) => {
                self.open(&envelope, frame).unwrap_or(Arrival::Refused)
            }
            _ => Arrival::Nothing,
        }
    }

    fn open<'a>(&mut self, envelope: &Envelope, frame: &'a mut [u8]) -> Option<Arrival<'a>> {
        let (body, new_session) = match &mut self.attempt {
            Some(Attempt {
                stage: Stage::Trial(trial),
                ..
            }) if trial.is_named_by(envelope) => (trial.open(envelope, frame)?, true),
            _ => (self.channel.as_mut()?.open(envelope, frame)?, false),
        };
        // A trial outlives news from the old session, since the server may have switched already.
        let ended = self
            .attempt
            .take_if(|attempt| new_session || matches!(attempt.stage, Stage::Greeting(_)));
        if let Some(Attempt {
            stage: Stage::Trial(trial),
            ..
        }) = ended
        {
            self.channel = Some(*trial);
        }
        (self.unanswered_since, self.hinted) = (None, false);
        Some(Arrival::Message {
            message: Message::parse(body)?,
            new_session,
        })
    }

    /// When [`Self::tend`] next has work.
    pub fn deadline(&self) -> Option<Duration> {
        match &self.attempt {
            Some(attempt) => Some(attempt.next_send),
            None if self.hinted || self.channel.is_none() => Some(Duration::ZERO),
            None => self.unanswered_since.map(|since| since + DOUBT),
        }
    }

    /// Starts or repeats a handshake if one is due.
    pub fn tend(&mut self, link: &mut impl Link, now: Duration) {
        if self.deadline().is_none_or(|deadline| now < deadline) {
            return;
        }
        self.attempt.take_if(|attempt| {
            matches!(attempt.stage, Stage::Trial(_)) && attempt.sends >= TRIAL_PINGS
        });
        if self.attempt.is_none() {
            self.attempts += 1;
            (self.hinted, self.next_hint) = (false, now + HINT_INTERVAL);
            let greeting = Greeting::new(&self.credentials, link.mac(), self.attempts);
            self.attempt =
                greeting.map(|greeting| Attempt::new(Stage::Greeting(Box::new(greeting))));
        }
        self.unanswered_since.get_or_insert(now);
        let Some(attempt) = &mut self.attempt else {
            return;
        };
        attempt.next_send = now + (FIRST_GAP * (1 << attempt.sends.min(8))).min(MAX_GAP);
        attempt.sends = attempt.sends.saturating_add(1);
        let sent = match &mut attempt.stage {
            Stage::Greeting(greeting) => link.send(&greeting.hello),
            Stage::Trial(trial) => {
                send(trial, &mut self.scratch, link, &Message::Ping { mtu: 0 }).is_some()
            }
        };
        self.frames_sent += u64::from(sent);
    }
}

impl Attempt {
    fn new(stage: Stage) -> Self {
        Self {
            stage,
            sends: 0,
            next_send: Duration::ZERO,
        }
    }
}

fn send(
    channel: &mut Channel,
    frame: &mut Vec<u8>,
    link: &mut impl Link,
    message: &Message,
) -> Option<u64> {
    frame.resize(message.frame_bytes(), 0);
    let counter = channel.seal(Kind::Sealed, message, frame);
    link.send(frame).then_some(counter)
}
