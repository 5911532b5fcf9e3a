//! Lands a host's work in the branches, and brings it the work of others.

mod control_plane;
mod follow;
mod groups;
mod outbox;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use falsework_log::{info, warning};

pub use self::control_plane::ControlPlane;
use self::outbox::Outbox;
use crate::error::Result;
use crate::host::Host;
use crate::orders::{Orders, Report, Served};
use crate::virtio::Sockets;

const PAUSE: Duration = Duration::from_secs(1);
/// A shorter silence is a restart, and does not earn a snapshot.
const OUTAGE: Duration = Duration::from_secs(10);

pub trait Server {
    fn sync(&self, report: &Report) -> Result<Orders>;
}

pub struct Syncer<S> {
    host: Arc<Host>,
    server: S,
    sockets: Sockets,
    outbox: Outbox,
    known: String,
    /// The newest flush that was asked for. All work from before it is urgent.
    flush: u64,
    /// Why the last round failed.
    trouble: String,
    answered_at: Instant,
}

impl<S: Server> Syncer<S> {
    pub fn new(host: Arc<Host>, server: S, sockets: Sockets) -> Self {
        Self {
            outbox: Outbox::new(host.clone()),
            host,
            server,
            sockets,
            known: String::new(),
            flush: 0,
            trouble: String::new(),
            answered_at: Instant::now(),
        }
    }

    pub fn run(mut self) -> ! {
        loop {
            let before = (self.known.clone(), self.flush);
            let trouble = self
                .round()
                .err()
                .map(|it| it.to_string())
                .unwrap_or_default();
            match &trouble[..] {
                same if same == self.trouble => {}
                "" => info!("in step with the control plane again"),
                cause => warning!("{cause}"),
            }
            self.trouble = trouble;
            // News is answered at once, since someone may be waiting for that.
            let is_waited_for = self.host.trees.read().held.values().any(|it| it.is_paused);
            if !is_waited_for && before == (self.known.clone(), self.flush) {
                thread::sleep(PAUSE);
            }
        }
    }

    pub fn round(&mut self) -> Result<()> {
        let served = self.sockets.follow(&self.host);
        let room = self.host.make_room();
        // Work that cannot be sent must not keep a new grant, or a loss of rights, from arriving.
        let sent = self.outbox.seal().and(self.outbox.send());
        let report = self.report();
        // The server must never hear of work, or of a base, that a power cut here could take back.
        let marked = self.host.log.sync_and_mark();
        let orders = self.server.sync(&report).inspect_err(|_| {
            if self.answered_at.elapsed() > OUTAGE {
                self.outbox.note_outage();
            }
            (self.host.trees.write().held.values_mut()).for_each(|it| it.is_paused = false);
        })?;
        self.answered_at = Instant::now();
        let landed = self.outbox.settle(&report.trees, &orders.waiting);
        let obeyed = self.obey(orders);
        sent.and(landed)
            .and(obeyed)
            .and(room)
            .and(served)
            .and(Ok(marked?))
    }

    fn report(&self) -> Report {
        let (holdings, views) = (self.outbox.holdings(), self.host.views());
        let trees = self.host.trees.read();
        let mounts = (views.iter().map(|view| &view.mount))
            .filter(|mount| mount.trees().all(|(id, _)| trees.held.contains_key(&id)))
            .map(|mount| Served {
                id: mount.id,
                hoarded: self.host.is_hoarded(mount),
                socket: self.sockets.path(mount.id),
            });
        Report {
            known: self.known.clone(),
            flushed: self.flush,
            trouble: self.trouble.clone(),
            mounts: mounts.collect(),
            trees: holdings,
        }
    }

    fn obey(&mut self, orders: Orders) -> Result<()> {
        if std::mem::replace(&mut self.flush, orders.flush) != orders.flush {
            self.outbox.hurry(|_| true);
        }
        // Trees come first, so that a client seldom waits for one. A failure there holds back no mount.
        let (mut outcome, mut conflicting) = (Ok(()), Vec::new());
        for order in &orders.trees {
            match follow::follow(&self.host, order) {
                Ok(has_conflict) => conflicting.extend(has_conflict.then_some(order.id)),
                Err(error) => outcome = Err(error),
            }
        }
        for (id, held) in &mut self.host.trees.write().held {
            // For one round only: should its work fail to land, its clients go on.
            held.is_paused = !held.is_paused && conflicting.contains(id);
        }
        if let Some(mounts) = orders.mounts {
            self.host.set_mounts(mounts.to_string())?;
            self.known = orders.digest;
        }
        let is_used = |id: &_| orders.trees.iter().any(|it| it.id == *id);
        self.outbox
            .hurry(|id| conflicting.contains(id) || !is_used(id));
        let mut trees = self.host.trees.write();
        let idle = (trees.held.iter()).filter(|(id, held)| !is_used(id) && !held.owes_work());
        for id in Vec::from_iter(idle.map(|(id, _)| *id)) {
            trees.remove(&self.host.log, id)?;
        }
        outcome
    }
}
