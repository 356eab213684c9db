//! `/v1/embeddings`: a vector for each text.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use einloom::Tensor;
use einloom_models::Embedder;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::LABELS;
use super::inputs::Input;
use crate::serve::Server;
use crate::serve::batched::Rows;
use crate::serve::failure::{Failure, Result};
use crate::serve::fields::Fields;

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
    let (vectors, count) = model.run(&server, "input", inputs).await?;
    if let Some(vector) = vectors.iter().find(|vector| dimensions.is_some_and(|wanted| wanted != vector.len())) {
        return Err(Failure::in_field("dimensions", format_args!("this model gives only {}", vector.len())));
    }
    let entry = |(index, vector)| Entry { object: "embedding", index, embedding: encoding.write(vector) };
    let data = vectors.into_iter().enumerate().map(entry).collect();
    let answer =
        Answer { object: "list", data, model: name, usage: json!({ "prompt_tokens": count, "total_tokens": count }) };
    // Megabytes of numbers would hold up every stream.
    let body = spawn_blocking(move || serde_json::to_vec(&answer)).await?.map_err(Failure::internal)?;
    Ok(([(header::CONTENT_TYPE, "application/json")], body))
}

impl Rows for Embedder {
    type Input = Input;
    type Encoded = Vec<u32>;

    fn encode(&self, input: Input) -> einloom_models::Result<Vec<u32>> {
        input.tokens(|text| Embedder::encode(self, text))
    }

    fn length(text: &Vec<u32>) -> usize {
        text.len()
    }

    fn rows(&self, texts: &[Vec<u32>]) -> einloom_models::Result<Tensor> {
        self.embed(texts)
    }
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
