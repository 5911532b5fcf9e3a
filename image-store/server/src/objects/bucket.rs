//! A prefix in an S3 bucket. Calls block, and are tried again a few times.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action, UrlStyle};
use ureq::http::Response;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body};
use url::Url;

use crate::error::Error;

const SIGNATURE_LIFE: Duration = Duration::from_secs(3600);
const PAUSES: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(200),
    Duration::from_secs(1),
];
const MAX_ANSWER_BYTES: u64 = 64 << 20;
const IDLE_CONNECTIONS: usize = 16;

pub struct BucketSettings {
    /// The endpoint, then the bucket's name, then any prefix.
    pub url: String,
    pub region: String,
    pub key_id: String,
    pub secret_key: String,
    pub ca_file: Option<PathBuf>,
}

pub struct Bucket {
    agent: Agent,
    bucket: rusty_s3::Bucket,
    credentials: Credentials,
    /// Empty, or ending in a slash.
    prefix: String,
}

impl Bucket {
    /// Sends nothing yet.
    pub fn new(settings: BucketSettings) -> io::Result<Self> {
        let (bucket, prefix) = locate(&settings.url, settings.region).ok_or(io::Error::other(
            "FALSEWORK_STORE_S3_URL must look like https://HOST[:PORT]/BUCKET[/PREFIX]",
        ))?;
        let roots = (settings.ca_file.as_deref()).map_or(Ok(RootCerts::WebPki), authorities)?;
        #[expect(deprecated, reason = "the other provider is a very large build of C")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(roots);
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .max_idle_connections(IDLE_CONNECTIONS)
            .max_idle_connections_per_host(IDLE_CONNECTIONS)
            .timeout_connect(Some(Duration::from_secs(5)))
            .timeout_global(Some(Duration::from_secs(30)));
        Ok(Self {
            agent: config.build().new_agent(),
            bucket,
            credentials: Credentials::new(settings.key_id, settings.secret_key),
            prefix,
        })
    }

    /// Up to `length` bytes of a key, unless it is absent or ends before `offset`.
    pub fn get(&self, key: &str, offset: u64, length: usize) -> io::Result<Option<Vec<u8>>> {
        let key = self.whole(key);
        let action = self.bucket.get_object(Some(&self.credentials), &key);
        let last = offset.saturating_add(length.saturating_sub(1) as u64);
        call(|| {
            let request = self.agent.get(action.sign(SIGNATURE_LIFE).as_str());
            (request.header("range", format!("bytes={offset}-{last}"))).call()
        })
    }

    /// Stores a file. The server checks what arrives against its digest.
    pub fn put(&self, key: &str, file: &Path) -> io::Result<()> {
        let mut md5 = Md5::new();
        let bytes = io::copy(&mut File::open(file)?, &mut md5)?;
        let (key, digest) = (self.whole(key), BASE64_STANDARD.encode(md5.finalize()));
        let mut action = self.bucket.put_object(Some(&self.credentials), &key);
        action.headers_mut().insert("content-md5", &digest);
        // Enough for a link of 256 KiB a second.
        let patience = Duration::from_secs(30 + (bytes >> 18));
        let answer = call(|| {
            let request = self.agent.put(action.sign(SIGNATURE_LIFE).as_str());
            let request = request.config().timeout_global(Some(patience)).build();
            (request.header("content-md5", &digest)).send(File::open(file)?)
        });
        answer?.map(drop).ok_or_else(|| outage("it took no object"))
    }

    pub fn delete(&self, key: &str) -> io::Result<()> {
        let key = self.whole(key);
        let action = self.bucket.delete_object(Some(&self.credentials), &key);
        call(|| (self.agent.delete(action.sign(SIGNATURE_LIFE).as_str())).call()).map(drop)
    }

    /// The rest of each key that begins with `start`, and its length.
    pub fn list(&self, start: &str) -> io::Result<Vec<(String, u64)>> {
        let (start, mut found) = (self.whole(start), Vec::new());
        let mut action = self.bucket.list_objects_v2(Some(&self.credentials));
        action.with_prefix(&start);
        let mut next = Some(action.clone());
        while let Some(asked) = next {
            let answer = call(|| self.agent.get(asked.sign(SIGNATURE_LIFE).as_str()).call())?;
            let page = ListObjectsV2::parse_response(&String::from_utf8_lossy(
                &answer.unwrap_or_default(),
            ))
            .map_err(|error| outage(format!("its listing is malformed: {error}")))?;
            let keys = page.contents.iter();
            found
                .extend(keys.filter_map(|it| Some((it.key.strip_prefix(&start)?.into(), it.size))));
            let token = page.next_continuation_token.filter(|it| !it.is_empty());
            next = token.map(|token| {
                let mut action = action.clone();
                action.with_continuation_token(token);
                action
            });
        }
        Ok(found)
    }

    fn whole(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }
}

/// A failure that says nothing about what the bucket holds.
pub fn outage(cause: impl Into<String>) -> io::Error {
    io::Error::other(Error::Bucket(cause.into()))
}

pub fn is_outage(error: &io::Error) -> bool {
    let ours = error.get_ref().and_then(|inner| inner.downcast_ref());
    matches!(ours, Some(Error::Bucket(_)))
}

/// The body of a success, or nothing if the bytes that were asked for do not exist.
fn call(send: impl Fn() -> Result<Response<Body>, ureq::Error>) -> io::Result<Option<Vec<u8>>> {
    let mut pauses = PAUSES.into_iter();
    loop {
        let answer = send().and_then(|mut answer| {
            let body = answer.body_mut().with_config().limit(MAX_ANSWER_BYTES);
            let body = body.read_to_vec()?;
            Ok((answer.status().as_u16(), body))
        });
        let (cause, may_pass) = match answer {
            Ok((200..300, body)) => return Ok(Some(body)),
            Ok((status, body)) => match (status, code_in(&body)) {
                (404, "NoSuchKey") | (416, _) => return Ok(None),
                (_, code) => (
                    format!("it answered {status} {code}"),
                    matches!(status, 408 | 429 | 500..),
                ),
            },
            Err(error) => (error.to_string(), true),
        };
        match pauses.next().filter(|_| may_pass) {
            Some(pause) => thread::sleep(pause),
            None => return Err(outage(cause)),
        }
    }
}

/// S3's name for an error. The rest of its answer may quote the request, and is never shown.
fn code_in(body: &[u8]) -> &str {
    let text = str::from_utf8(body).unwrap_or_default();
    let code = (text.split_once("<Code>")).and_then(|(_, rest)| rest.split_once('<'));
    code.map_or("without a code", |(code, _)| code)
}

fn locate(url: &str, region: String) -> Option<(rusty_s3::Bucket, String)> {
    let url = Url::parse(url).ok().filter(|url| url.query().is_none())?;
    let mut names = url.path_segments()?.filter(|name| !name.is_empty());
    let name = names.next()?.to_owned();
    let bucket = rusty_s3::Bucket::new(url.join("/").ok()?, UrlStyle::Path, name, region);
    Some((bucket.ok()?, names.flat_map(|name| [name, "/"]).collect()))
}

fn authorities(file: &Path) -> io::Result<RootCerts> {
    let bad = |cause: String| io::Error::other(format!("FALSEWORK_STORE_S3_CA_FILE: {cause}"));
    let pem = fs::read(file).map_err(|error| bad(error.to_string()))?;
    let certificates = Vec::from_iter(parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    }));
    if certificates.is_empty() {
        return Err(bad("it holds no certificate in PEM".into()));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}
