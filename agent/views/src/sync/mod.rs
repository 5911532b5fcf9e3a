//! Lands a host's work in the branches, and brings it the work of others.
//!
//! All trees are sealed at one instant and land in one transaction. So the newest versions of a
//! view's branches are always a state that its client has really seen.

mod control_plane;
mod follow;

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use uuid::Uuid;

pub use self::control_plane::ControlPlane;
use crate::error::{Error, Result, say};
use crate::host::{Held, Host, Sealed};
use crate::orders::{Holding, Keep, Orders, Report, RootName, Served};
use crate::virtio::Sockets;

const PAUSE: Duration = Duration::from_secs(1);
/// A shorter silence is a restart, and does not earn a snapshot.
const OUTAGE: Duration = Duration::from_secs(10);

pub trait Server {
    /// Success means that all the work in the report has landed.
    fn sync(&self, report: &Report) -> Result<Orders, Failure>;
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("a collection took objects before their tree had landed")]
    Incomplete,
    #[error("{0}")]
    Other(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error.to_string())
    }
}

pub struct Syncer<S> {
    host: Arc<Host>,
    server: S,
    sockets: Sockets,
    known: String,
    /// The newest flush that was asked for, and the newest that the sealed work answers.
    flush: u64,
    flushed: u64,
    /// Some work must not wait for its delay.
    is_urgent: bool,
    /// The store has all the objects of the sealed work.
    has_sent: bool,
    /// Why the last round failed, and since when rounds do.
    trouble: Option<(String, Instant)>,
    /// The work that is waiting was done, at least in part, in an outage.
    was_away: bool,
}

impl<S: Server> Syncer<S> {
    pub fn new(host: Arc<Host>, server: S, sockets: Sockets) -> Self {
        Self {
            host,
            server,
            sockets,
            known: String::new(),
            flush: 0,
            flushed: 0,
            is_urgent: true,
            has_sent: false,
            trouble: None,
            was_away: false,
        }
    }

    pub fn run(mut self) -> ! {
        loop {
            let before = (self.known.clone(), self.flush);
            let outcome = self.round().map_err(|failure| failure.to_string());
            // News is answered at once, since someone may be waiting for that.
            if outcome.is_err() || before == (self.known.clone(), self.flush) {
                thread::sleep(PAUSE);
            }
            match (outcome, self.trouble.take()) {
                (Ok(()), None) => {}
                (Ok(()), Some(_)) => say!("in step with the control plane again"),
                (Err(cause), Some((old, since))) if cause == old => {
                    self.trouble = Some((old, since))
                }
                (Err(cause), old) => {
                    say!("{cause}");
                    self.trouble = Some((cause, old.map_or_else(Instant::now, |it| it.1)));
                }
            }
        }
    }

    pub fn round(&mut self) -> Result<(), Failure> {
        self.was_away |= (self.trouble.as_ref()).is_some_and(|it| it.1.elapsed() > OUTAGE);
        let served = self.sockets.follow(&self.host);
        let room = self.host.make_room();
        // Work that cannot be sent must not keep a new grant, or a loss of rights, from arriving.
        let sent = self.seal().and_then(|()| self.send());
        let report = self.report();
        // The server must never hear of work, or of a base, that a power cut here could take back.
        self.host.log.sync();
        let orders = self.server.sync(&report).inspect_err(|failure| {
            self.has_sent &= !matches!(failure, Failure::Incomplete);
        })?;
        self.settle(&report)?;
        self.obey(orders)?;
        Ok(sent.and(room).and(served)?)
    }

    fn with_work(&self, is_wanted: impl Fn(&Held) -> bool) -> Vec<Uuid> {
        let trees = self.host.trees.read();
        let kept = (trees.held.iter()).filter(|(_, it)| it.standing.terms.keep != Keep::Host);
        kept.filter_map(|(id, it)| is_wanted(it).then_some(*id))
            .collect()
    }

