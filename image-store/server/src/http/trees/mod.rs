//! File trees, for an actor whom the control plane vouches for.

mod change;
mod read;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Request};
use axum::routing::post;
use axum::{Json, Router};
use falsework_files::{Actor, Hash, Visit};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Owner, Store};
use crate::error::{Error, Result};
use crate::trees::Reading;

const MAX_BODY_BYTES: usize = 16 << 20;

pub fn routes() -> Router<Arc<Store>> {
    Router::new()
        .route("/v1/trees", post(change::create))
        .route("/v1/trees/history", post(read::history))
        .route("/v1/trees/{root}/stat", post(read::stat))
        .route("/v1/trees/{root}/list", post(read::list))
        .route("/v1/trees/{root}/read", post(read::read))
        .route("/v1/trees/{root}/export", post(read::export))
        .route("/v1/trees/{root}/diff", post(read::diff))
        .route("/v1/trees/{root}/search", post(read::search))
        .route("/v1/trees/{root}/edit", post(change::edit))
        .route("/v1/trees/{root}/merge", post(change::merge))
        .route("/v1/trees/{root}/restore", post(change::restore))
        .route("/v1/trees/{root}/adopt", post(change::adopt))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

#[derive(Clone, Copy, Deserialize)]
pub struct Root(#[serde(with = "hex")] Hash);

/// The store, and who is asking it.
pub struct Asking {
    store: Arc<Store>,
    actor: Actor,
}

impl Asking {
    fn visit(&self, root: Root) -> Result<Visit<'_>> {
        Reading(&self.store.objects).visit(&root.0, &self.actor)
    }
}

/// A request's body, once the caller has shown the secret.
pub struct Asked<T>(Asking, T);

impl<T: DeserializeOwned> FromRequest<Arc<Store>> for Asked<T> {
    type Rejection = Error;

    async fn from_request(request: Request, store: &Arc<Store>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Body<T> {
            actor: Actor,
            #[serde(flatten)]
            rest: T,
        }

        let (mut parts, body) = request.into_parts();
        Owner::from_request_parts(&mut parts, store).await?;
        let body = Json::<Body<T>>::from_request(Request::from_parts(parts, body), store).await;
        let Json(Body { actor, rest }) = body.map_err(|it| Error::BadRequest(it.body_text()))?;
        let store = store.clone();
        Ok(Self(Asking { store, actor }, rest))
    }
}

fn at_most(count: usize, limit: usize, what: &str) -> Result<()> {
    if count > limit {
        return Err(Error::BadRequest(format!(
            "a request may have {limit} {what}"
        )));
    }
    Ok(())
}
