//! Threads that wait for the control plane, so that no frame thread does.

use std::{sync::Arc, task::Wake};

use falsework_aoe_wire::{Call, Mac};
use falsework_log::warning;
use serde_json::json;

use super::{Agent, queue::Queue, served::Served};
use crate::{port::mac_text, rate::complain};

#[derive(Default)]
pub struct Relay {
    errands: Queue<(Arc<Served>, Errand), 4096>,
}

enum Errand {
    Call { id: u64, call: Call, body: Vec<u8> },
    SecondClaim(Mac),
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
        served.calls.lock().answer(id, call, || {
            let body = body.to_vec();
            (self.errands).offer((served.clone(), Errand::Call { id, call, body }))
        })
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
        let (export, request_id) = (&served.id, &served.request_id);
        match errand {
            Errand::Call { id, call, body } => {
                let collection = match call {
                    Call::Orders => "orders",
                    Call::Report => "reports",
                };
                let result = agent.control_plane.post(export, collection, &body);
                let result = served.calls.lock().finish(id, call, &body, result);
                if let Err(error) = result {
                    complain!(for request_id, "export {export} must ask again: {error}");
                }
                served.wake();
            }
            Errand::SecondClaim(claimant) => {
                let mac = mac_text(claimant);
                warning!(for request_id, "export {export} refused a second claim, from {mac}");
                let incident =
                    json!({"version": 1, "kind": "second-claim", "mac": mac}).to_string();
                if let Err(error) =
                    (agent.control_plane).post(export, "incidents", incident.as_bytes())
                {
                    complain!("the second claim on export {export} was not recorded: {error}");
                }
            }
        }
    }
}
