//! Errors as RFC 9457 problems.

use axum::Extension;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::log::Cause;
use crate::error::Error;

const PROBLEM: &str = "application/problem+json";

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, code) = self.kind();
        let status = StatusCode::from_u16(status).expect("each error has a valid status");
        let cause = (status.is_server_error()).then(|| Extension(Cause(self.to_string())));
        let body = json!({
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "code": code,
            "detail": self.to_string(),
        });
        let extra = match self {
            Self::Unauthorized | Self::GrantExpired => {
                Some([(header::WWW_AUTHENTICATE, "Bearer".into())])
            }
            Self::BadRange(size) => Some([(header::CONTENT_RANGE, format!("bytes */{size}"))]),
            _ => None,
        };
        (
            status,
            [(header::CONTENT_TYPE, PROBLEM)],
            extra,
            cause,
            body.to_string(),
        )
            .into_response()
    }
}

/// Axum rejects a malformed path, query or body in plain text. This rewrites that as a problem.
pub async fn from_rejection(response: Response) -> Response {
    let is_problem =
        response.headers().get(header::CONTENT_TYPE) == Some(&HeaderValue::from_static(PROBLEM));
    if is_problem || !response.status().is_client_error() {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), 4096)
        .await
        .unwrap_or_default();
    Error::BadRequest(String::from_utf8_lossy(&text).into()).into_response()
}
