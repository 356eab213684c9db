//! Refusals and faults, in the form that OpenAI's clients read.

use std::fmt::Display;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use einloom_models::ErrorKind;
use serde_json::{Value, json};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    message: String,
    /// The field of the request that is at fault.
    param: Option<String>,
    code: Option<&'static str>,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Failure {
        Failure { status, message: message.to_string(), param: None, code: None }
    }

    pub fn bad(message: impl Display) -> Failure {
        Failure::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn in_field(field: &str, cause: impl Display) -> Failure {
        Failure { param: Some(field.to_owned()), ..Failure::bad(format_args!("`{field}`: {cause}")) }
    }

    pub fn busy() -> Failure {
        Failure::new(StatusCode::TOO_MANY_REQUESTS, "the queue is full: try again soon").code("rate_limit_exceeded")
    }

    pub fn internal(message: impl Display) -> Failure {
        Failure::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn code(self, code: &'static str) -> Failure {
        Failure { code: Some(code), ..self }
    }

    pub fn body(&self) -> Value {
        let kind = match self.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        json!({ "error": { "message": self.message, "type": kind, "param": self.param, "code": self.code } })
    }
}

impl From<einloom_models::Error> for Failure {
    fn from(error: einloom_models::Error) -> Failure {
        if error.kind() == ErrorKind::Input { Failure::bad(error) } else { Failure::internal(error) }
    }
}

impl From<tokio::task::JoinError> for Failure {
    fn from(error: tokio::task::JoinError) -> Failure {
        Failure::internal(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let advice = match self.status {
            StatusCode::TOO_MANY_REQUESTS => Some([(header::RETRY_AFTER, HeaderValue::from(1))]),
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))]),
            _ => None,
        };
        (self.status, advice, Json(self.body())).into_response()
    }
}
