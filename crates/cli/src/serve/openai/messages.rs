//! Turns OpenAI's messages into those that chat templates read.

use einloom_models::{ChatTemplate, Message};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::serve::failure::{Failure, Result};
use crate::serve::fields::Fields;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

/// A message, and apart from it the calls of tools that it made.
pub struct Turn {
    message: Message,
    calls: Vec<Value>,
}

impl Turn {
    pub fn read(fields: &mut Fields) -> Result<Turn> {
        let (role, calls) = match fields.required("role")? {
            Role::System | Role::Developer => ("system", Vec::new()),
            Role::User => ("user", Vec::new()),
            Role::Tool => ("tool", Vec::new()),
            Role::Assistant => {
                // Clients send back what they were given, with what they have worked out from it.
                fields.pass_over(&["annotations", "parsed"]);
                ("assistant", fields.list("tool_calls", call)?)
            }
        };
        let content =
            if fields.is_text("content") { vec![fields.required("content")?] } else { fields.list("content", part)? };
        if content.is_empty() && role != "assistant" {
            return Err(fields.fault("content", "it is required"));
        }
        let mut message = Message::new(role, content.join("\n"));
        for key in ["name", "tool_call_id"] {
            message = fields.optional::<String>(key)?.into_iter().fold(message, |it, text| it.with(key, text.into()));
        }
        Ok(Turn { message, calls })
    }
}

/// The messages of some turns. A template that would leave their calls out refuses them.
pub fn conversation(turns: &[Turn], template: &ChatTemplate) -> Result<Vec<Message>> {
    let bare = Vec::from_iter(turns.iter().map(|turn| turn.message.clone()));
    if turns.iter().all(|turn| turn.calls.is_empty()) {
        return Ok(bare);
    }
    let whole = Vec::from_iter(turns.iter().map(|Turn { message, calls }| match &calls[..] {
        [] => message.clone(),
        calls => message.clone().with("tool_calls", calls.into()),
    }));
    if template.prompt(&bare) == Ok(template.prompt(&whole)?) {
        return Err(Failure::in_field("messages", "the model's chat template has no place for `tool_calls`"));
    }
    Ok(whole)
}

fn part(fields: &mut Fields) -> Result<String> {
    fields.only("type", &["text".into()])?;
    fields.required("text")
}

/// OpenAI's arguments are a text of JSON, where templates expect the value.
fn call(fields: &mut Fields) -> Result<Value> {
    fields.only("type", &["function".into()])?;
    fields.pass_over(&["index"]);
    let function = fields.inner("function", |function| {
        function.pass_over(&["parsed_arguments"]);
        let arguments: Value = serde_json::from_str(&function.required::<String>("arguments")?)
            .map_err(|cause| function.fault("arguments", format_args!("it is not JSON: {cause}")))?;
        Ok(json!({ "name": function.required::<String>("name")?, "arguments": arguments }))
    })?;
    Ok(json!({ "id": fields.required::<String>("id")?, "type": "function", "function": function }))
}
