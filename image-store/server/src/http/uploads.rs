//! Receiving a file, and starting and watching its import.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, BodyDataStream, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use futures_util::StreamExt;
use serde::Deserialize;
use uuid::Uuid;

use super::{Owner, Store, blocking};
use crate::error::{Error, Result};
use crate::import::Checksum;
use crate::uploads::{Status, Upload};

pub const PIECE_BYTES: usize = 1 << 20;
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long the rest of a refused body is read, for senders that listen only once they have sent it.
const LINGER: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct Placement {
    offset: u64,
    total: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ImportRequest {
    checksum: Option<Checksum>,
}

pub async fn show(
    _: Owner,
    State(store): State<Arc<Store>>,
    Path(id): Path<Uuid>,
) -> Result<Json<Status>> {
    blocking(move || Ok(Json(store.uploads.get(id)?.status()))).await
}

pub async fn remove(
    _: Owner,
    State(store): State<Arc<Store>>,
    Path(id): Path<Uuid>,
) -> Result<StatusCode> {
    blocking(move || Ok(store.uploads.remove(id)?)).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn import(
    _: Owner,
    State(store): State<Arc<Store>>,
    Path(id): Path<Uuid>,
    body: Bytes,
) -> Result<Json<Status>> {
    let request: ImportRequest =
        serde_json::from_slice(&body).map_err(|error| Error::BadRequest(error.to_string()))?;
    blocking(move || {
        let upload = store.uploads.get(id)?;
        upload.import(&store.importer, request.checksum)?;
        Ok(Json(upload.status()))
    })
    .await
}

pub async fn append(
    _: Owner,
    State(store): State<Arc<Store>>,
    Path(id): Path<Uuid>,
    Query(placement): Query<Placement>,
    body: Body,
) -> Result<Json<Status>> {
    let mut body = body.into_data_stream();
    let outcome = receive(store, id, placement, &mut body).await;
    if outcome.is_err() {
        let drain = async { while let Some(Ok(_)) = body.next().await {} };
        let _ = tokio::time::timeout(LINGER, drain).await;
    }
    outcome.map(Json)
}

async fn receive(
    store: Arc<Store>,
    id: Uuid,
    Placement { offset, total }: Placement,
    body: &mut BodyDataStream,
) -> Result<Status> {
    let upload = blocking(move || {
        let upload = store.uploads.get_or_create(id)?;
        total.map_or(Ok(()), |bytes| upload.declare(bytes))?;
        Ok(upload)
    })
    .await?;
    let copied = copy(body, &upload, offset).await;
    // What came before a failure is kept, so that the sender can go on from there.
    blocking(move || copied.and(upload.flush()).map(|()| upload.status())).await
}

async fn copy(body: &mut BodyDataStream, upload: &Arc<Upload>, mut offset: u64) -> Result<()> {
    loop {
        let piece = next_piece(body).await?;
        let (upload, length) = (upload.clone(), piece.len());
        blocking(move || upload.write(offset, &piece)).await?;
        if length < PIECE_BYTES {
            return Ok(());
        }
        offset += length as u64;
    }
}

/// At least `PIECE_BYTES`, unless the body ends.
pub async fn next_piece(body: &mut BodyDataStream) -> Result<Vec<u8>> {
    let mut piece = Vec::with_capacity(2 * PIECE_BYTES);
    while piece.len() < PIECE_BYTES {
        match tokio::time::timeout(IDLE_TIMEOUT, body.next()).await {
            Ok(None) => break,
            Ok(Some(Ok(bytes))) => piece.extend_from_slice(&bytes),
            Ok(Some(Err(_))) | Err(_) => {
                return Err(Error::BadRequest("its body stopped short".into()));
            }
        }
    }
    Ok(piece)
}
