//! The one call that a host manager makes to the control plane.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Server;
use crate::error::{Error, Result};
use crate::host::Store;
use crate::orders::{Orders, Report};

const VERSION: u64 = 1;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// The store reads all new objects before they land.
const LANDING_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

pub struct ControlPlane {
    http: ureq::Agent,
    url: String,
    authorization: String,
    address: String,
    port: u16,
    /// Gets the grant in each answer.
    store: Arc<Store>,
}

impl ControlPlane {
    pub fn new(
        url: &str,
        token: &str,
        name: &str,
        address: String,
        port: u16,
        store: Arc<Store>,
    ) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT));
        Self {
            http: config.build().into(),
            url: format!("{url}/agent/v1/file-hosts/{name}/sync"),
            authorization: format!("Bearer {token}"),
            address,
            port,
            store,
        }
    }

    fn post(&self, body: &Value, timeout: Duration) -> Result<(u16, Vec<u8>), ureq::Error> {
        let request = self.http.post(&self.url).config();
        let mut response = (request.timeout_global(Some(timeout)).build())
            .header("Authorization", &self.authorization)
            .content_type("application/json")
            .send(body.to_string())?;
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES);
        let body = body.read_to_vec()?;
        Ok((response.status().as_u16(), body))
    }
}

impl Server for ControlPlane {
    fn sync(&self, report: &Report) -> Result<Orders> {
        let failure = |cause: String| Error::Away(format!("the control plane {cause}"));
        let mut body = json!(report);
        body["version"] = VERSION.into();
        body["address"] = self.address.as_str().into();
        body["port"] = self.port.into();
        let timeout = match report.trees.iter().any(|tree| tree.root.is_some()) {
            true => LANDING_TIMEOUT,
            false => IDLE_TIMEOUT,
        };
        let (status, answer) = (self.post(&body, timeout))
            .map_err(|error| failure(format!("could not be reached: {error}")))?;
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        if status != 200 {
            return Err(failure(format!("answered {status}: {}", answer["detail"])));
        } else if answer["version"] != VERSION {
            return Err(failure(format!("speaks version {}", answer["version"])));
        }
        *self.store.grant.lock() = answer["grant"].as_str().unwrap_or_default().into();
        serde_json::from_value(answer).map_err(|it| failure(format!("gave malformed orders: {it}")))
    }
}
