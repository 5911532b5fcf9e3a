//! The HTTP API. Handlers only translate: all work on files is done on blocking threads.

mod collections;
mod disk_files;
mod disks;
mod log;
mod objects;
mod packs;
mod pipe;
mod problem;
mod range;
mod scrub;
mod trees;
mod uploads;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{DefaultBodyLimit, FromRequestParts, State};
use axum::http::{HeaderMap, header, request::Parts};
use axum::routing::{get, post, put};
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::access::Secret;
use crate::collection::Collector;
use crate::error::{Error, Result};
use crate::folder::{Folder, allocated_bytes};
use crate::import::{Importer, Limits};
use crate::objects::Objects;
use crate::scrub::Scrubber;
use crate::uploads::Uploads;

/// What the handlers share.
pub struct Store {
    pub secret: Secret,
    pub inspect_time: Duration,
    pub folder: Arc<Folder>,
    pub objects: Arc<Objects>,
    pub uploads: Arc<Uploads>,
    pub importer: Importer,
    pub limits: Limits,
    pub collector: Arc<Collector>,
    pub scrubber: Scrubber,
}

pub fn routes(store: Store) -> Router {
    let many_roots = DefaultBodyLimit::max(collections::MAX_BODY_BYTES);
    Router::new()
        .route("/v1/health", get(async || Json(json!({"status": "ok"}))))
        .route("/v1/usage", get(usage))
        .route(
            "/v1/uploads/{id}",
            get(uploads::show)
                .put(uploads::append)
                .delete(uploads::remove),
        )
        .route("/v1/uploads/{id}/import", post(uploads::import))
        .route("/v1/disks/{root}", get(disks::export))
        .route("/v1/disks/{root}/files/list", post(disk_files::list))
        .route("/v1/disks/{root}/files/read", post(disk_files::read))
        .route("/v1/disks/{root}/files/diff", post(disk_files::diff))
        .route("/v1/disks/{root}/files/search", post(disk_files::search))
        .route("/v1/disks/{root}/adopt", post(disks::adopt))
        .route("/v1/disks/{root}/unchanged", post(disks::unchanged))
        .route("/v1/disks/{root}/extents", get(disks::extents))
        .route(
            "/v1/disks/{root}/objects/{level}/{index}",
            get(disks::objects),
        )
        .route("/v1/collections", post(collections::begin))
        .route(
            "/v1/collections/{id}",
            put(collections::run).layer(many_roots),
        )
        .route("/v1/packs/combine", post(collections::combine))
        .route(
            "/v1/scrub",
            get(scrub::show).post(scrub::start).layer(many_roots),
        )
        .merge(trees::routes())
        .merge(objects::routes())
        .merge(packs::routes())
        .fallback(async || Error::NotFound("address"))
        .method_not_allowed_fallback(async || Error::MethodNotAllowed)
        .layer(middleware::map_response(problem::from_rejection))
        .layer(middleware::from_fn(log::request))
        .with_state(Arc::new(store))
}

pub async fn serve(listener: TcpListener, routes: Router) -> std::io::Result<()> {
    // A guest is waiting behind each read, so none may wait for Nagle's algorithm.
    axum::serve(
        listener.tap_io(|stream| drop(stream.set_nodelay(true))),
        routes,
    )
    .await
}

async fn usage(_: Owner, State(store): State<Arc<Store>>) -> Result<Json<Value>> {
    blocking(move || {
        let folder = &store.folder;
        Ok(Json(json!({
            "objects": store.objects.count(),
            "stored_bytes": store.objects.pack_bytes()? + allocated_bytes(&folder.indexes),
            "staged_bytes": allocated_bytes(&folder.uploads) + allocated_bytes(&folder.scratch),
            "free_bytes": folder.free_bytes()?,
        })))
    })
    .await
}

/// Proof that the caller has the store's secret.
struct Owner;

impl FromRequestParts<Arc<Store>> for Owner {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, store: &Arc<Store>) -> Result<Self> {
        store
            .secret
            .admit_owner(bearer(&parts.headers).ok_or(Error::Unauthorized)?)?;
        Ok(Self)
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let value = str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?;
    let (scheme, credential) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(credential)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.map_err(|panic| Error::Internal(panic.to_string()))?
}
