//! Beginning and running a collection, and combining small packs.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use falsework_disk_tree::Hash;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Owner, Store, blocking};
use crate::error::Result;
use crate::objects::Swept;

/// About half a million roots.
pub const MAX_BODY_BYTES: usize = 32 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Roots {
    roots: Vec<Root>,
}

#[derive(Deserialize)]
struct Root(#[serde(with = "hex")] Hash);

impl Roots {
    pub fn collect(self) -> BTreeSet<Hash> {
        self.roots.into_iter().map(|Root(root)| root).collect()
    }
}

pub async fn begin(_: Owner, State(store): State<Arc<Store>>) -> Result<(StatusCode, Json<Value>)> {
    let id = blocking(move || store.collector.begin(&store.objects, &store.uploads)).await?;
    Ok((StatusCode::CREATED, Json(json!({"id": id}))))
}

pub async fn run(
    _: Owner,
    State(store): State<Arc<Store>>,
    Path(id): Path<Uuid>,
    Json(roots): Json<Roots>,
) -> Result<Json<Swept>> {
    let roots = roots.collect();
    blocking(move || store.collector.run(&store.objects, id, roots).map(Json)).await
}

pub async fn combine(_: Owner, State(store): State<Arc<Store>>) -> Result<Json<Swept>> {
    blocking(move || store.collector.combine(&store.objects).map(Json)).await
}
