//! Tokens' probabilities, in the form of each endpoint.

use einloom_models::{Finish, LogProbabilities, Token, Tokenizer};
use serde_json::{Map, Value, json};

/// The most rivals of a token that a request may ask for, as at OpenAI.
pub const MAX_RIVALS: usize = 20;

/// Null, where none were asked for.
pub fn of_chat(tokenizer: &Tokenizer, tokens: &[Token]) -> Value {
    let entry =
        |id, logprob| json!({ "token": name(tokenizer, id), "logprob": finite(logprob), "bytes": tokenizer.bytes(id) });
    let with_rivals = |(token, odds): (&Token, &LogProbabilities)| {
        let mut chosen = entry(token.id(), odds.chosen());
        chosen["top_logprobs"] = odds.likeliest().iter().map(|&(id, logprob)| entry(id, logprob)).collect();
        chosen
    };
    shown(tokens).map(|shown| json!({ "content": Value::from_iter(shown.map(with_rivals)), "refusal": null })).into()
}

/// Null, where none were asked for. The first of the `tokens` stands after `offset` characters.
pub fn of_completion(tokenizer: &Tokenizer, tokens: &[Token], mut offset: usize) -> Value {
    let Some(shown) = shown(tokens) else { return Value::Null };
    let (mut names, mut logprobs, mut rivals, mut offsets) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (token, odds) in shown {
        let with_chosen = odds.likeliest().iter().copied().chain([(token.id(), odds.chosen())]);
        rivals.push(Map::from_iter(with_chosen.map(|(id, logprob)| (name(tokenizer, id), finite(logprob).into()))));
        names.push(name(tokenizer, token.id()));
        logprobs.push(finite(odds.chosen()));
        offsets.push(offset);
        offset += token.text().chars().count();
    }
    json!({ "tokens": names, "token_logprobs": logprobs, "top_logprobs": rivals, "text_offset": offsets })
}

/// The token with which a model ends its text is no part of that.
fn shown(tokens: &[Token]) -> Option<impl Iterator<Item = (&Token, &LogProbabilities)>> {
    tokens.first()?.log_probabilities()?;
    let written = tokens.iter().filter(|token| token.finish() != Some(Finish::End));
    Some(written.filter_map(|token| Some((token, token.log_probabilities()?))))
}

/// Part of a character is named by its bytes.
fn name(tokenizer: &Tokenizer, id: u32) -> String {
    String::from_utf8(tokenizer.bytes(id)).unwrap_or_else(|it| format!("bytes:{}", it.as_bytes().escape_ascii()))
}

/// JSON has no infinity, and OpenAI writes this in its place.
fn finite(logprob: f32) -> f32 {
    logprob.max(-9999.0)
}
