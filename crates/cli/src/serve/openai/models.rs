//! `/v1/models`: the names that requests may give.

use std::sync::{Arc, LazyLock};

use axum::Json;
use axum::extract::{Path, State};
use serde_json::{Value, json};

use crate::serve::Server;
use crate::serve::failure::Result;

pub async fn list(State(server): State<Arc<Server>>) -> Json<Value> {
    Json(json!({ "object": "list", "data": Value::from_iter(server.catalogue.names().map(entry)) }))
}

pub async fn describe(State(server): State<Arc<Server>>, Path(name): Path<String>) -> Result<Json<Value>> {
    server.catalogue.check(&name).map(|()| Json(entry(&name)))
}

fn entry(name: &str) -> Value {
    // A model's files do not say when it was made, but clients need a time that stays the same.
    static CREATED: LazyLock<u64> = LazyLock::new(super::now);
    json!({ "id": name, "object": "model", "created": *CREATED, "owned_by": "einloom" })
}
