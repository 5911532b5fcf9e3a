//! What is remembered of an export's calls. One is tried again only while its node keeps asking.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use falsework_aoe_wire::Call;
use serde_json::Value;

use super::control_plane::ApiError;
use crate::rate::RateLimit;

/// The most calls that are remembered for an export: twice as many as a session has open.
const MAX_CALLS: usize = 8;
const RETRY_AFTER: Duration = Duration::from_millis(500);
/// How long the next call of a node that stands by is held, unless its export is given an image.
const STANDBY_HOLD: Duration = Duration::from_secs(60);
const MAX_KEPT_ORDERS_BYTES: usize = 1 << 20;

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

    /// The answer to a call, if it has come. Otherwise, unless the call is on its way or must wait,
    /// `put` sends it, and says whether it could.
    pub fn answer(&mut self, id: u64, call: Call, put: impl FnOnce() -> bool) -> Option<Vec<u8>> {
        let now = Instant::now();
        match self.open.remove(&id) {
            Some(Progress::Answered(answer)) => return Some(answer),
            Some(Progress::Failed { retry_at }) if now >= retry_at => {}
            Some(progress) => {
                self.open.insert(id, progress);
                return None;
            }
            None => {}
        }
        let is_held = call == Call::Orders && self.held_until.is_some_and(|until| now < until);
        if !self.ended && !is_held && self.make_room() && self.ration.allows(now) && put() {
            self.open.insert(id, Progress::Running);
        }
        None
    }

    /// Notes how the control plane took a call. After an error the node must ask again.
    pub fn finish(
        &mut self,
        id: u64,
        call: Call,
        body: &[u8],
        result: Result<Vec<u8>, ApiError>,
    ) -> Result<(), ApiError> {
        let retry_at = Instant::now() + RETRY_AFTER;
        let (progress, result) = match self.settle(call, body, result) {
            Ok(answer) => (Progress::Answered(answer), Ok(())),
            Err(error) => (Progress::Failed { retry_at }, Err(error)),
        };
        self.open.insert(id, progress);
        result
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
