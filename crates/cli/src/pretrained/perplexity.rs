//! `einloom perplexity`: measures how well a language model predicts a text.

use std::io::Write;
use std::num::NonZero;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use einloom::nn::WeightFormat;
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
    /// Score only the predictions made from position FROM of each window, counting from 0, to just before TO
    #[arg(long, value_name = "FROM..TO", value_parser = positions)]
    positions: Option<Range<usize>>,
    /// Also give the mean KL divergence of the predictions from those with the weights in this format, such as f32
    #[arg(long, value_name = "FORMAT")]
    against: Option<WeightFormat>,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let text = read_text(&options.file)?;
    let source = options.model.source()?;
    let (tokens, model) = (Tokenizer::load(&source)?.encode(&text)?, LanguageModel::load(&source)?);
    ensure!(tokens.len() > 1, "{}: it takes at least two tokens to predict one", options.file.display());
    let limit = model.context();
    let window = options.context.map_or(WINDOW.min(limit), NonZero::get);
    ensure!(window <= limit, "--context is {window}, but the model's context is {limit}");
    let known = tokens.iter().all(|&token| (token as usize) < model.vocabulary());
    ensure!(known, "the tokenizer gives a token that is past the model's vocabulary of {}", model.vocabulary());
    let reference = options.against.map(|format| LanguageModel::load(&source.packed(format))).transpose()?;

    let scored = options.positions.clone().unwrap_or(0..window);
    let scores = jit(|(inputs, targets): &(Tensor, Tensor)| {
        let logits = model.forward(inputs);
        let divergences = reference.as_ref().map(|reference| divergences(&logits, &reference.forward(inputs)));
        (Loss::cross_entropy().each(&logits, targets), divergences)
    });
    // The last window is not padded, since a model that sees both ways would see the padding.
    let batch = |tokens: &[u32]| Tensor::from_vec([1, tokens.len()], tokens.iter().map(|&it| it as i32).collect());
    let (mut losses, mut divergences) = (Vec::new(), Vec::new());
    for (inputs, targets) in tokens[..tokens.len() - 1].chunks(window).zip(tokens[1..].chunks(window)) {
        let (loss, divergence) = scores.call(&(batch(inputs), batch(targets)))?;
        let kept = |all: Tensor| all.to_vec::<f32>().map(|all| all.into_iter().take(scored.end).skip(scored.start));
        losses.extend(kept(loss)?);
        divergences.extend(divergence.map(kept).transpose()?.into_iter().flatten());
    }
    check_finite(losses.iter().chain(&divergences))?;
    ensure!(!losses.is_empty(), "--positions starts at {}, but no window is that long", scored.start);

    let (loss, count, divergence) = (mean(&losses), losses.len(), reference.is_some().then(|| mean(&divergences)));
    if options.model.json {
        let mut report = json!({ "perplexity": loss.exp(), "loss": loss, "predicted_tokens": count });
        divergence.into_iter().for_each(|divergence| report["kl_divergence"] = divergence.into());
        writeln!(out, "{report}")?;
    } else {
        let divergence = divergence.map(|it| format!(" and KL divergence {it:.6}")).unwrap_or_default();
        writeln!(out, "Perplexity {:.3}{divergence}, over {count} tokens", loss.exp())?;
    }
    Ok(())
}

/// In nats, for each prediction: what is lost by taking `logits` where `reference` is right.
fn divergences(logits: &Tensor, reference: &Tensor) -> Tensor {
    let (found, expected) = (logits.log_softmax(-1), reference.log_softmax(-1));
    (expected.exp() * (expected - found)).sum(-1)
}

fn mean(values: &[f32]) -> f64 {
    values.iter().copied().map(f64::from).sum::<f64>() / values.len() as f64
}

fn positions(text: &str) -> Result<Range<usize>, &'static str> {
    let range = text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    range.filter(|range| !range.is_empty()).ok_or("it must be two whole numbers that rise, such as 256..512")
}
