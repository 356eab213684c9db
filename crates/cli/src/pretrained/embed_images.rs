//! `einloom embed-images`: turns images into vectors, and with a CLIP, the texts to search them by.

use std::io::Write;

use anyhow::Result;
use einloom::prelude::*;
use einloom_models::{Clip, ImageEncoder, Source, Tokenizer};
use serde_json::json;

use super::images::Images;
use super::results::{List, Table, write_json};
use super::{Model, Repeat, finite_rows};

/// The flags of `einloom embed-images`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    images: Images,
    /// In place of images, a text for a CLIP to put in the same space. It may be repeated
    #[arg(long = "text", value_name = "TEXT", group = "inputs")]
    texts: Vec<String>,
    /// Give each vector a length of one, so that the product of two is their cosine
    #[arg(long)]
    normalize: bool,
    #[command(flatten)]
    repeat: Repeat,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let source = options.model.source()?;
    if options.model.json {
        let mut rows = List::new();
        let median_ms = options.embed(&source, |row| rows.push(row))?;
        return write_json([("embeddings", rows)], &json!({ "median_ms": median_ms }), out);
    }
    let mut table = Table::new(&[], out);
    options.embed(&source, |row| table.extend([row])).map(drop)
}

impl Options {
    /// Hands each vector to `take`, and gives the milliseconds that the model took for all.
    fn embed(&self, source: &Source, mut take: impl FnMut(Vec<f32>) -> Result<()>) -> Result<f64> {
        let finish = |vectors: Tensor| if self.normalize { &vectors / vectors.norm(keep(-1)) } else { vectors };
        if self.texts.is_empty() {
            let (images, encoder) = (self.images.open(source)?, ImageEncoder::load(source)?);
            return images.run(&self.repeat, |images| finish(encoder.forward(images)), |_, row| take(row));
        }
        let (clip, tokenizer) = (Clip::load(source)?, Tokenizer::load(source)?);
        let (rows, ms) = self.repeat.time(|| finite_rows(&finish(clip.embed_texts(&tokenizer, &self.texts)?)))?;
        rows.into_iter().try_for_each(take).map(|()| ms)
    }
}
