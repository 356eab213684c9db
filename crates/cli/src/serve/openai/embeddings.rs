//! `/v1/embeddings`: a vector for each text.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::LABELS;
use super::inputs::Input;
use crate::serve::Server;
use crate::serve::catalogue::Sentences;
use crate::serve::failure::{Failure, Result};
use crate::serve::fields::Fields;

/// As at OpenAI. It bounds the answer, which is far larger than the request.
const MAX_INPUTS: usize = 2048;
/// The texts of one turn at the model. Between turns, other requests get theirs, and one whose client has left ends.
const TURN: usize = 256;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    #[default]
    Float,
    Base64,
}

/// As `Value`s, the numbers would take many times the memory, and be written with the digits of `f64`.
#[derive(Serialize)]
struct Answer {
    object: &'static str,
    data: Vec<Entry>,
    model: String,
    usage: Value,
}

#[derive(Serialize)]
struct Entry {
    object: &'static str,
    index: usize,
    embedding: Vector,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Vector {
    Float(Vec<f32>),
    Base64(String),
}

pub async fn answer(State(server): State<Arc<Server>>, fields: Fields) -> Result<impl IntoResponse> {
    let ((name, model), inputs, encoding, dimensions) = fields.read(|fields| {
        fields.pass_over(LABELS);
        let model = server.catalogue.embedder(fields.optional("model")?)?;
        let encoding: Encoding = fields.optional("encoding_format")?.unwrap_or_default();
        Ok((model, Input::read(fields, "input")?, encoding, fields.optional::<usize>("dimensions")?))
    })?;
    if inputs.len() > MAX_INPUTS {
        return Err(Failure::in_field("input", format_args!("it has {} texts, of at most {MAX_INPUTS}", inputs.len())));
    }
    let place = server.admit(1)?;
    let encoder = model.clone();
    // The place goes with the work, which a client cannot end by leaving.
    let (texts, _place) = spawn_blocking(move || (encode(&encoder, inputs), place)).await?;
    let texts = texts?;
    let count: usize = texts.iter().map(Vec::len).sum();

    let mut data = Vec::new();
    for batch in texts.chunks(TURN) {
        for vector in embed(model.clone(), batch.to_vec()).await? {
            if dimensions.is_some_and(|wanted| wanted != vector.len()) {
                return Err(Failure::in_field("dimensions", format_args!("this model gives only {}", vector.len())));
            }
            data.push(Entry { object: "embedding", index: data.len(), embedding: encoding.write(vector) });
        }
    }
    server.metrics.embedded_tokens.inc_by(count as u64);
    let answer =
        Answer { object: "list", data, model: name, usage: json!({ "prompt_tokens": count, "total_tokens": count }) };
    // Megabytes of numbers would hold up every stream.
    let body = spawn_blocking(move || serde_json::to_vec(&answer)).await?.map_err(Failure::internal)?;
    Ok(([(header::CONTENT_TYPE, "application/json")], body))
}

fn encode(model: &Sentences, inputs: Vec<Input>) -> Result<Vec<Vec<u32>>> {
    let encode = |(index, input): (usize, Input)| {
        let tokens = input.tokens(|text| model.embedder.encode(text));
        tokens.map_err(|cause| Failure::in_field(&format!("input[{index}]"), cause))
    };
    inputs.into_iter().enumerate().map(encode).collect()
}

async fn embed(model: Arc<Sentences>, texts: Vec<Vec<u32>>) -> Result<Vec<Vec<f32>>> {
    let turn = model.turn.clone().lock_owned().await;
    let work = move || {
        let _turn = turn;
        let vectors = model.embedder.embed(&texts)?.to_rows::<f32>().map_err(Failure::internal)?;
        crate::pretrained::check_finite(vectors.iter().flatten()).map_err(Failure::internal)?;
        Ok(vectors)
    };
    spawn_blocking(work).await?
}

impl Encoding {
    fn write(self, vector: Vec<f32>) -> Vector {
        match self {
            Encoding::Float => Vector::Float(vector),
            Encoding::Base64 => {
                Vector::Base64(BASE64_STANDARD.encode(Vec::from_iter(vector.into_iter().flat_map(f32::to_le_bytes))))
            }
        }
    }
}
