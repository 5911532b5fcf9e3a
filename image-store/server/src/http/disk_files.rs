//! The files inside a disk.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use falsework_disk_tree::Hash;
use falsework_log::warning;
use futures_util::{TryStreamExt, stream};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Owner, Store, blocking};
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::inspect::{self, Changes, Listing, Matches, Position};
use crate::query::Query;

const MAX_LIMIT: usize = 1000;
const PATIENCE: Duration = Duration::from_secs(20);

/// Each reader may take a core and 256 MiB.
static TURNS: Semaphore = Semaphore::const_new(4);
/// A reader that waits for its client keeps its memory, so those are counted too.
static DOWNLOADS: Semaphore = Semaphore::const_new(16);

#[derive(Deserialize)]
pub struct Named {
    #[serde(with = "hex")]
    root: Hash,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    partition: Option<u32>,
    path: String,
    after: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    partition: Option<u32>,
    path: String,
    offset: Option<u64>,
    length: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    #[serde(with = "hex")]
    from: Hash,
    path: Option<String>,
    after: Option<Position>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Search {
    query: Value,
    limit: Option<usize>,
}

pub async fn list(
    _: Owner,
    State(store): State<Arc<Store>>,
    Path(Named { root }): Path<Named>,
    Json(body): Json<List>,
) -> Result<Json<Listing>> {
    let limit = checked(body.limit)?;
    in_turn(store, root, move |disk, time| {
        inspect::list(disk, body.partition, &body.path, body.after, limit, time).map(Json)
    })
    .await
}

pub async fn read(
    _: Owner,
    State(store): State<Arc<Store>>,
    Path(Named { root }): Path<Named>,
    Json(body): Json<Read>,
) -> Result<Response> {
    let place = wait_for(&DOWNLOADS).await?;
    let (offset, length) = (body.offset.unwrap_or(0), body.length.unwrap_or(u64::MAX));
    let content = in_turn(store, root, move |disk, time| {
        inspect::read(disk, body.partition, &body.path, offset, length, time)
    })
    .await?;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".into()),
        (header::CONTENT_LENGTH, content.length.to_string()),
    ];
    let pieces = stream::try_unfold((content, place), |(mut content, place)| {
        blocking(move || Ok(content.next_piece()?.map(|piece| (piece, (content, place)))))
    });
    let pieces = pieces.inspect_err(|error| warning!("a file was cut short: {error}"));
    Ok((headers, Body::from_stream(pieces)).into_response())
}

pub async fn diff(
    _: Owner,
    State(store): State<Arc<Store>>,
    Path(Named { root }): Path<Named>,
    Json(body): Json<Diff>,
) -> Result<Json<Changes>> {
    let (limit, objects) = (checked(body.limit)?, store.objects.clone());
    in_turn(store, root, move |disk, time| {
        let disks = [Disk::open(objects, body.from)?, disk];
        let path = body.path.as_deref().unwrap_or("/");
        inspect::diff(disks, path, body.after, limit, time).map(Json)
    })
    .await
}

pub async fn search(
    _: Owner,
    State(store): State<Arc<Store>>,
    Path(Named { root }): Path<Named>,
    Json(body): Json<Search>,
) -> Result<Json<Matches>> {
    let limit = checked(body.limit)?;
    in_turn(store, root, move |disk, time| {
        Query::deserialize(&body.query).map_err(|error| Error::BadRequest(error.to_string()))?;
        inspect::search(disk, &body.query, limit, time).map(Json)
    })
    .await
}

async fn in_turn<T: Send + 'static>(
    store: Arc<Store>,
    root: Hash,
    work: impl FnOnce(Disk, Duration) -> Result<T> + Send + 'static,
) -> Result<T> {
    let turn = wait_for(&TURNS).await?;
    blocking(move || {
        let _until_the_work_ends = turn;
        work(Disk::open(store.objects.clone(), root)?, store.inspect_time)
    })
    .await
}

async fn wait_for(places: &'static Semaphore) -> Result<SemaphorePermit<'static>> {
    let place = tokio::time::timeout(PATIENCE, places.acquire()).await;
    place.ok().and_then(Result::ok).ok_or(Error::Busy)
}

fn checked(limit: Option<usize>) -> Result<usize> {
    Some(limit.unwrap_or(MAX_LIMIT))
        .filter(|limit| (1..=MAX_LIMIT).contains(limit))
        .ok_or_else(|| Error::BadRequest(format!("a limit is between 1 and {MAX_LIMIT}")))
}
