//! Serving instance disks to the VMM.
//!
//! Frame threads do nothing that can block. They hand hellos to the greeter, missing objects to
//! the loaders and calls to the relay, and whoever finishes wakes the export that was waiting.

mod bell;
mod cache;
mod calls;
mod catalog;
mod control_plane;
mod frames;
mod greeter;
mod loader;
mod queue;
mod read_ahead;
mod relay;
mod served;

use std::{convert::Infallible, sync::Arc, time::Instant};

use falsework_aoe_wire::server::{Groups, ServerKey};
use falsework_log::info;
use falsework_store_client::Store;
use parking_lot::Mutex;

use self::{
    bell::Bell, cache::Cache, catalog::Catalog, control_plane::ControlPlane, greeter::Greeter,
    relay::Relay,
};
use crate::{
    port::{PortError, Ring, Socket, Spread, Watched},
    spawn,
};

/// Only the server sends large frames.
const RING: Ring = Ring {
    mtu: 1500,
    frames: 4096,
};
const RELAY_THREADS: usize = 16;
/// Some loaders take demands only, so that a demand never queues behind
/// the background in a slow store.
const DEMAND_LOADERS: usize = 4;
const GENERAL_LOADERS: usize = 4;

/// How the agent is set up.
pub struct Settings {
    /// The interface to serve on.
    pub interface: String,
    /// The number of frame threads.
    pub threads: usize,
    /// The key whose public half the nodes boot with.
    pub key: ServerKey,
    /// The control plane's address.
    pub url: String,
    /// The agents' bearer token.
    pub token: String,
    /// The racks whose nodes it serves. With none, it serves all.
    pub racks: Vec<String>,
    /// The image store's address.
    pub store_url: String,
    /// The most memory for cached objects.
    pub cache_bytes: usize,
    /// Whether nodes that copy the same image may share its frames.
    pub multicast: bool,
}

/// What the threads share.
struct Agent {
    interface: Watched,
    catalog: Catalog,
    greeter: Greeter,
    cache: Cache,
    relay: Relay,
    groups: Option<Mutex<Groups>>,
    control_plane: ControlPlane,
    store: Store,
    /// The zero of the sessions' clock.
    started: Instant,
}

/// Serves until the interface is removed.
pub fn run(settings: Settings) -> Result<Infallible, PortError> {
    let interface = Watched::new(&settings.interface)?;
    let sockets = Socket::open_group(interface.get(), settings.threads, RING, Spread::BySender)?;
    let sockets: Vec<_> = sockets
        .into_iter()
        .map(|(socket, inbox)| (Arc::new(socket), inbox))
        .collect();
    let agent = Arc::new(Agent {
        interface,
        catalog: Catalog::default(),
        greeter: Greeter::new(settings.key),
        cache: Cache::new(settings.cache_bytes),
        relay: Relay::default(),
        groups: settings.multicast.then(Mutex::default),
        control_plane: ControlPlane::new(&settings.url, &settings.token, settings.racks),
        store: Store::new(&settings.store_url),
        started: Instant::now(),
    });
    let start = |name: &str, count: usize, work: fn(&Agent)| {
        for _ in 0..count {
            let agent = agent.clone();
            spawn(name, move || work(&agent));
        }
    };
    start("catalog", 1, catalog::follow);
    start("relay", RELAY_THREADS, relay::relay);
    start("demand-loader", DEMAND_LOADERS, |agent| {
        loader::load(agent, cache::Urgency::Demand)
    });
    start("loader", GENERAL_LOADERS, |agent| {
        loader::load(agent, cache::Urgency::ReadAhead)
    });
    let (greeting, socket) = (agent.clone(), sockets[0].0.clone());
    spawn("greeter", move || greeter::greet(&greeting, &socket));
    for (socket, inbox) in sockets {
        let (agent, bell) = (agent.clone(), Bell::new()?);
        spawn("frames", move || {
            frames::serve(&agent, &socket, inbox, &bell)
        });
    }
    info!("serving instance disks on {}", settings.interface);
    agent.interface.watch(|| ())
}
