//! The turns of a conversation, and their form in a template.

use minijinja::Value;
use serde_json::Value as Json;

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// In the order in which they were set, which a template may show.
    fields: Vec<(String, Json)>,
}

impl Message {
    /// A message in a role that the model knows: most know `system`, `user` and `assistant`, and some `tool`.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Message {
        Message { fields: Vec::new() }.with("role", role.into().into()).with("content", content.into().into())
    }

    /// Sets another field that the template reads, such as `tool_calls`.
    pub fn with(mut self, field: &str, value: Json) -> Message {
        self.fields.retain(|(name, _)| name != field);
        self.fields.push((field.to_owned(), value));
        self
    }

    pub(super) fn to_template(&self, quote: &dyn Fn(&str) -> String) -> Value {
        Value::from_pairs(self.fields.iter().map(|(name, value)| (name, to_template(value, quote))))
    }
}

/// JSON as a template sees it, with each text and key changed by `quote`.
pub fn to_template(json: &Json, quote: &dyn Fn(&str) -> String) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(flag) => Value::from(*flag),
        Json::Number(number) => number.as_i128().map_or_else(|| Value::from(number.as_f64()), Value::from),
        Json::String(text) => Value::from(quote(text)),
        Json::Array(items) => items.iter().map(|item| to_template(item, quote)).collect(),
        Json::Object(fields) => Value::from_pairs(fields.iter().map(|(key, it)| (quote(key), to_template(it, quote)))),
    }
}
