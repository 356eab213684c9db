//! `einloom predict`: applies a trained model to new data.

use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use einloom::data::{Loader, Vocabulary};
use einloom::io::write_npz;
use einloom::prelude::*;
use serde_json::json;

use crate::model::Trained;
use crate::model::sampling::{Sampler, window};
use crate::numbers::magnitude;
use crate::programs::array_name;

/// The flags of `einloom predict`.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").args(["data", "prompt"]).required(true))]
pub struct Options {
    /// The folder of a training run, or a .safetensors file in it
    checkpoint: PathBuf,
    /// An image, a folder of images, or an IDX, CIFAR-10, CSV, npy or npz file. For a GPT, a text to continue
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// Examples to compute at a time
    #[arg(long, value_name = "N", default_value = "64")]
    batch_size: NonZero<usize>,
    /// Save the prepared inputs, which an exported model takes, as the array arr_0
    #[arg(long, value_name = "IN.npz")]
    save_inputs: Option<PathBuf>,
    /// Save the logits or the predicted numbers, which an exported model gives, as the array arr_0
    #[arg(long, value_name = "OUT.npz")]
    outputs: Option<PathBuf>,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
    /// The text to continue
    #[arg(long, value_name = "TEXT", help_heading = "GPT")]
    prompt: Option<String>,
    /// How many tokens to add
    #[arg(long, value_name = "N", default_value_t = Sampler::COUNT, help_heading = "GPT")]
    max_tokens: usize,
    /// Higher gives more varied text, and 0 the likeliest token each time
    #[arg(long, value_name = "T", default_value_t = Sampler::TEMPERATURE, value_parser = magnitude, help_heading = "GPT")]
    temperature: f64,
    /// Decides the draws
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "GPT")]
    seed: u64,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let trained = Trained::open(&options.checkpoint)?;
    match trained.preparation.vocabulary() {
        Some(vocabulary) => continue_text(options, &trained, vocabulary, out),
        None => label_examples(options, &trained, out),
    }
}

fn label_examples(options: &Options, trained: &Trained, out: &mut dyn Write) -> Result<()> {
    let Some(path) = &options.data else {
        bail!("--prompt is for a GPT, which {} is not: give --data", options.checkpoint.display());
    };
    let inputs = trained.preparation.read(path)?;
    inputs.notes().iter().try_for_each(|note| writeln!(io::stderr(), "note: {note}"))?;
    let (names, outputs) = (inputs.names(), forward(options, trained, inputs.tensor())?);

    let Some(classes) = trained.preparation.classes() else {
        let values = outputs.to_vec::<f64>()?;
        if options.json {
            return Ok(writeln!(out, "{}", json!({ "examples": names, "predictions": values }))?);
        }
        return table(["example", "prediction"], names.iter().zip(values), out);
    };
    let probabilities = outputs.softmax(-1);
    let labels = Vec::from_iter(outputs.argmax(-1).to_vec::<i32>()?.into_iter().map(|class| &classes[class as usize]));
    if options.json {
        let rows = probabilities.to_rows::<f32>()?;
        let results = json!({ "examples": names, "predictions": labels, "classes": classes, "probabilities": rows });
        return Ok(writeln!(out, "{results}")?);
    }
    let rows = names.iter().zip(labels).zip(probabilities.max(-1).to_vec::<f32>()?);
    let rows = rows.map(|((name, label), probability)| (name, label, format!("{probability:.4}")));
    table(["example", "prediction", "probability"], rows, out)
}

fn continue_text(options: &Options, trained: &Trained, vocabulary: &Vocabulary, out: &mut dyn Write) -> Result<()> {
    let prompt = match &options.data {
        Some(path) => trained.preparation.read(path)?.tensor().to_vec()?,
        None => vocabulary.encode(options.prompt.as_deref().unwrap_or_default()).context("cannot read the prompt")?,
    };
    ensure!(!prompt.is_empty(), "the prompt is empty, so there is nothing to continue");
    let context = trained.preparation.input_type().shape[0];
    if options.save_inputs.is_some() || options.outputs.is_some() {
        forward(options, trained, &window(&prompt, context))?;
    }

    let sampler = Sampler { count: options.max_tokens, temperature: options.temperature, seed: options.seed };
    let tokens = sampler.continuation(&trained.model, context, &prompt)?;
    let text = vocabulary.decode(&tokens);
    if options.json {
        writeln!(out, "{}", json!({ "text": text, "tokens": tokens }))?;
    } else {
        writeln!(out, "{}{text}", vocabulary.decode(&prompt))?;
    }
    Ok(())
}

/// The model's outputs for all of `inputs`. It saves whichever of the two is asked for.
fn forward(options: &Options, trained: &Trained, inputs: &Tensor) -> Result<Tensor> {
    let forward = jit(|inputs: &Tensor| trained.forward(inputs));
    let mut outputs = Vec::new();
    for batch in Loader::new(inputs, options.batch_size.get())?.epoch(0) {
        outputs.push(forward.call(&batch?)?);
    }
    let outputs = Tensor::concatenate(&outputs, 0);
    for (path, array) in [(&options.save_inputs, inputs), (&options.outputs, &outputs)] {
        path.iter().try_for_each(|path| write_npz(path, [(array_name(0), array)]))?;
    }
    Ok(outputs)
}

/// Writes `rows` as CSV.
pub fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    mut rows: impl Iterator<Item = impl serde::Serialize>,
    out: &mut dyn Write,
) -> Result<()> {
    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(header)?;
    rows.try_for_each(|row| writer.serialize(row))?;
    Ok(writer.flush()?)
}