    fn seal(&mut self) -> Result<()> {
        let is_late =
            |it: &Held| it.has_work() && it.since.elapsed().as_secs() >= it.standing.terms.delay;
        let is_due =
            self.is_urgent || self.flush != self.flushed || !self.with_work(is_late).is_empty();
        if !is_due || !self.with_work(|it| it.standing.sealed.is_some()).is_empty() {
            return Ok(());
        }
        self.host.write(|trees| {
            let busy = (trees.held.iter())
                .filter(|(_, it)| it.has_work() && it.standing.terms.keep != Keep::Host);
            let ids = Vec::from_iter(busy.map(|(id, _)| *id));
            trees.restate(&self.host.log, &ids, |standing, root| {
                let writers = std::mem::take(&mut standing.writers);
                standing.sealed = Some(Sealed { root, writers });
            })
        })?;
        (self.flushed, self.is_urgent, self.has_sent) = (self.flush, false, false);
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        if !self.has_sent {
            for id in self.with_work(|it| it.standing.sealed.is_some()) {
                let standing = self.host.trees.read().get(&id)?.standing.clone();
                let root = standing.sealed.map_or(standing.base, |it| it.root);
                (self.host.far).send(&self.host.new_objects(&standing.base, &root)?)?;
            }
            self.has_sent = true;
        }
        Ok(())
    }

    fn report(&self) -> Report {
        let (views, trees) = (self.host.views(), self.host.trees.read());
        let mounts = (views.iter().map(|view| &view.mount))
            .filter(|mount| mount.trees().all(|(id, _)| trees.held.contains_key(&id)))
            .map(|mount| Served {
                id: mount.id,
                hoarded: self.host.is_hoarded(mount),
                socket: self.sockets.path(mount.id),
            });
        let holdings = trees.held.iter().map(|(id, held)| {
            let sealed = held.standing.sealed.clone().filter(|_| self.has_sent);
            Holding {
                id: *id,
                base: RootName(held.standing.base),
                root: sealed.as_ref().map(|it| RootName(it.root)),
                was_away: self.was_away && sealed.is_some(),
                writers: sealed.map(|it| it.writers).unwrap_or_default(),
            }
        });
        Report {
            known: self.known.clone(),
            flushed: if self.has_sent { self.flushed } else { 0 },
            trouble: self.trouble.clone().map(|it| it.0).unwrap_or_default(),
            mounts: mounts.collect(),
            trees: holdings.collect(),
        }
    }

    /// The work in a report has landed, so it is the base of what follows.
    fn settle(&mut self, report: &Report) -> Result<()> {
        let landed = Vec::from_iter(report.trees.iter().filter_map(|it| it.root.map(|_| it.id)));
        self.host.write(|trees| {
            trees.restate(&self.host.log, &landed, |standing, _| {
                standing.base = standing.sealed.take().map_or(standing.base, |it| it.root);
            })
        })?;
        self.was_away &= !self
            .with_work(|it| it.has_work() || it.standing.sealed.is_some())
            .is_empty();
        self.is_urgent |= self.was_away;
        Ok(())
    }

    fn obey(&mut self, orders: Orders) -> Result<()> {
        self.flush = orders.flush;
        // Trees come first, so that a client seldom waits for one. A failure there holds back no mount.
        let mut outcome = Ok(());
        for order in &orders.trees {
            match follow::follow(&self.host, order) {
                Ok(has_conflict) => self.is_urgent |= has_conflict,
                Err(error) => outcome = Err(error),
            }
        }
        if let Some(mounts) = orders.mounts {
            self.host.set_mounts(mounts.to_string())?;
            self.known = orders.digest;
        }
        let mut trees = self.host.trees.write();
        let unused = (trees.held.keys()).filter(|id| orders.trees.iter().all(|it| it.id != **id));
        for id in Vec::from_iter(unused.copied()) {
            let held = trees.get(&id)?;
            let has_work = held.has_work() || held.standing.sealed.is_some();
            match has_work && held.standing.terms.keep == Keep::Branch {
                true => self.is_urgent = true,
                false => trees.remove(&self.host.log, id)?,
            }
        }
        outcome
    }
}
