//! `/v1/chat/completions`: the assistant's next turn.

use std::mem;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use einloom_models::{Request, Token, Tokenizer};
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{self, Choice};
use super::calls::{Call, Calls};
use super::logprobs::{self, MAX_RIVALS};
use super::messages::{Turn, conversation};
use super::new_id;
use super::tools::Tools;
use super::writing::{Delivery, Writing};
use crate::serve::Server;
use crate::serve::failure::{Failure, Result};
use crate::serve::fields::Fields;

pub async fn answer(State(server): State<Arc<Server>>, fields: Fields) -> Result<Response> {
    let (writing, chat) = fields.read(|fields| {
        let mut writing = Writing::read(&server, fields, usize::MAX)?;
        match (fields.flag("logprobs")?, fields.within("top_logprobs", 0..=MAX_RIVALS)?.unwrap_or(0)) {
            (true, rivals) => writing.sampling = writing.sampling.log_probabilities(rivals),
            (false, 0) => {}
            (false, _) => return Err(fields.fault("top_logprobs", "it needs `logprobs` to be true")),
        }
        Ok((writing, Chat::read(fields)?))
    })?;
    answer::write(&server, writing, 1, move |writing| chat.prepare(writing)).await
}

struct Chat {
    turns: Vec<Turn>,
    tools: Option<Tools>,
    /// What the reply must fit, as JSON.
    schema: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    Text,
    JsonObject,
    JsonSchema,
}

impl Chat {
    fn read(fields: &mut Fields) -> Result<Chat> {
        fields.only("modalities", &[json!(["text"])])?;
        let (turns, tools) = (fields.list("messages", Turn::read)?, Tools::read(fields)?);
        let schema = fields.object("response_format", schema)?.flatten();
        if turns.is_empty() {
            Err(fields.fault("messages", "at least one is required"))
        } else if tools.is_some() && schema.is_some() {
            Err(fields.fault("response_format", "beside `tools`, it needs a `tool_choice` of \"none\""))
        } else {
            Ok(Chat { turns, tools, schema })
        }
    }

    fn prepare(&self, writing: &Writing) -> Result<Vec<(Request, Reply)>> {
        let model = &writing.model;
        let plain = model.template.as_ref().map_err(|cause| Failure::in_field("model", cause))?;
        let template = plain.clone().tools(self.tools.iter().flat_map(Tools::descriptions));
        let messages = conversation(&self.turns, &template)?;
        if self.tools.is_some() && plain.prompt(&messages) == Ok(template.prompt(&messages)?) {
            return Err(Failure::in_field("tools", "the model's chat template has no place for them"));
        }
        let grammar = match (&self.schema, self.tools.as_ref().map(Tools::grammar).transpose()?.flatten()) {
            (Some(schema), _) => {
                Some(model.grammars()?.json(schema).map_err(|it| Failure::in_field("response_format", it))?)
            }
            (_, Some(rules)) => Some(model.grammars()?.lark(&rules).map_err(|it| Failure::in_field("tools", it))?),
            (None, None) => None,
        };
        let text = |sampling| {
            let request = model.prompter.reply(&template, &messages, &sampling)?;
            let reply = Reply {
                tokenizer: model.prompter.tokenizer().clone(),
                calls: self.tools.as_ref().map(Tools::reader),
                delivery: writing.delivery,
                has_begun: false,
            };
            Ok((grammar.iter().fold(request, Request::held_to), reply))
        };
        writing.samplings().map(text).collect()
    }
}

fn schema(format: &mut Fields) -> Result<Option<Value>> {
    match format.required("type")? {
        Format::Text => Ok(None),
        Format::JsonObject => Ok(Some(json!({ "type": "object" }))),
        Format::JsonSchema => format.inner("json_schema", |described| {
            // The schema is enforced whether or not it is strict.
            described.pass_over(&["name", "description", "strict"]);
            described.required("schema").map(Some)
        }),
    }
}

struct Reply {
    tokenizer: Tokenizer,
    calls: Option<Calls>,
    delivery: Delivery,
    has_begun: bool,
}

impl Choice for Reply {
    const ID_PREFIX: &str = "chatcmpl-";
    const WHOLE: &str = "chat.completion";
    const CHUNK: &str = "chat.completion.chunk";

    fn describe(&mut self, tokens: &[Token]) -> Value {
        let (mut text, mut calls, mut reason) = (answer::text(tokens), Vec::new(), answer::finish_reason(tokens));
        if let Some(reader) = &mut self.calls {
            text = reader.push(&text);
            if reason.is_some() {
                let rest;
                (rest, calls) = reader.finish();
                text += &rest;
            }
        }
        let mut message = json!({ "content": (calls.is_empty() || !text.is_empty()).then_some(text) });
        if !mem::replace(&mut self.has_begun, true) {
            message["role"] = "assistant".into();
        }
        if !calls.is_empty() {
            message["tool_calls"] = calls.into_iter().enumerate().map(|(index, call)| self.call(index, call)).collect();
            reason = reason.filter(|&reason| reason == "length").or(Some("tool_calls"));
        }
        let key = if self.delivery == Delivery::Whole { "message" } else { "delta" };
        json!({ key: message, "logprobs": logprobs::of_chat(&self.tokenizer, tokens), "finish_reason": reason })
    }
}

impl Reply {
    fn call(&self, index: usize, Call { name, arguments }: Call) -> Value {
        let function = json!({ "name": name, "arguments": Value::Object(arguments).to_string() });
        let mut call = json!({ "id": new_id("call_"), "type": "function", "function": function });
        if self.delivery != Delivery::Whole {
            call["index"] = index.into();
        }
        call
    }
}
