//! Objects by name, for host managers alone.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::http::{StatusCode, request::Parts};
use axum::routing::post;
use falsework_disk_tree as tree;
use falsework_store_client::{batch, loose};

use super::{Store, bearer, blocking};
use crate::error::{Error, Result};
use crate::objects::Transaction;

pub fn routes() -> Router<Arc<Store>> {
    Router::new()
        .route("/v1/objects", post(add))
        .route("/v1/objects/fetch", post(fetch))
        .layer(DefaultBodyLimit::max(8 * batch::MAX_BYTES))
}

/// The store, once the caller has shown a host manager's grant.
struct Manager(Arc<Store>);

impl FromRequestParts<Arc<Store>> for Manager {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, store: &Arc<Store>) -> Result<Self> {
        let credential = bearer(&parts.headers).ok_or(Error::Unauthorized)?;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        store.secret.admit(credential, "objects", now)?;
        Ok(Self(store.clone()))
    }
}

async fn fetch(Manager(store): Manager, names: Bytes) -> Result<Vec<u8>> {
    blocking(move || {
        let (names @ [_, ..], []) = names.as_chunks() else {
            return Err(Error::BadRequest(
                "the body must be names of 32 bytes".into(),
            ));
        };
        let mut answer = Vec::new();
        for name in names.iter().take(batch::MAX_OBJECTS) {
            let stored = store.objects.get(name)?.ok_or(Error::NotFound("object"))?;
            loose::append(&mut answer, &stored.bytes);
            if answer.len() >= batch::MAX_BYTES {
                break;
            }
        }
        Ok(answer)
    })
    .await
}

async fn add(Manager(store): Manager, body: Bytes) -> Result<StatusCode> {
    blocking(move || {
        let objects =
            loose::parse(&body).ok_or(Error::BadRequest("the batch is malformed".into()))?;
        store.folder.require_space()?;
        let writer = store.objects.writer();
        let mut transaction = Transaction::begin(&store.objects, &writer)?;
        for object in objects {
            transaction.put(&tree::hash(&object), &object)?;
        }
        transaction.commit()?;
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
