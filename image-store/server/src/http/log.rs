//! Logs the requests that fail here, and those that may change something for an API request.

use axum::extract::Request;
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use falsework_log::{info, warning};

const MAX_ID_BYTES: usize = 64;

/// Why a response is a server error.
#[derive(Clone)]
pub struct Cause(pub String);

pub async fn request(request: Request, next: Next) -> Response {
    let id = (request.headers().get("X-Request-Id"))
        .and_then(|id| id.to_str().ok())
        .filter(|id| id.len() <= MAX_ID_BYTES)
        .unwrap_or_default()
        .to_owned();
    // Never the query, which may hold a grant.
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let response = next.run(request).await;
    let status = response.status().as_u16();
    if let Some(Cause(cause)) = response.extensions().get() {
        warning!(for &id, "{method} {path}: {status}, {cause}");
    } else if !id.is_empty() && method != Method::GET && status != 401 {
        info!(for &id, "{method} {path}: {status}");
    }
    response
}
