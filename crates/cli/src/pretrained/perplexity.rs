//! `einloom perplexity`: measures how well a language model predicts a text.

use std::fs;
use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use einloom::prelude::*;
use einloom_models::{LanguageModel, Tokenizer};
use serde_json::json;

use super::{Model, check_finite};

/// Enough to predict well from, and its logits take little memory.
const WINDOW: usize = 512;
/// The target at padding.
const IGNORED: i32 = -1;

/// The flags of `einloom perplexity`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    model: Model,
    /// A text in UTF-8
    file: PathBuf,
    /// Predict in separate windows of so many tokens [default: 512, or the model's context]
    #[arg(long, value_name = "N")]
    context: Option<NonZero<usize>>,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let text = fs::read_to_string(&options.file).with_context(|| options.file.display().to_string())?;
    let source = options.model.source()?;
    let (model, tokens) = (LanguageModel::load(&source)?, Tokenizer::load(&source)?.encode(&text)?);
    let (count, limit) = (tokens.len().saturating_sub(1), model.context());
    ensure!(count > 0, "{}: it takes at least two tokens to predict one", options.file.display());
    let window = options.context.map_or(WINDOW.min(limit), NonZero::get);
    ensure!(window <= limit, "--context is {window}, but the model's context is {limit}");
    let known = tokens.iter().all(|&token| (token as usize) < model.vocabulary());
    ensure!(known, "the tokenizer gives a token that is past the model's vocabulary of {}", model.vocabulary());

    let window = window.min(count);
    let total = jit(|(inputs, targets): &(Tensor, Tensor)| {
        Loss::cross_entropy().ignore(IGNORED.into()).each(&model.forward(inputs), targets).sum(..)
    });
    let padded = |tokens: &[u32], filler: i32| {
        Tensor::from_vec([1, window], (0..window).map(|at| tokens.get(at).map_or(filler, |&it| it as i32)).collect())
    };
    let mut loss = 0.0;
    for (inputs, targets) in tokens[..count].chunks(window).zip(tokens[1..].chunks(window)) {
        let sum = total.call(&(padded(inputs, 0), padded(targets, IGNORED)))?.item::<f32>()?;
        check_finite([&sum])?;
        loss += f64::from(sum) / count as f64;
    }
    if options.model.json {
        writeln!(out, "{}", json!({ "perplexity": loss.exp(), "loss": loss, "predicted_tokens": count }))?;
    } else {
        writeln!(out, "Perplexity {:.3}, over {count} tokens", loss.exp())?;
    }
    Ok(())
}
