//! Reads a request's JSON a field at a time, so that whatever is left over can be refused by name.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::StatusCode;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Server;
use super::failure::{Failure, Result};

/// The fields of an object that have not been taken yet. A null counts as absent.
pub struct Fields {
    /// What comes before a key, in the name of a field.
    prefix: String,
    left: Map<String, Value>,
}

impl Fields {
    /// The fields of the `value` at this `path` in the request.
    pub fn at(path: &str, value: Value) -> Result<Fields> {
        match value {
            Value::Object(left) => Ok(Fields { prefix: format!("{path}."), left }),
            _ => Err(Failure::in_field(path, "it must be an object")),
        }
    }

    pub fn optional<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>> {
        self.left.remove(key).map_or(Ok(None), serde_json::from_value).map_err(|cause| self.fault(key, cause))
    }

    pub fn required<T: DeserializeOwned>(&mut self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| self.fault(key, "it is required"))
    }

    pub fn flag(&mut self, key: &str) -> Result<bool> {
        self.optional(key).map(Option::unwrap_or_default)
    }

    pub fn within<T: DeserializeOwned + PartialOrd + Display>(
        &mut self,
        key: &str,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>> {
        match self.optional(key)? {
            Some(number) if !range.contains(&number) => {
                Err(self.fault(key, format_args!("it must be from {} to {}, not {number}", range.start(), range.end())))
            }
            number => Ok(number),
        }
    }

    /// Takes an option of which only these values are followed.
    pub fn only(&mut self, key: &str, followed: &[Value]) -> Result<()> {
        match self.optional::<Value>(key)? {
            Some(value) if !followed.contains(&value) => {
                let followed = Vec::from_iter(followed.iter().map(Value::to_string)).join(" or ");
                Err(self.fault(key, format_args!("only {followed} is supported, not {value}")))
            }
            _ => Ok(()),
        }
    }

    /// Takes fields that ask for nothing.
    pub fn pass_over(&mut self, keys: &[&str]) {
        self.left.retain(|key, _| !keys.contains(&key.as_str()));
    }

    /// What `read` makes of an object in this one. It must take all of its fields.
    pub fn object<T>(&mut self, key: &str, read: impl FnOnce(&mut Fields) -> Result<T>) -> Result<Option<T>> {
        self.optional(key)?.map(|value| Fields::at(&self.name(key), value)?.read(read)).transpose()
    }

    /// As [`object`](Self::object), for one that must be there.
    pub fn inner<T>(&mut self, key: &str, read: impl FnOnce(&mut Fields) -> Result<T>) -> Result<T> {
        self.object(key, read)?.ok_or_else(|| self.fault(key, "it is required"))
    }

    /// As [`object`](Self::object), for each of a list. An absent list is empty.
    pub fn list<T>(&mut self, key: &str, mut read: impl FnMut(&mut Fields) -> Result<T>) -> Result<Vec<T>> {
        let items = self.optional::<Vec<Value>>(key)?.into_iter().flatten().enumerate();
        items.map(|(index, item)| Fields::at(&format!("{}[{index}]", self.name(key)), item)?.read(&mut read)).collect()
    }

    /// What `read` makes of these fields, unless it leaves any.
    pub fn read<T>(mut self, read: impl FnOnce(&mut Fields) -> Result<T>) -> Result<T> {
        let found = read(&mut self)?;
        match self.left.iter().find(|(_, value)| !value.is_null()) {
            Some((key, _)) => Err(self.fault(key, "it is not supported").code("unsupported_parameter")),
            None => Ok(found),
        }
    }

    pub fn is_text(&self, key: &str) -> bool {
        self.left.get(key).is_some_and(Value::is_string)
    }

    pub fn fault(&self, key: &str, cause: impl Display) -> Failure {
        Failure::in_field(&self.name(key), cause)
    }

    fn name(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }
}

impl FromRequest<Arc<Server>> for Fields {
    type Rejection = Failure;

    async fn from_request(request: Request, server: &Arc<Server>) -> Result<Fields> {
        let late = |_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive");
        let bytes = tokio::time::timeout(server.patience, receive(request, server.max_body)).await.map_err(late)??;
        let malformed = |cause| Failure::bad(format_args!("the body is not a JSON object: {cause}"));
        Ok(Fields { prefix: String::new(), left: serde_json::from_slice(&bytes).map_err(malformed)? })
    }
}

/// A body that announces more than the `limit` is refused unread.
async fn receive(request: Request, limit: usize) -> Result<Vec<u8>> {
    let (announced, mut bytes) = (request.body().size_hint().lower(), Vec::new());
    let mut chunks = request.into_body().into_data_stream();
    while announced <= limit as u64 && bytes.len() <= limit {
        let Some(chunk) = chunks.next().await else { return Ok(bytes) };
        bytes.extend_from_slice(&chunk.map_err(|cause| Failure::bad(format_args!("the body broke off: {cause}")))?);
    }
    Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, format_args!("the body is larger than {limit} bytes")))
}
