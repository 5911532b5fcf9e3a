//! Relaying calls to the control plane. A call is tried again only while its node keeps asking.

use std::{
    collections::BTreeMap,
    sync::Arc,
    task::Wake,
    time::{Duration, Instant},
};

use falsework_aoe_wire::{Call, Mac};
use falsework_log::warning;
use serde_json::{Value, json};

use super::{Agent, control_plane::ApiError, queue::Queue, served::Served};
use crate::{
    port::mac_text,
    rate::{RateLimit, complain},
};

/// The most calls that are remembered for an export: twice as many as a session has open.
const MAX_CALLS: usize = 8;
const RETRY_AFTER: Duration = Duration::from_millis(500);
/// How long the next call of a node that stands by is held, unless its export is given an image.
const STANDBY_HOLD: Duration = Duration::from_secs(60);
const MAX_KEPT_ORDERS_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Relay {
    errands: Queue<(Arc<Served>, Errand), 4096>,
}

enum Errand {
    Call { id: u64, call: Call, body: Vec<u8> },
    SecondClaim(Mac),
}

/// One export's calls.
pub struct Calls {
    open: BTreeMap<u64, Progress>,
    /// A tenant with root on its node may hold the token, and must not swamp the control plane.
    ration: RateLimit,
    /// Orders that are safe to give again while the control plane is away.
    kept_orders: Option<Vec<u8>>,
    has_image: bool,
    held_until: Option<Instant>,
    ended: bool,
}

enum Progress {
    Running,
    Answered(Vec<u8>),
    Failed { retry_at: Instant },
}

impl Default for Calls {
    fn default() -> Self {
        Self {
            open: BTreeMap::new(),
            ration: RateLimit::new(Duration::from_millis(100), 20),
            kept_orders: None,
            has_image: false,
            held_until: None,
            ended: false,
        }
    }
}

impl Calls {
    pub fn change_image(&mut self, has_image: bool) {
        (self.kept_orders, self.held_until, self.has_image) = (None, None, has_image);
    }

    pub fn end(&mut self) {
        self.ended = true;
    }

    /// Forgets the oldest call that is not running, if there are too many.
    fn make_room(&mut self) -> bool {
        let mut idle = self
            .open
            .iter()
            .filter(|(_, progress)| !matches!(progress, Progress::Running));
        if self.open.len() >= MAX_CALLS
            && let Some((&oldest, _)) = idle.next()
        {
            self.open.remove(&oldest);
        }
        self.open.len() < MAX_CALLS
    }

    /// The answer for the node, given how the control plane took its call.
    fn settle(
        &mut self,
        call: Call,
        body: &[u8],
        result: Result<Vec<u8>, ApiError>,
    ) -> Result<Vec<u8>, ApiError> {
        match (call, result) {
            (Call::Orders, Err(error)) if error.is_absence() => {
                self.kept_orders.clone().ok_or(error)
            }
            (Call::Orders, result) => {
                let bytes = result.as_ref().ok();
                let small = bytes.filter(|bytes| bytes.len() <= MAX_KEPT_ORDERS_BYTES);
                let orders = small.map_or(Value::Null, |bytes| document(bytes));
                self.kept_orders = bytes.filter(|_| may_repeat(&orders)).cloned();
                let stands_by = orders["verb"] == "stand-by" && !self.has_image;
                self.held_until = stands_by.then(|| Instant::now() + STANDBY_HOLD);
                result
            }
            (Call::Report, result) => {
                // Even a report that seems to have failed may have been stored.
                self.kept_orders
                    .take_if(|_| changes_orders(&document(body)));
                result
            }
        }
    }
}

/// Only orders that resume a stream. Fresh ones or an erase would destroy a tenant's disk, and some
/// are only for a boot that has attested.
fn may_repeat(orders: &Value) -> bool {
    orders["verb"] == "stream" && orders["fresh"] == false && orders["attested"] != true
}

fn changes_orders(report: &Value) -> bool {
    report["phase"] != "streaming" && report["kind"] != "profile"
}

fn document(bytes: &[u8]) -> Value {
    serde_json::from_slice(bytes).unwrap_or_default()
}

impl Relay {
    /// The answer to a call, if it has come. Otherwise the call is put, unless it is on its way.
    pub fn answer(
        &self,
        served: &Arc<Served>,
        id: u64,
        call: Call,
        body: &[u8],
    ) -> Option<Vec<u8>> {
        let (mut calls, now) = (served.calls.lock(), Instant::now());
        match calls.open.remove(&id) {
            Some(Progress::Answered(answer)) => return Some(answer),
            Some(Progress::Failed { retry_at }) if now >= retry_at => {}
            Some(progress) => {
                calls.open.insert(id, progress);
                return None;
            }
            None => {}
        }
        let is_held = call == Call::Orders && calls.held_until.is_some_and(|until| now < until);
        let allowed = !calls.ended && !is_held && calls.make_room() && calls.ration.allows(now);
        if allowed
            && self.errands.offer((
                served.clone(),
                Errand::Call {
                    id,
                    call,
                    body: body.to_vec(),
                },
            ))
        {
            calls.open.insert(id, Progress::Running);
        }
        None
    }

    pub fn report_second_claim(&self, served: &Arc<Served>, claimant: Mac) {
        self.errands
            .offer((served.clone(), Errand::SecondClaim(claimant)));
    }
}

/// A relay thread.
pub fn relay(agent: &Agent) {
    loop {
        let (served, errand) = agent.relay.errands.take();
        let post = |collection, document: &[u8]| {
            agent.control_plane.post(&served.id, collection, document)
        };
        match errand {
            Errand::Call { id, call, body } => {
                let result = post(
                    if call == Call::Orders {
                        "orders"
                    } else {
                        "reports"
                    },
                    &body,
                );
                let result = served.calls.lock().settle(call, &body, result);
                let progress = result.map(Progress::Answered).unwrap_or_else(|error| {
                    complain!(for &served.request_id, "export {} must ask again: {error}", served.id);
                    Progress::Failed {
                        retry_at: Instant::now() + RETRY_AFTER,
                    }
                });
                served.calls.lock().open.insert(id, progress);
                served.wake();
            }
            Errand::SecondClaim(claimant) => {
                let mac = mac_text(claimant);
                let (id, request_id) = (&served.id, &served.request_id);
                warning!(for request_id, "export {id} refused a second claim, from {mac}");
                let incident = json!({"version": 1, "kind": "second-claim", "mac": mac});
                if let Err(error) = post("incidents", incident.to_string().as_bytes()) {
                    complain!(
                        "the second claim on export {} was not recorded: {error}",
                        served.id
                    );
                }
            }
        }
    }
}
