//! Starting a scrub, and reading its report.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;

use super::collections::Roots;
use super::{Owner, Store};
use crate::error::Result;
use crate::scrub::Report;

pub async fn start(
    _: Owner,
    State(store): State<Arc<Store>>,
    Json(roots): Json<Roots>,
) -> Result<Json<Report>> {
    let (objects, collector) = (store.objects.clone(), store.collector.clone());
    let started = store.scrubber.start(objects, collector, roots.collect());
    started.map(Json)
}

pub async fn show(_: Owner, State(store): State<Arc<Store>>) -> Json<Report> {
    Json(store.scrubber.report())
}
