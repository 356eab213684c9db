//! `einloom generate`: continues a text.

use std::io::{self, Write};
use std::num::NonZero;
use std::time::Instant;

use anyhow::{Result, ensure};
use einloom_models::{Limits, ModelKind, Source, Translator};
use serde_json::json;

use super::Model;
use super::writing::{Choices, Manner, Written};

/// The flags of `einloom generate`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    model: Model,
    /// The text to continue
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// Repeat or cut the prompt to exactly so many tokens, for timing
    #[arg(long, value_name = "N")]
    prompt_tokens: Option<NonZero<usize>>,
    /// Generate so many times, and report the best rates
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZero<usize>,
    #[command(flatten)]
    manner: Manner,
    #[command(flatten)]
    choices: Choices,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let start = Instant::now();
    let source = options.model.source()?;
    if ModelKind::of(&source)? == ModelKind::Translation {
        return answer(options, &source, out);
    }
    let mut generator = options.manner.generator(&source, Limits::new())?;
    let load_ms = 1e3 * start.elapsed().as_secs_f64();
    let mut prompt = generator.tokenizer().encode(&options.prompt)?;
    let context = options.manner.context(&generator);
    if let Some(count) = options.prompt_tokens {
        ensure!(count.get() <= context, "--prompt-tokens is {count}, but the model's context is {context}");
        prompt = prompt.into_iter().cycle().take(count.get()).collect();
    }
    let sampling = options.choices.sampling(generator.sampling(), 0)?;

    let hidden = &mut io::sink();
    let generation = generator.generate(&prompt, &sampling)?;
    let mut best = Written::stream(generation, context, if options.model.json { hidden } else { out })?;
    for _ in 1..options.repeat.get() {
        generator.forget();
        let again = Written::stream(generator.generate(&prompt, &sampling)?, context, hidden)?;
        (best.prompt_rate, best.rate) = (best.prompt_rate.max(again.prompt_rate), best.rate.max(again.rate));
    }

    let compile_ms = 1e3 * best.compile_time.as_secs_f64();
    if options.model.json {
        let mut report = best.to_json();
        report["prompt_tokens"] = prompt.len().into();
        report["prompt_tokens_per_s"] = best.prompt_rate.into();
        report["load_ms"] = load_ms.into();
        report["compile_ms"] = compile_ms.into();
        report["first_token_ms"] = best.first_token.map(|at| 1e3 * (at - start).as_secs_f64()).into();
        return Ok(writeln!(out, "{report}")?);
    }
    let rates = format!(
        "{} tokens read at {:.0}/s, and {} written at {:.1}/s",
        prompt.len(),
        best.prompt_rate,
        best.tokens.len(),
        best.rate
    );
    Ok(writeln!(io::stderr(), "{rates}; {load_ms:.0} ms to load, and {compile_ms:.0} ms to compile")?)
}

/// With an encoder, a model answers its prompt rather than continue it.
fn answer(options: &Options, source: &Source, out: &mut dyn Write) -> Result<()> {
    let is_plain = !options.manner.is_special() && options.prompt_tokens.is_none() && options.repeat.get() == 1;
    ensure!(is_plain, "--draft, --window, --prompt-tokens and --repeat need a model without an encoder");
    let mut translator = Translator::load(source)?;
    let (prompt, sampling) = (translator.encode(&options.prompt)?, options.choices.sampling(translator.sampling(), 0)?);
    let prompt_tokens = prompt.len();
    let written = translator.translate(&[prompt], &sampling)?.remove(0);
    let report = json!({ "text": written.text, "tokens": written.tokens, "prompt_tokens": prompt_tokens });
    Ok(writeln!(out, "{}", if options.model.json { report.to_string() } else { written.text })?)
}
