//! The MTU of the path from the server.

use core::time::Duration;

use crate::message::MIN_MTU;

/// What is used until a probe shows more. Any tunnel that carries IPv6 carries this.
const BASE_MTU: usize = 1280;
/// Jumbo and standard frames, each also less VXLAN's header.
const COMMON_MTUS: [usize; 4] = [9000, 8950, 1500, 1450];
const PROBE_ROUNDS: u32 = 8;
/// Longer than a full link's queue, which the probes of many newcomers would only lengthen.
const PROBE_GAP: Duration = Duration::from_millis(500);
/// After this many wants in a row got nothing while pongs came, large frames are suspected.
const BLACK_HOLE_WANTS: u32 = 16;

/// The search for the largest frame that reaches the client. Only the server sends large frames.
#[derive(Default)]
pub struct MtuSearch {
    port: usize,
    server: Option<usize>,
    proven: usize,
    rounds: u32,
    next_round: Duration,
    silent_wants: u32,
}

impl MtuSearch {
    pub fn fit_port(&mut self, mtu: usize) {
        self.port = mtu;
    }

    pub fn restart(&mut self) {
        *self = Self {
            port: self.port,
            server: self.server,
            ..Self::default()
        };
    }

    /// The MTU that needs no proof.
    pub fn base(&self) -> usize {
        BASE_MTU.min(self.ceiling())
    }

    pub fn mtu(&self) -> usize {
        self.proven.clamp(self.base(), self.ceiling())
    }

    fn ceiling(&self) -> usize {
        self.port.min(self.server.unwrap_or(BASE_MTU)).max(MIN_MTU)
    }

    pub fn pong(&mut self, mtu: usize, server_mtu: u16) {
        self.server = Some(server_mtu.into());
        self.proven = self.proven.max(mtu);
    }

    pub fn want_ended(&mut self, silent: bool) {
        self.silent_wants = if silent { self.silent_wants + 1 } else { 0 };
        if self.silent_wants == BLACK_HOLE_WANTS {
            self.restart();
        }
    }

    pub fn next_round(&self) -> Option<Duration> {
        (self.rounds < PROBE_ROUNDS && self.mtu() < self.ceiling()).then_some(self.next_round)
    }

    /// The sizes to try now, largest first.
    pub fn take_round(&mut self, now: Duration) -> impl Iterator<Item = usize> + use<> {
        self.next_round = now + PROBE_GAP;
        self.rounds += 1;
        let untried = self.mtu() + 1..self.ceiling();
        core::iter::once(self.ceiling()).chain(
            COMMON_MTUS
                .into_iter()
                .filter(move |mtu| untried.contains(mtu)),
        )
    }
}
