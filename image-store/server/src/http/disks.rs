//! Reading a disk: whole, by extent, or by object.

use std::ops::Range;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::{HeaderMap, StatusCode, header, request::Parts};
use axum::response::{IntoResponse, Response};
use falsework_disk_tree::Hash;
use falsework_log::warning;
use falsework_store_client::batch;
use futures_util::{TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Owner, Store, bearer, blocking, range};
use crate::disk::Disk;
use crate::error::{Error, Result};

const EXPORT_PIECE_BYTES: u64 = 1 << 20;
const EXTENTS_PER_PAGE: usize = 10_000;
const MAX_COMPARED_CHUNKS: usize = 1 << 16;

/// The disk that the path names, once the caller has shown the right to read it.
pub struct Granted {
    store: Arc<Store>,
    root: Hash,
}

impl FromRequestParts<Arc<Store>> for Granted {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, store: &Arc<Store>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Named {
            #[serde(with = "hex")]
            root: Hash,
        }
        #[derive(Deserialize)]
        struct Signed {
            grant: String,
        }

        let path = Path::from_request_parts(parts, store).await;
        let Path(Named { root }) =
            path.map_err(|_| Error::BadRequest("a root is 64 hexadecimal digits".into()))?;
        let query = Query::<Signed>::try_from_uri(&parts.uri).ok();
        let credential =
            bearer(&parts.headers).or(query.as_ref().map(|query| query.grant.as_str()));
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        store
            .secret
            .admit_reader(credential.ok_or(Error::Unauthorized)?, &root, now)?;
        Ok(Self {
            store: store.clone(),
            root,
        })
    }
}

impl Granted {
    async fn with<T: Send + 'static>(
        self,
        work: impl FnOnce(Disk) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        blocking(move || work(Disk::open(self.store.objects.clone(), self.root)?)).await
    }
}

pub async fn export(granted: Granted, request: HeaderMap) -> Result<Response> {
    let etag = format!("\"{}\"", hex::encode(granted.root));
    let disk = granted.with(Ok).await?;
    let size = disk.root.unpadded_bytes();
    let asked = request
        .get(header::RANGE)
        .and_then(|value| value.to_str().ok());
    let is_same_disk = request
        .get(header::IF_RANGE)
        .is_none_or(|value| *value == etag);
    let part = range::parse(asked.filter(|_| is_same_disk).unwrap_or_default(), size)?;

    let status = if part.is_some() {
        StatusCode::PARTIAL_CONTENT
    } else {
        StatusCode::OK
    };
    let content_range = part.as_ref().map(|part| {
        [(
            header::CONTENT_RANGE,
            format!("bytes {}-{}/{size}", part.start, part.end - 1),
        )]
    });
    let range = part.unwrap_or(0..size);
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (
            header::CONTENT_LENGTH,
            (range.end - range.start).to_string(),
        ),
        (header::ACCEPT_RANGES, "bytes".into()),
        (header::ETAG, etag),
    ];
    Ok((status, headers, content_range, body(disk, range)).into_response())
}

/// Reads a piece whenever the client has room for one. A damaged object breaks the connection.
fn body(disk: Disk, range: Range<u64>) -> Body {
    let pieces = stream::try_unfold((disk, range), |(mut disk, rest)| {
        blocking(move || {
            if rest.is_empty() {
                return Ok(None);
            }
            let end = rest.end.min(rest.start + EXPORT_PIECE_BYTES);
            Ok(Some((disk.read(rest.start..end)?, (disk, end..rest.end))))
        })
    });
    Body::from_stream(pieces.inspect_err(|error| warning!("an export was cut short: {error}")))
}

#[derive(Deserialize)]
pub struct Page {
    #[serde(default)]
    offset: u64,
}

pub async fn extents(
    granted: Granted,
    Query(Page { mut offset }): Query<Page>,
) -> Result<Json<Value>> {
    granted
        .with(move |mut disk| {
            let size_bytes = disk.root.unpadded_bytes();
            let mut extents = Vec::new();
            while extents.len() < EXTENTS_PER_PAGE
                && let Some(extent) = disk.next_extent(offset.min(size_bytes))?
            {
                offset = extent.end();
                extents.push(extent);
            }
            let next = (extents.len() == EXTENTS_PER_PAGE).then_some(offset);
            Ok(Json(
                json!({"size_bytes": size_bytes, "extents": extents, "next": next}),
            ))
        })
        .await
}

#[derive(Deserialize)]
pub struct Address {
    level: u8,
    index: u64,
}

#[derive(Deserialize)]
pub struct Run {
    count: Option<std::num::NonZeroUsize>,
}

pub async fn objects(
    granted: Granted,
    Path(Address { level, index }): Path<Address>,
    Query(run): Query<Run>,
) -> Result<Vec<u8>> {
    granted
        .with(move |mut disk| {
            let length = disk
                .root
                .object_len(level, index)
                .ok_or(Error::NotFound("object"))?;
            let count = run
                .count
                .map_or(1, usize::from)
                .min(batch::MAX_OBJECTS)
                .min(batch::MAX_BYTES / length);
            let mut body = Vec::with_capacity(count * length);
            for index in (index..disk.root.object_count(level)).take(count) {
                match disk.object(level, index) {
                    Ok(stored) => batch::append(&mut body, stored.codec, &stored.body),
                    Err(error) if body.is_empty() => return Err(error),
                    // A damaged object must not withhold the sound ones before it.
                    Err(_) => break,
                }
            }
            Ok(body)
        })
        .await
}

#[derive(Deserialize)]
pub struct Adoption {
    #[serde(with = "hex")]
    base: Hash,
}

pub async fn adopt(
    _: Owner,
    disk: Granted,
    Json(Adoption { base }): Json<Adoption>,
) -> Result<StatusCode> {
    blocking(move || {
        let objects = &disk.store.objects;
        disk.store.folder.require_space()?;
        let mut base = Disk::open(objects.clone(), base)?;
        match Disk::open(objects.clone(), disk.root).and_then(|mut it| it.adopt(&mut base)) {
            Err(Error::NotFound(_) | Error::DamagedObject(_)) => Err(Error::IncompleteTree),
            outcome => outcome.map(|()| StatusCode::NO_CONTENT),
        }
    })
    .await
}

#[derive(Deserialize)]
pub struct Comparison {
    #[serde(with = "hex")]
    base: Hash,
    /// Each is a first chunk and a number of chunks.
    runs: Vec<(u64, u64)>,
}

pub async fn unchanged(
    _: Owner,
    disk: Granted,
    Json(Comparison { base, runs }): Json<Comparison>,
) -> Result<Json<Value>> {
    let chunks = (runs.into_iter()).flat_map(|(first, count)| first..first.saturating_add(count));
    let chunks = Vec::from_iter(chunks.take(MAX_COMPARED_CHUNKS + 1));
    if chunks.len() > MAX_COMPARED_CHUNKS {
        let limit = format!("at most {MAX_COMPARED_CHUNKS} chunks can be compared at once");
        return Err(Error::BadRequest(limit));
    }
    let objects = disk.store.objects.clone();
    disk.with(move |mut disk| {
        let same = disk.shared_chunks(&mut Disk::open(objects, base)?, chunks)?;
        let runs = same.chunk_by(|chunk, next| chunk + 1 == *next);
        let runs = Vec::from_iter(runs.map(|run| (run[0], run.len())));
        Ok(Json(json!({"runs": runs})))
    })
    .await
}
