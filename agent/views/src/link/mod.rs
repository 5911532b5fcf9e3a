//! The link's front end, which is what a file service VM runs. `docs/link.md` explains it.
//!
//! One thread serves all clients, a request at a time. What would make it wait is an errand for another.

mod calls;
mod client;
mod leases;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use falsework_link::wire::control::{Presence, Seat, Status, TAIL_BYTES, Upstream};
use falsework_link::wire::files::key;
use falsework_link::{Link, Mapping, Waker};

use self::client::Client;
use crate::host::{Host, Store};
use crate::log::Tail;
use crate::sync::{ControlPlane, Syncer};
use crate::virtio::Sockets;

const CACHE_BYTES: u64 = 8 << 30;
/// A change from another host is noticed this soon.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// Serves views to the VMs that are linked to this one.
pub struct FileService {
    core: Core,
    clients: Vec<Client>,
    /// That of the trees, when the clients' views were last looked up.
    epoch: Option<u64>,
    buffer: Vec<u8>,
}

/// What all clients share.
struct Core {
    host: Arc<Host>,
    tail: Arc<Tail>,
    waker: Waker,
}

impl FileService {
    /// Takes up where the last VM stopped, and begins to land work. `waker` is the sidecore's.
    pub fn start(
        folder: &Path,
        tail: Mapping,
        upstream: &Upstream,
        waker: Waker,
    ) -> io::Result<Self> {
        let Upstream {
            url, name, token, ..
        } = upstream;
        let store = Arc::new(Store::new(&upstream.store_url));
        let tail = Arc::new(Tail::new(tail, TAIL_BYTES)?);
        let host = Host::open_with(folder, CACHE_BYTES, store.clone(), Some(tail.clone()))?;
        // No client reaches it by an address.
        let control_plane = ControlPlane::new(url, token, name, "127.0.0.1".into(), 1, store);
        let syncer = Syncer::new(
            host.clone(),
            control_plane,
            Sockets::new(&folder.join("sockets"))?,
        );
        let hoarder = host.clone();
        thread::spawn(move || hoarder.keep_hoarding());
        thread::spawn(move || syncer.run());
        Ok(Self::new(host, tail, waker))
    }

    pub(crate) fn new(host: Arc<Host>, tail: Arc<Tail>, waker: Waker) -> Self {
        Self {
            core: Core { host, tail, waker },
            clients: Vec::new(),
            epoch: None,
            buffer: Vec::new(),
        }
    }

    /// Serves these seats and no others. One that is new comes with its link.
    pub fn follow(&mut self, seats: Vec<(Seat, Option<Link>)>) {
        let mut old = std::mem::take(&mut self.clients);
        for (seat, link) in seats {
            let known = old.iter().position(|it| it.seat.slot == seat.slot);
            let client = link.map(|link| Client::new(&self.core, link));
            if let Some(mut client) = client.or_else(|| Some(old.swap_remove(known?))) {
                client.follow(&self.core, seat);
                self.clients.push(client);
            }
        }
        self.epoch = None;
    }

    /// Answers at most one request of each client. Returns how long the sidecore may then wait.
    pub fn turn(&mut self) -> Duration {
        let mut patience = LONGEST_WAIT;
        for index in 0..self.clients.len() {
            let epoch = self.core.host.trees.read().epoch;
            if self.epoch.replace(epoch) != Some(epoch) {
                leases::review(&self.core.host, &mut self.clients);
            }
            let answer = self.clients[index].serve(&self.core, &mut self.buffer);
            if let Some(answer) = answer {
                // Before the change is acknowledged, no board shows what it has replaced.
                for client in &mut self.clients {
                    for (mount, view) in client::views(&client.mounts, &client.grants) {
                        let nodes = answer.changed.iter().flat_map(|it| view.nodes_of(*it));
                        nodes.for_each(|node| client.board.void(key(mount, node)));
                    }
                }
                self.clients[index].reply(answer);
                patience = Duration::ZERO;
            }
            patience = patience.min(self.clients[index].patience());
        }
        patience
    }

    /// For the sidecore to wait on.
    pub fn links(&mut self) -> Vec<&mut Link> {
        self.clients.iter_mut().map(|it| &mut it.link).collect()
    }

    /// Each refusal is told once.
    pub fn status(&mut self) -> Status {
        let mut status = Status::default();
        for client in &mut self.clients {
            (status.clients).push(Presence::of(&client.seat, &client.link, client.requests));
            status.refusals.extend(std::mem::take(&mut client.refusals));
        }
        status
    }
}
