//! Runs the texts of a chat or a completion, and sends them whole or as a stream of events.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use einloom_models::{Finish, Request, Token};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::writing::{Delivery, Writing};
use super::{new_id, now};
use crate::serve::Server;
use crate::serve::engine::Tokens;
use crate::serve::failure::{Failure, Result};

/// One of an answer's `choices`, in the form of its endpoint.
pub trait Choice: Send + 'static {
    const ID_PREFIX: &str;
    /// What a whole answer is called.
    const WHOLE: &str;
    /// What an event of a stream is called.
    const CHUNK: &str;

    /// The fields that tell of the next `tokens`: all of them, or in a stream one at a time.
    fn describe(&mut self, tokens: &[Token]) -> Value;
}

/// The text of some tokens.
pub fn text(tokens: &[Token]) -> String {
    tokens.iter().map(Token::text).collect()
}

/// Why a text ends with these tokens, if it does.
pub fn finish_reason(tokens: &[Token]) -> Option<&'static str> {
    tokens.last()?.finish().map(|finish| if finish == Finish::Length { "length" } else { "stop" })
}

/// Answers a request of so many `prompts`. Away from the connections, `prepare` gives each one's choices in turn.
pub async fn write<C: Choice>(
    server: &Arc<Server>,
    writing: Writing,
    prompts: usize,
    prepare: impl FnOnce(&Writing) -> Result<Vec<(Request, C)>> + Send + 'static,
) -> Result<Response> {
    let (places, delivery) = (server.admit(prompts * writing.choices)?, writing.delivery);
    let start = move || -> Result<Answer<C>> {
        let fitted = |(request, choice): (Request, C)| Ok((writing.model.fit(request)?, choice));
        let (requests, choices): (Vec<_>, Vec<_>) =
            prepare(&writing)?.into_iter().map(fitted).collect::<Result<_>>()?;
        let object = if delivery == Delivery::Whole { C::WHOLE } else { C::CHUNK };
        Ok(Answer {
            head: json!({ "id": new_id(C::ID_PREFIX), "object": object, "created": now(), "model": writing.name }),
            prompt_tokens: requests.iter().step_by(writing.choices).map(|request| request.prompt().len()).sum(),
            completion_tokens: 0,
            unfinished: choices.len(),
            choices,
            tokens: writing.model.engine.submit(requests, places),
        })
    };
    let answer = spawn_blocking(start).await??;
    if delivery == Delivery::Whole { answer.whole().await } else { answer.stream(delivery).await }
}

/// Dropping it, as happens when its client leaves, cancels its texts.
struct Answer<C> {
    /// The fields that every part of the answer has.
    head: Value,
    choices: Vec<C>,
    tokens: Tokens,
    unfinished: usize,
    prompt_tokens: usize,
    completion_tokens: usize,
}

impl<C: Choice> Answer<C> {
    async fn whole(mut self) -> Result<Response> {
        let mut texts = vec![Vec::new(); self.choices.len()];
        while self.unfinished > 0 {
            let (index, token) = self.next_token().await?;
            texts[index].push(token);
        }
        let choices = texts.iter().enumerate().map(|(index, tokens)| self.describe(index, tokens)).collect();
        Ok(Json(self.with_usage(choices)).into_response())
    }

    /// The headers wait for the first token, so that a request which the model refuses still gets its status.
    async fn stream(mut self, delivery: Delivery) -> Result<Response> {
        let first = self.next_chunk().await?;
        let rest = stream::unfold(Some(self), move |answer| async move {
            let mut answer = answer?;
            if answer.unfinished == 0 {
                return (delivery == Delivery::StreamWithUsage).then(|| (answer.with_usage(Vec::new()), None));
            }
            Some(match answer.next_chunk().await {
                Ok(chunk) => (chunk, Some(answer)),
                Err(failure) => (failure.body(), None),
            })
        });
        let chunks = stream::iter([first]).chain(rest).map(|chunk| chunk.to_string());
        let lines = chunks.chain(stream::iter(["[DONE]".to_owned()]));
        Ok(Sse::new(lines.map(|line| Ok::<_, Infallible>(Event::default().data(line)))).into_response())
    }

    async fn next_token(&mut self) -> Result<(usize, Token)> {
        let (index, token) = self.tokens.recv().await.ok_or_else(|| Failure::internal("the model has stopped"))?;
        let token = token?;
        self.completion_tokens += 1;
        self.unfinished -= usize::from(token.finish().is_some());
        Ok((index, token))
    }

    async fn next_chunk(&mut self) -> Result<Value> {
        let (index, token) = self.next_token().await?;
        let choice = self.describe(index, &[token]);
        Ok(self.with_choices(vec![choice]))
    }

    fn describe(&mut self, index: usize, tokens: &[Token]) -> Value {
        let mut choice = self.choices[index].describe(tokens);
        choice["index"] = index.into();
        choice
    }

    fn with_choices(&self, choices: Vec<Value>) -> Value {
        let mut body = self.head.clone();
        body["choices"] = choices.into();
        body
    }

    fn with_usage(&self, choices: Vec<Value>) -> Value {
        let (mut body, prompt, completion) = (self.with_choices(choices), self.prompt_tokens, self.completion_tokens);
        body["usage"] =
            json!({ "prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion });
        body
    }
}
