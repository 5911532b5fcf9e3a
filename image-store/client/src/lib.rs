//! Reads and adds the image store's objects, by grant. Calls block, and are not retried.

pub mod batch;
pub mod loose;

use std::time::Duration;

use falsework_disk_tree::{Codec, Hash};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_CONNECTIONS: usize = 16;

/// Why a read failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No answer came, or not a whole one.
    #[error("the image store could not be reached: {0}")]
    Unreachable(#[from] ureq::Error),
    /// The store said no.
    #[error("the image store answered {status}: {detail}")]
    Refused {
        /// The HTTP status.
        status: u16,
        /// The stable name of the cause, such as `grant-expired`. Empty if a proxy answered.
        code: String,
        /// The cause, as a sentence.
        detail: String,
    },
    /// The answer was not the batch that was asked for.
    #[error("the image store's answer is malformed")]
    Malformed,
}

/// The part of an RFC 9457 problem that callers need.
#[derive(Default, serde::Deserialize)]
struct Problem {
    code: String,
    detail: String,
}

/// An image store. Clones share one pool of connections.
#[derive(Clone, Debug)]
pub struct Store {
    agent: ureq::Agent,
    url: String,
}

impl Store {
    /// Takes the store's address without `/v1`, such as `http://127.0.0.1:7481`.
    pub fn new(url: &str) -> Self {
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            // A grant goes to the store alone, whatever the environment or an answer suggests.
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections(IDLE_CONNECTIONS)
            .max_idle_connections_per_host(IDLE_CONNECTIONS)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(CALL_TIMEOUT))
            .build();
        Self {
            agent: config.into(),
            url: url.trim_end_matches('/').to_owned(),
        }
    }

    /// Reads one object, still compressed. A hole comes as the zeros that it stands for.
    pub fn object(
        &self,
        root: &Hash,
        grant: &str,
        level: u8,
        index: u64,
    ) -> Result<(Codec, Vec<u8>), Error> {
        self.objects(root, grant, level, index, 1)?
            .pop()
            .ok_or(Error::Malformed)
    }

    /// Reads up to `count` objects of one level, starting at `index`.
    ///
    /// At least one comes back. Fewer than `count` do where the level ends, or where they would
    /// exceed [`batch::MAX_OBJECTS`] or [`batch::MAX_BYTES`].
    pub fn objects(
        &self,
        root: &Hash,
        grant: &str,
        level: u8,
        index: u64,
        count: u32,
    ) -> Result<Vec<(Codec, Vec<u8>)>, Error> {
        let root = hex::encode(root);
        let response = self
            .agent
            .get(format!(
                "{}/v1/disks/{root}/objects/{level}/{index}?count={count}",
                self.url
            ))
            .header("Authorization", format!("Bearer {grant}"))
            .call()?;
        batch::parse(&body_of(response)?)
            .filter(|objects| (1..=count as usize).contains(&objects.len()))
            .ok_or(Error::Malformed)
    }
}

fn body_of(mut response: ureq::http::Response<ureq::Body>) -> Result<Vec<u8>, Error> {
    let limit = 2 * batch::MAX_BYTES as u64;
    let body = response
        .body_mut()
        .with_config()
        .limit(limit)
        .read_to_vec()?;
    if !response.status().is_success() {
        let Problem { code, detail } = serde_json::from_slice(&body).unwrap_or_default();
        return Err(Error::Refused {
            status: response.status().as_u16(),
            code,
            detail,
        });
    }
    Ok(body)
}
