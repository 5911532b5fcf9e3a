//! The agent's calls to the control plane.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::documents;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const MOST_ANSWER_BYTES: u64 = 256 << 20;

pub struct ControlPlane {
    http: ureq::Agent,
    url: String,
    /// The host makes it and keeps it before it joins, so a join whose answer is lost can be repeated.
    pub secret: String,
}

impl ControlPlane {
    pub fn new(url: &str, secret_file: &Path) -> io::Result<Self> {
        if !secret_file.try_exists()? {
            let halves = [Uuid::new_v4(), Uuid::new_v4()].map(Uuid::into_bytes);
            documents::store(secret_file, hex::encode(halves.as_flattened()).as_bytes())?;
        }
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(CALL_TIMEOUT));
        Ok(Self {
            http: config.build().into(),
            url: format!("{url}/agent/v1/host"),
            secret: fs::read_to_string(secret_file)?,
        })
    }

    pub fn join(&self, token: &str) -> io::Result<()> {
        self.post("join", token, &json!({"secret": self.secret}))
            .map(drop)
    }

    /// Fails with `PermissionDenied` until the host has joined.
    pub fn sync(&self, report: &impl Serialize) -> io::Result<Value> {
        Ok(serde_json::from_slice(&self.post(
            "sync",
            &self.secret,
            report,
        )?)?)
    }

    pub fn get(&self, path: &str) -> io::Result<Vec<u8>> {
        let request = self.http.get(format!("{}/{path}", self.url));
        body_of(
            request
                .header("Authorization", format!("Bearer {}", self.secret))
                .call(),
        )
    }

    pub fn tell(&self, path: &str, body: &impl Serialize) -> io::Result<()> {
        self.post(path, &self.secret, body).map(drop)
    }

    fn post(&self, path: &str, credential: &str, body: &impl Serialize) -> io::Result<Vec<u8>> {
        let request = (self.http.post(format!("{}/{path}", self.url)))
            .header("Authorization", format!("Bearer {credential}"))
            .content_type("application/json");
        body_of(request.send(documents::text(body)))
    }
}

fn body_of(response: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> io::Result<Vec<u8>> {
    let unreachable =
        |cause| io::Error::other(format!("the control plane could not be reached: {cause}"));
    let mut response = response.map_err(unreachable)?;
    let body = response.body_mut().with_config().limit(MOST_ANSWER_BYTES);
    let (body, status) = (body.read_to_vec().map_err(unreachable)?, response.status());
    if status.is_success() {
        return Ok(body);
    }
    let problem: Value = serde_json::from_slice(&body).unwrap_or_default();
    let kind = match status.as_u16() {
        401 => io::ErrorKind::PermissionDenied,
        _ => io::ErrorKind::Other,
    };
    let detail = problem["detail"].as_str().unwrap_or_default();
    Err(io::Error::new(
        kind,
        format!("the control plane answered {status}: {detail}"),
    ))
}
