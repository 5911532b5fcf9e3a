//! Work on its way to the server: sealed, then sent to the store, then landed.
//!
//! A group of trees is sealed at one instant and lands in one transaction. So the newest versions of a
//! view's branches are always a state that its client has really seen.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use uuid::Uuid;

use super::groups::groups;
use crate::error::{Error, Result, unless_gone};
use crate::host::{Held, Host, Sealed, Trees};
use crate::orders::{Holding, RootName, Wait};

/// None of this needs to outlive the process: after a start, all work is urgent and is sent again.
pub struct Outbox {
    host: Arc<Host>,
    groups: HashMap<Uuid, usize>,
    /// Their work must not wait for its delay.
    urgent: HashSet<Uuid>,
    /// The store has the objects of their sealed work.
    sent: HashSet<Uuid>,
    baseless: HashSet<Uuid>,
    /// Their work was done, at least in part, in an outage.
    were_away: HashSet<Uuid>,
}

impl Outbox {
    pub fn new(host: Arc<Host>) -> Self {
        let mut outbox = Self {
            host,
            groups: HashMap::new(),
            urgent: HashSet::new(),
            sent: HashSet::new(),
            baseless: HashSet::new(),
            were_away: HashSet::new(),
        };
        outbox.hurry(|_| true);
        outbox
    }

    pub fn hurry(&mut self, is_meant: impl Fn(&Uuid) -> bool) {
        let busy = those(&self.host.trees.read(), Held::has_work);
        self.urgent.extend(busy.into_iter().filter(is_meant));
    }

    pub fn note_outage(&mut self) {
        (self.were_away).extend(those(&self.host.trees.read(), Held::owes_work));
        self.hurry(|_| true);
    }

    /// Seals each group that has work which is due, and none that is sealed already.
    pub fn seal(&mut self) -> Result<()> {
        let (host, views) = (&self.host, self.host.views());
        let trees = host.trees.read();
        self.groups = groups(trees.held.keys().copied(), views.iter().map(|it| &it.mount));
        let is_late = |it: &Held| it.since.elapsed().as_secs() >= it.standing.terms.delay;
        self.urgent
            .extend(those(&trees, |it| it.has_work() && is_late(it)));
        self.urgent.retain(|id| trees.held.contains_key(id));
        let mut due = HashSet::<usize>::from_iter(self.urgent.iter().map(|id| self.groups[id]));
        for id in those(&trees, |it| it.standing.sealed.is_some()) {
            due.remove(&self.groups[&id]);
        }
        drop(trees);

        let mut outcome = Ok(());
        for group in due {
            let sealed = host.write(|trees| {
                let mut ids = those(trees, Held::has_work);
                ids.retain(|id| self.groups[id] == group);
                trees.restate(&host.log, &ids, |standing, root| {
                    let writers = std::mem::take(&mut standing.writers);
                    standing.sealed = Some(Sealed { root, writers });
                })
            });
            (self.urgent).retain(|id| sealed.is_err() || self.groups[id] != group);
            outcome = outcome.and(sealed);
        }
        outcome
    }

    pub fn send(&mut self) -> Result<()> {
        let (host, mut outcome) = (&self.host, Ok(()));
        let sealed = those(&host.trees.read(), |it| it.standing.sealed.is_some());
        for id in sealed {
            if self.sent.contains(&id) {
                continue;
            }
            let standing = host.trees.read().get(&id)?.standing.clone();
            let root = standing.sealed.map_or(standing.base, |it| it.root);
            let new = match self.baseless.contains(&id) {
                true => Ok(None),
                false => unless_gone(host.new_objects(&standing.base, &root)),
            };
            let names = new.and_then(|new| new.map_or_else(|| host.all_objects(&root), Ok));
            let sent = names.and_then(|names| host.far.send(&names));
            self.sent.extend(sent.is_ok().then_some(id));
            outcome = outcome.and(sent);
        }
        outcome
    }

    /// It offers a group's work only if all of that is sent.
    pub fn holdings(&self) -> Vec<Holding> {
        let trees = self.host.trees.read();
        let mut unsent = those(&trees, |it| it.standing.sealed.is_some());
        unsent.retain(|id| !self.sent.contains(id));
        let stuck = HashSet::<usize>::from_iter(unsent.iter().map(|id| self.groups[id]));
        let holdings = trees.held.iter().map(|(id, held)| {
            let (group, sealed) = (self.groups[id], held.standing.sealed.as_ref());
            let offered = sealed.filter(|_| !stuck.contains(&group));
            Holding {
                id: *id,
                base: RootName(held.standing.base),
                root: offered.map(|it| RootName(it.root)),
                writers: offered.map(|it| it.writers.clone()).unwrap_or_default(),
                was_away: offered.is_some() && self.were_away.contains(id),
                group,
                behind: self.urgent.contains(id) || sealed.is_some() != offered.is_some(),
            }
        });
        holdings.collect()
    }

    /// Work that has landed is the base of what follows.
    pub fn settle(&mut self, holdings: &[Holding], waiting: &HashMap<Uuid, Wait>) -> Result<()> {
        let offered = holdings.iter().filter_map(|it| it.root.map(|_| it.id));
        let landed = Vec::from_iter(offered.filter(|id| !waiting.contains_key(id)));
        self.host.write(|trees| {
            trees.restate(&self.host.log, &landed, |standing, _| {
                standing.base = standing.sealed.take().map_or(standing.base, |it| it.root);
            })
        })?;
        let needs_objects = |id: &Uuid| waiting.get(id).is_some_and(|it| *it != Wait::Later);
        (self.sent).retain(|id| !landed.contains(id) && !needs_objects(id));
        self.baseless.retain(|id| !landed.contains(id));
        (self.baseless).extend(waiting.keys().filter(|id| waiting[id] == Wait::Baseless));
        // What was written later in the same outage is still urgent.
        (self.were_away).retain(|id| !landed.contains(id) || self.urgent.contains(id));
        match waiting.iter().min_by_key(|(id, _)| **id) {
            Some((id, cause)) => Err(Error::Away(format!(
                "the work on {id} must wait: {cause:?}"
            ))),
            None => Ok(()),
        }
    }
}

fn those(trees: &Trees, is_meant: impl Fn(&Held) -> bool) -> Vec<Uuid> {
    let meant = trees.held.iter().filter(|(_, held)| is_meant(held));
    meant.map(|(id, _)| *id).collect()
}
