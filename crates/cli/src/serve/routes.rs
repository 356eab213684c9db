//! Which handler answers each path, and what every request passes through on its way there.

use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use serde_json::json;

use super::failure::{Failure, Result};
use super::openai::{chat, completions, embeddings, models};
use super::{Server, metrics, rerank};

/// The page runs its own script alone, talks to this server alone, and cannot be framed.
const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
                           base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn router(server: &Arc<Server>) -> Router {
    Router::new()
        .route("/v1/chat/completions", post(chat::answer))
        .route("/v1/completions", post(completions::answer))
        .route("/v1/embeddings", post(embeddings::answer))
        .route("/v1/rerank", post(rerank::answer))
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*name}", get(models::describe))
        .route("/metrics", get(report))
        .route_layer(from_fn_with_state(server.clone(), require_key))
        .route("/health", get(Json(json!({ "status": "ok" }))))
        .route("/", file("text/html; charset=utf-8", include_str!("page/index.html")))
        .route("/chat.css", file("text/css; charset=utf-8", include_str!("page/chat.css")))
        .route("/chat.js", file("text/javascript; charset=utf-8", include_str!("page/chat.js")))
        .fallback(async |uri: Uri| {
            Failure::new(StatusCode::NOT_FOUND, format_args!("there is nothing at {}", uri.path()))
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Failure::new(StatusCode::METHOD_NOT_ALLOWED, format_args!("{} does not take {method}", uri.path()))
        })
        .layer(from_fn_with_state(server.clone(), guard_and_count))
        .with_state(server.clone())
}

fn file(kind: &'static str, text: &'static str) -> MethodRouter<Arc<Server>> {
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, PAGE_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    get((headers, text))
}

async fn report(State(server): State<Arc<Server>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], server.metrics.report())
}

async fn require_key(State(server): State<Arc<Server>>, request: Request, next: Next) -> Result<Response> {
    server.guard.check_key(request.headers())?;
    Ok(next.run(request).await)
}

async fn guard_and_count(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    // Were the path itself the label, clients could make the metrics grow without end.
    let route = request.extensions().get().map_or("other", MatchedPath::as_str).to_owned();
    let response = match server.guard.check_site(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    server.metrics.responses.get_or_create(&[("route", route), ("status", response.status().as_str().into())]).inc();
    response
}
