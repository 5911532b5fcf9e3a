//! The control plane's API for agents.

use std::time::Duration;

use falsework_aoe_wire::{MAX_REPLY_BYTES, Mac};
use falsework_disk_tree::Hash;
use hex::FromHex;
use serde::{Deserialize, Deserializer, de::Error};
use ureq::{Body, http::Response};

use crate::{port::parse_mac, rate::complain};

const VERSION: u32 = 1;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LIST_BYTES: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("the control plane could not be reached: {0}")]
    Unreachable(#[from] ureq::Error),
    #[error("the control plane answered {status}: {detail:?}")]
    Refused { status: u16, detail: String },
    #[error("the list of exports is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("the list of exports has version {0}, and this server reads version {VERSION}")]
    Version(u32),
}

impl ApiError {
    /// Whether the control plane is away, as opposed to saying no.
    pub fn is_absence(&self) -> bool {
        matches!(
            self,
            Self::Unreachable(_) | Self::Refused { status: 500.., .. }
        )
    }
}

/// One export, as the control plane wants it.
#[derive(Deserialize)]
pub struct Listing {
    #[serde(deserialize_with = "path_segment")]
    pub id: String,
    #[serde(deserialize_with = "mac")]
    pub mac: Mac,
    #[serde(with = "hex")]
    pub token_sha256: [u8; 32],
    #[serde(deserialize_with = "optional_hash")]
    pub root: Option<Hash>,
    pub grant: Option<String>,
    pub encrypt_chunks: bool,
    /// The API request that it was made for.
    #[serde(default)]
    pub request_id: String,
}

fn path_segment<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let is_plain = |id: &String| {
        id.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    Some(String::deserialize(from)?)
        .filter(is_plain)
        .ok_or_else(|| D::Error::custom("its id is not a UUID"))
}

fn mac<'de, D: Deserializer<'de>>(from: D) -> Result<Mac, D::Error> {
    parse_mac(&String::deserialize(from)?).map_err(D::Error::custom)
}

fn optional_hash<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Hash>, D::Error> {
    Option::<String>::deserialize(from)?
        .map(Hash::from_hex)
        .transpose()
        .map_err(D::Error::custom)
}

pub struct ControlPlane {
    http: ureq::Agent,
    exports_url: String,
    authorization: String,
    racks: Vec<String>,
}

impl ControlPlane {
    pub fn new(url: &str, token: &str, racks: Vec<String>) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            // The token goes to the control plane alone, whatever the environment or an answer suggests.
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections(super::RELAY_THREADS + 1)
            .max_idle_connections_per_host(super::RELAY_THREADS + 1)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(CALL_TIMEOUT))
            .build();
        Self {
            http: config.into(),
            exports_url: format!("{url}/agent/v1/exports"),
            authorization: format!("Bearer {token}"),
            racks,
        }
    }

    /// Every export, or `None` if they are still those of `etag`, which this keeps current.
    pub fn exports(&self, etag: &mut Option<String>) -> Result<Option<Vec<Listing>>, ApiError> {
        #[derive(Deserialize)]
        struct List {
            version: u32,
            exports: Vec<serde_json::Value>,
        }
        let mut request = self
            .http
            .get(&self.exports_url)
            .query_pairs(self.racks.iter().map(|rack| ("rack", rack.trim())))
            .header("Authorization", &self.authorization);
        if let Some(etag) = etag {
            request = request.header("If-None-Match", etag.as_str());
        }
        let response = request.call()?;
        if response.status() == 304 {
            return Ok(None);
        }
        let new_etag = response
            .headers()
            .get("ETag")
            .and_then(|etag| Some(etag.to_str().ok()?.to_owned()));
        let list: List = serde_json::from_slice(&body(response, MAX_LIST_BYTES)?)?;
        if list.version != VERSION {
            return Err(ApiError::Version(list.version));
        }
        *etag = new_etag;
        let listings = list.exports.iter().filter_map(|export| {
            Listing::deserialize(export)
                .inspect_err(|error| complain!("export {} is not served: {error}", export["id"]))
                .ok()
        });
        Ok(Some(listings.collect()))
    }

    /// Posts a document to one of an export's collections, and returns the answer.
    pub fn post(
        &self,
        export: &str,
        collection: &str,
        document: &[u8],
    ) -> Result<Vec<u8>, ApiError> {
        let response = self
            .http
            .post(format!("{}/{export}/{collection}", self.exports_url))
            .header("Authorization", &self.authorization)
            .content_type("application/json")
            .send(document)?;
        body(response, MAX_REPLY_BYTES as u64)
    }
}

fn body(mut response: Response<Body>, limit: u64) -> Result<Vec<u8>, ApiError> {
    // The reader refuses a body as long as its limit.
    let body = response
        .body_mut()
        .with_config()
        .limit(limit + 1)
        .read_to_vec()?;
    if response.status() == 200 {
        return Ok(body);
    }
    let problem: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    Err(ApiError::Refused {
        status: response.status().as_u16(),
        detail: problem["detail"].as_str().unwrap_or_default().into(),
    })
}
