//! Who holds an export: one session at a time, from the node's own address.

use alloc::{collections::VecDeque, vec::Vec};
use core::time::Duration;

use super::{Hello, Outbox, Source, session::Session};
use crate::{
    Mac, Priority,
    channel::Channel,
    envelope::{Envelope, Kind},
    handshake::Boot,
};

/// How long a session must have been silent before another client may take its export. Longer
/// than a guest keeps the VMM off the CPU, and shorter than a reboot.
pub const TAKEOVER_SILENCE: Duration = Duration::from_secs(8);
/// A claim is a second claim only if the holder still speaks this long after it. Otherwise it was
/// the same node, rebooted.
const CLAIM_PROOF: Duration = Duration::from_secs(1);
/// A starting VMM greets on all of its cards, so other addresses are no surprise for this long.
const STARTUP: Duration = Duration::from_secs(5);
const REPORT_INTERVAL: Duration = Duration::from_secs(60);
const MAX_CANDIDATES: usize = 4;

/// What an export allows, and the port that serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// The only address that is answered.
    pub node: Mac,
    /// The only root that may be read.
    pub root: Option<[u8; 32]>,
    /// Whether chunks are encrypted as well as authenticated. All else always is. Encrypted
    /// chunks are never multicast.
    pub encrypt_chunks: bool,
    /// The server's address.
    pub server: Mac,
    /// The MTU of the server's port.
    pub mtu: u16,
}

/// One node's right to orders and to an image.
pub struct Export {
    /// They may be changed while a session is live.
    pub terms: Terms,
    holder: Option<Holder>,
    candidates: VecDeque<Candidate>,
    /// The first refused claim that has not been judged yet.
    claim: Option<(Mac, Duration)>,
    second_claim: Option<Mac>,
    next_report: Duration,
    calls: u64,
}

struct Holder {
    session: Session,
    boot: Boot,
    since: Duration,
    heard: Duration,
}

/// A welcomed hello. It displaces nothing until a frame shows that its sender has the keys.
struct Candidate {
    channel: Channel,
    boot: Boot,
    ephemeral: [u8; 32],
    welcome: Vec<u8>,
}

impl Export {
    /// An export that nobody holds.
    pub fn new(terms: Terms) -> Self {
        Self {
            terms,
            holder: None,
            candidates: VecDeque::new(),
            claim: None,
            second_claim: None,
            next_report: Duration::ZERO,
            calls: 0,
        }
    }

    /// Answers a hello that carries this export's token, if it comes from the node's address.
    pub fn welcome(&mut self, hello: Hello, now: Duration, outbox: &mut impl Outbox) {
        if hello.mac() != self.terms.node {
            if self
                .live_holder(now)
                .is_some_and(|holder| holder.boot != hello.boot && now >= holder.since + STARTUP)
            {
                self.claim.get_or_insert((hello.mac(), now));
            }
            return;
        }
        let (boot, ephemeral) = (hello.boot, hello.ephemeral);
        if let Some(repeated) = self
            .candidates
            .iter()
            .find(|known| known.ephemeral == ephemeral)
        {
            outbox.put(&repeated.welcome);
        } else if let Some((channel, welcome)) = hello.accept(self.terms.server) {
            outbox.put(&welcome);
            self.candidates.truncate(MAX_CANDIDATES - 1);
            self.candidates.push_front(Candidate {
                channel,
                boot,
                ephemeral,
                welcome,
            });
        }
    }

    /// Takes a frame, and decrypts it in place. False if it names no session of this export.
    pub fn receive(&mut self, frame: &mut [u8], now: Duration) -> bool {
        let Some(envelope) = Envelope::parse(frame) else {
            return false;
        };
        if envelope.kind != Kind::Sealed || envelope.route.from != self.terms.node {
            return false;
        }
        let mut known = false;
        if let Some(holder) = &mut self.holder {
            known = holder.session.channel.is_named_by(&envelope);
            if let Some(message) = holder.session.channel.open(&envelope, frame) {
                holder.heard = now;
                holder
                    .session
                    .accept(envelope.counter, message, &mut self.calls, now);
                self.judge_claim(now);
                return true;
            }
        }
        for index in 0..self.candidates.len() {
            let channel = &mut self.candidates[index].channel;
            known |= channel.is_named_by(&envelope);
            if let Some(message) = channel.open(&envelope, frame) {
                self.admit(index, envelope.counter, message, now);
                break;
            }
        }
        known
    }

    /// Answers what was asked, demands first. It stops once it has sent about `budget` bytes, and
    /// then returns true.
    pub fn poll(
        &mut self,
        source: &mut impl Source,
        outbox: &mut impl Outbox,
        budget: usize,
        now: Duration,
    ) -> bool {
        self.holder.as_mut().is_some_and(|holder| {
            holder.session.expire(now);
            holder
                .session
                .poll(&self.terms, source, outbox, budget, Priority::Background)
        })
    }

    /// The first part of [`Self::poll`], so that one node's demands can pass another's background.
    pub fn poll_demands(
        &mut self,
        source: &mut impl Source,
        outbox: &mut impl Outbox,
        budget: usize,
    ) {
        if let Some(holder) = &mut self.holder {
            holder
                .session
                .poll(&self.terms, source, outbox, budget, Priority::Demand);
        }
    }

    /// The address of a client that was refused while the holder lived on. At most one a minute.
    pub fn take_second_claim(&mut self) -> Option<Mac> {
        self.second_claim.take()
    }

    fn live_holder(&self, now: Duration) -> Option<&Holder> {
        self.holder
            .as_ref()
            .filter(|holder| now < holder.heard + TAKEOVER_SILENCE)
    }

    /// Gives the export to a candidate that has proved its keys, unless another client holds it.
    fn admit(&mut self, index: usize, counter: u64, message: &[u8], now: Duration) {
        let boot = self.candidates[index].boot;
        if self
            .live_holder(now)
            .is_some_and(|holder| holder.boot != boot)
        {
            self.claim.get_or_insert((self.terms.node, now));
        } else if let Some(candidate) = self.candidates.remove(index) {
            let mut session = Session::new(candidate.channel);
            session.accept(counter, message, &mut self.calls, now);
            self.holder = Some(Holder {
                session,
                boot,
                since: now,
                heard: now,
            });
            self.claim = None;
        }
    }

    fn judge_claim(&mut self, now: Duration) {
        if let Some((mac, _)) = self.claim.take_if(|(_, made)| now >= *made + CLAIM_PROOF)
            && now >= self.next_report
        {
            self.second_claim = Some(mac);
            self.next_report = now + REPORT_INTERVAL;
        }
    }
}
