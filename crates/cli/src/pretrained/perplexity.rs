//! `einloom perplexity`: measures how well a language model predicts a text.

use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use einloom::prelude::*;
use einloom_models::{LanguageModel, Tokenizer};
use serde_json::json;

use super::{Model, check_finite, read_text};

/// Enough to predict well from, and its logits take little memory.
const WINDOW: usize = 512;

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
    let text = read_text(&options.file)?;
    let source = options.model.source()?;
    let (tokens, model) = (Tokenizer::load(&source)?.encode(&text)?, LanguageModel::load(&source)?);
    let (count, limit) = (tokens.len().saturating_sub(1), model.context());
    ensure!(count > 0, "{}: it takes at least two tokens to predict one", options.file.display());
    let window = options.context.map_or(WINDOW.min(limit), NonZero::get);
    ensure!(window <= limit, "--context is {window}, but the model's context is {limit}");
    let known = tokens.iter().all(|&token| (token as usize) < model.vocabulary());
    ensure!(known, "the tokenizer gives a token that is past the model's vocabulary of {}", model.vocabulary());

    let total =
        jit(|(inputs, targets): &(Tensor, Tensor)| Loss::cross_entropy().each(&model.forward(inputs), targets).sum(..));
    // The last window is not padded, since a model that sees both ways would see the padding.
    let batch = |tokens: &[u32]| Tensor::from_vec([1, tokens.len()], tokens.iter().map(|&it| it as i32).collect());
    let mut loss = 0.0;
    for (inputs, targets) in tokens[..count].chunks(window).zip(tokens[1..].chunks(window)) {
        let sum = total.call(&(batch(inputs), batch(targets)))?.item::<f32>()?;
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
