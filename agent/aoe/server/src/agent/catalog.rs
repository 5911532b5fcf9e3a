//! The exports that are served, kept in step with the control plane while that can be reached.

use std::{
    collections::HashMap,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use falsework_aoe_wire::Mac;
use falsework_log::info;
use parking_lot::{Condvar, Mutex, RwLock};
use sha2::{Digest, Sha256};

use super::{Agent, control_plane::Listing, served::Served};
use crate::{port::mac_text, rate::complain};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Anyone can send an unknown token, so that brings a poll forward only this far.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// An export ends because of its last report, whose answer may have been lost. For this long an
/// ended export repeats the answers that it has, and does nothing else.
const LINGER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Catalog {
    index: RwLock<Index>,
    nudged: Mutex<bool>,
    nudge: Condvar,
}

#[derive(Default)]
struct Index {
    by_token: HashMap<[u8; 32], Arc<Served>>,
    /// Lingering exports too.
    by_mac: HashMap<Mac, Arc<[Arc<Served>]>>,
}

impl Catalog {
    pub fn of_node(&self, mac: Mac) -> Option<Arc<[Arc<Served>]>> {
        self.index.read().by_mac.get(&mac).cloned()
    }

    /// The export of a token. An unknown one may be new, so the list is read again soon.
    pub fn of_token(&self, token: &[u8; 32]) -> Option<Arc<Served>> {
        let served = self
            .index
            .read()
            .by_token
            .get(&Sha256::digest(token)[..])
            .cloned();
        if served.is_none() {
            *self.nudged.lock() = true;
            self.nudge.notify_one();
        }
        served
    }

    /// Makes the listings the exports, and returns those that this ends.
    fn replace(&self, listings: Vec<Listing>, agent: &Agent) -> Vec<Arc<Served>> {
        let mut old = self.index.read().by_token.clone();
        let (mut by_token, mut ended) = (HashMap::new(), Vec::new());
        for listing in listings {
            let token = listing.token_sha256;
            let served = match old.remove(&token) {
                Some(served) if (&served.id, served.node) == (&listing.id, listing.mac) => served,
                replaced => {
                    ended.extend(replaced);
                    let (id, mac) = (&listing.id, mac_text(listing.mac));
                    info!(for &listing.request_id, "export {id} begins, for {mac}");
                    Served::new(&listing, agent.interface.get())
                }
            };
            served.amend(listing);
            by_token.insert(token, served);
        }
        self.index.write().by_token = by_token;
        ended.extend(old.into_values());
        ended
    }

    fn index_nodes<'a>(&self, lingering: impl Iterator<Item = &'a Arc<Served>>) {
        let mut by_mac = HashMap::<_, Vec<_>>::new();
        let live: Vec<_> = self.index.read().by_token.values().cloned().collect();
        for served in live.into_iter().chain(lingering.cloned()) {
            by_mac.entry(served.node).or_default().push(served);
        }
        let by_mac = by_mac
            .into_iter()
            .map(|(mac, exports)| (mac, exports.into()))
            .collect();
        self.index.write().by_mac = by_mac;
    }

    fn rest(&self) {
        thread::sleep(MIN_POLL_INTERVAL);
        let mut nudged = self.nudged.lock();
        self.nudge.wait_while_for(
            &mut nudged,
            |nudged| !*nudged,
            POLL_INTERVAL - MIN_POLL_INTERVAL,
        );
        *nudged = false;
    }
}

/// The catalog's thread.
pub fn follow(agent: &Agent) {
    let mut etag = None;
    let mut lingering: Vec<(Instant, Arc<Served>)> = Vec::new();
    loop {
        let mut changed = lingering
            .extract_if(.., |(ended, _)| ended.elapsed() >= LINGER)
            .count()
            > 0;
        match agent.control_plane.exports(&mut etag) {
            Ok(Some(listings)) => {
                for served in agent.catalog.replace(listings, agent) {
                    served.end();
                    info!(for &served.request_id, "export {} ends", served.id);
                    lingering.push((Instant::now(), served));
                }
                changed = true;
            }
            Ok(None) => {}
            Err(error) => complain!("the exports stay as they are: {error}"),
        }
        if changed {
            agent
                .catalog
                .index_nodes(lingering.iter().map(|(_, served)| served));
        }
        agent.catalog.rest();
    }
}
