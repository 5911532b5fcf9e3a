//! Whole packs, for a backup and its restore.

use std::io::Write;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use uuid::Uuid;

use super::uploads::{PIECE_BYTES, next_piece};
use super::{Owner, Store, blocking, pipe};
use crate::error::{Error, Result};

/// A pack is closed at 256 MiB, after an object of at most 16.
const MAX_PACK_BYTES: usize = 512 << 20;

pub fn routes() -> Router<Arc<Store>> {
    Router::new()
        .route("/v1/packs", get(list).post(absorb))
        .route("/v1/packs/{id}", get(read))
}

/// Waits for a collection that runs, whose caller may have died and let its lock go.
async fn list(_: Owner, State(store): State<Arc<Store>>) -> Result<Json<Value>> {
    let packs = blocking(move || Ok(store.collector.hold_off(|| store.objects.packs())?)).await?;
    let packs = (packs.iter()).map(|(id, bytes)| json!({"id": id, "bytes": bytes}));
    Ok(Json(json!({"packs": Vec::from_iter(packs)})))
}

async fn read(_: Owner, State(store): State<Arc<Store>>, Path(id): Path<Uuid>) -> Result<Response> {
    let (bytes, body) = pipe::answer(move |start| {
        let bytes = store.objects.pack_length(id)?;
        store.objects.copy_pack((id, bytes), start.with(bytes))
    })
    .await?;
    Ok(([(header::CONTENT_LENGTH, bytes)], body).into_response())
}

async fn absorb(_: Owner, State(store): State<Arc<Store>>, body: Body) -> Result<StatusCode> {
    let (mut body, mut received) = (body.into_data_stream(), 0);
    let mut arrival = store.objects.await_pack()?;
    loop {
        let piece = next_piece(&mut body).await?;
        let (length, store) = (piece.len(), store.clone());
        received += length;
        if received > MAX_PACK_BYTES {
            return Err(Error::BadRequest("no pack is that large".into()));
        }
        arrival = blocking(move || {
            store.folder.require_space()?;
            arrival.file.write_all(&piece)?;
            Ok(arrival)
        })
        .await?;
        if length < PIECE_BYTES {
            break;
        }
    }
    blocking(move || store.objects.absorb(arrival)).await?;
    Ok(StatusCode::NO_CONTENT)
}
