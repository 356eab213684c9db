//! `einloom embed`: turns texts into vectors.

use std::io::Write;

use anyhow::Result;
use einloom_models::Embedder;
use serde_json::json;

use super::lines::Texts;
use super::results::{List, Table, write_json};
use super::{Model, Repeat, finite_rows};

/// The flags of `einloom embed`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    texts: Texts,
    #[command(flatten)]
    repeat: Repeat,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let (lines, embedder) = (options.texts.open()?, Embedder::load(&options.model.source()?)?);
    let embedder = if options.texts.truncate { embedder.truncating() } else { embedder };
    let (encode, mut median_ms) = (|text: &str| embedder.encode(text), 0.0);
    let embed = |texts: &[_]| finite_rows(&options.repeat.add_time(&mut median_ms, || Ok(embedder.embed(texts)?))?);
    if options.model.json {
        let mut vectors = List::new();
        lines.work("embed", encode, embed, |_, _, vector| vectors.push(vector))?;
        return write_json([("embeddings", vectors)], &json!({ "median_ms": median_ms }), out);
    }
    let mut table = Table::new(&[], out);
    lines.work("embed", encode, embed, |_, _, vector| table.extend([vector]))
}
