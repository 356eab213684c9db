//! `einloom rerank`: scores passages by how well they answer a query.

use std::io::Write;
use std::num::NonZero;

use anyhow::Result;
use einloom_models::{Scorer, Task};
use serde_json::json;

use super::lines::Texts;
use super::results::{List, Table, as_text, write_json};
use super::{Model, Repeat, finite_rows};

/// The flags of `einloom rerank`.
#[derive(clap::Args)]
#[command(mut_arg("texts", |texts| texts.value_name("PASSAGE").help("The passages")))]
pub struct Options {
    #[command(flatten)]
    model: Model,
    /// What the passages are to answer
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    query: String,
    #[command(flatten)]
    passages: Texts,
    /// List at most so many of the best. With --json, every score is given, in the passages' order
    #[arg(long, value_name = "N", default_value = "1000", conflicts_with = "json")]
    top: NonZero<usize>,
    #[command(flatten)]
    repeat: Repeat,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let (lines, scorer) = (options.passages.open()?, Scorer::load(&options.model.source()?, Task::Rerank)?);
    let scorer = if options.passages.truncate { scorer.truncating() } else { scorer };
    let (encode, mut median_ms) = (|passage: &str| scorer.encode_pair(&options.query, passage), 0.0);
    let score = |pairs: &[_]| {
        Ok(finite_rows(&options.repeat.add_time(&mut median_ms, || Ok(scorer.logits(pairs)?))?)?.concat())
    };
    if options.model.json {
        let mut scores = List::new();
        lines.work("score", encode, score, |_, _, score| scores.push(score))?;
        return write_json([("scores", scores)], &json!({ "median_ms": median_ms }), out);
    }
    let (mut best, top) = (Vec::new(), options.top.get());
    let keep_best = |best: &mut Vec<(usize, f32, String)>| {
        best.sort_by(|a, b| b.1.total_cmp(&a.1));
        best.truncate(top);
    };
    lines.work("score", encode, score, |number, passage, score| {
        best.push((number, score, passage));
        if best.len() / 2 > top {
            keep_best(&mut best);
        }
        Ok(())
    })?;
    keep_best(&mut best);
    Table::new(&["number", "score", "passage"], out)
        .extend(best.iter().map(|(number, score, passage)| (number, score, as_text(passage))))
}
