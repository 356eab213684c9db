//! `/v1/rerank`: documents in the order of how well they answer a query, in the form that Cohere's and Jina's clients use.

use std::num::NonZero;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use einloom::Tensor;
use einloom_models::{Encoded, Scorer};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Server;
use super::batched::Rows;
use super::failure::Result;
use super::fields::Fields;

/// It is read again with each document, so a long one would multiply the work that a body can ask for.
const MAX_QUERY: usize = 1 << 13;

#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "each must be a text, or an object with a `text`")]
enum Document {
    Bare(String),
    Wrapped { text: String },
}

pub async fn answer(State(server): State<Arc<Server>>, fields: Fields) -> Result<Json<Value>> {
    let ((name, model), query, documents, top, echoes) = fields.read(|fields| {
        let model = server.catalogue.reranker(fields.optional("model")?)?;
        let query: String = fields.required("query")?;
        if query.len() > MAX_QUERY {
            return Err(fields.fault("query", format_args!("it has {} bytes, of at most {MAX_QUERY}", query.len())));
        }
        let documents = fields.required::<Vec<Document>>("documents")?.into_iter();
        let documents = Vec::from_iter(documents.map(|(Document::Bare(text) | Document::Wrapped { text })| text));
        let top = fields.optional::<NonZero<usize>>("top_n")?.map_or(usize::MAX, NonZero::get);
        Ok((model, Arc::<str>::from(query), documents, top, fields.flag("return_documents")?))
    })?;
    let pairs = documents.iter().map(|document| (query.clone(), document.clone())).collect();
    let (rows, count) = model.run(&server, "documents", pairs).await?;

    let mut ranked = Vec::from_iter(rows.concat().into_iter().enumerate());
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let results = Vec::from_iter(ranked.into_iter().take(top).map(|(index, score)| {
        let mut result = json!({ "index": index, "relevance_score": score });
        if echoes {
            result["document"] = json!({ "text": documents[index] });
        }
        result
    }));
    Ok(Json(json!({ "model": name, "results": results, "usage": { "prompt_tokens": count, "total_tokens": count } })))
}

impl Rows for Scorer {
    type Input = (Arc<str>, String);
    type Encoded = Encoded;

    fn encode(&self, (query, document): Self::Input) -> einloom_models::Result<Encoded> {
        self.encode_pair(&query, &document)
    }

    fn length(text: &Encoded) -> usize {
        text.tokens().len()
    }

    fn rows(&self, texts: &[Encoded]) -> einloom_models::Result<Tensor> {
        self.logits(texts)
    }
}
