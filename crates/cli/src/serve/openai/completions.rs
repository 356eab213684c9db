//! `/v1/completions`: continues texts.

use std::mem;
use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use einloom_models::{Request, Token, Tokenizer};
use serde_json::{Value, json};

use super::answer::{self, Choice};
use super::inputs::Input;
use super::logprobs::{self, MAX_RIVALS};
use super::writing::Writing;
use crate::serve::Server;
use crate::serve::failure::Result;
use crate::serve::fields::Fields;

/// The most tokens where a request names no limit, as at OpenAI.
const USUAL_LIMIT: usize = 16;

pub async fn answer(State(server): State<Arc<Server>>, fields: Fields) -> Result<Response> {
    let (writing, prompts, echo) = fields.read(|fields| {
        let mut writing = Writing::read(&server, fields, USUAL_LIMIT)?;
        fields.only("best_of", &[writing.choices.into()])?;
        fields.only("suffix", &["".into()])?;
        let echo = fields.flag("echo")?;
        match fields.within("logprobs", 0..=MAX_RIVALS)? {
            Some(_) if echo => return Err(fields.fault("echo", "the `logprobs` of a prompt are not supported")),
            Some(rivals) => writing.sampling = writing.sampling.log_probabilities(rivals),
            None => {}
        }
        Ok((writing, Input::read(fields, "prompt")?, echo))
    })?;
    answer::write(&server, writing, prompts.len(), move |writing| prepare(writing, prompts, echo)).await
}

fn prepare(writing: &Writing, prompts: Vec<Input>, echo: bool) -> Result<Vec<(Request, Continuation)>> {
    let (prompter, mut texts) = (&writing.model.prompter, Vec::new());
    let tokenizer = prompter.tokenizer();
    for prompt in prompts {
        let text = match &prompt {
            Input::Text(text) => text.clone(),
            Input::Tokens(tokens) => tokenizer.decode(tokens)?,
        };
        let (tokens, offset) = (prompt.tokens(|text| prompter.encode(text))?, text.chars().count());
        for sampling in writing.samplings() {
            let echo = if echo { text.clone() } else { String::new() };
            texts.push((
                prompter.generate(&tokens, &sampling)?,
                Continuation { tokenizer: tokenizer.clone(), echo, offset },
            ));
        }
    }
    Ok(texts)
}

struct Continuation {
    tokenizer: Tokenizer,
    /// What is still to be sent before the new text.
    echo: String,
    /// The characters of the prompt and of the text so far.
    offset: usize,
}

impl Choice for Continuation {
    const ID_PREFIX: &str = "cmpl-";
    const WHOLE: &str = "text_completion";
    const CHUNK: &str = "text_completion";

    fn describe(&mut self, tokens: &[Token]) -> Value {
        let (text, logprobs) = (answer::text(tokens), logprobs::of_completion(&self.tokenizer, tokens, self.offset));
        self.offset += text.chars().count();
        let text = mem::take(&mut self.echo) + &text;
        json!({ "text": text, "logprobs": logprobs, "finish_reason": answer::finish_reason(tokens) })
    }
}
